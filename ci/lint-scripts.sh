#!/usr/bin/env bash
# Lints everything that is not Rust.
set -euo pipefail
cd "$(dirname "$0")/.."
cache=${XDG_CACHE_HOME:-$HOME/.cache}/operator-e2e

shellcheck .ci/run ci/*.sh ci/kind/*.sh ci/kind/docker-unprivileged ci/kind/node/usr/local/bin/* ci/nightly/openshift-ci/*/*/*.sh
"$cache/python-lint/bin/yamllint" --strict --config-file ci/yamllint.yaml ci fixtures suites tests/operator
"$cache/python-lint/bin/hadolint" ci/Containerfile
"$cache/actionlint/bin/actionlint" ci/nightly/github-actions.yaml
# Only the syntax: the declarative linter needs a Jenkins server.
groovy -e 'new GroovyShell().parse(new File("ci/nightly/Jenkinsfile").text)'
gcc -fsyntax-only -Wall -Wextra -Werror ci/kind/pause.c
