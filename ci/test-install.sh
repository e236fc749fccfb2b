#!/usr/bin/env bash
# Installs the committed tree from git and from `cargo package`, and runs each binary outside the checkout.
set -euo pipefail
cd "$(dirname "$0")/.."
repository=$PWD
export CARGO_TARGET_DIR=${CARGO_TARGET_DIR:-$repository/target}
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

cargo package --locked --no-verify --package operator-e2e
tar -xzf "$CARGO_TARGET_DIR"/package/operator-e2e-*.crate -C "$work"
cargo install --locked --root "$work/from-package" --path "$work"/operator-e2e-*/
cargo install --locked --root "$work/from-git" --git "file://$repository" --rev "$(git rev-parse HEAD)" operator-e2e

cd "$work"
# An empty cache, so that the first of them has to get the control-plane programs itself.
for route in from-package from-git; do
  env -u E2E_PROGRAMS -u ARTIFACT_DIR XDG_CACHE_HOME="$work/cache" "$route/bin/operator-e2e" run --sandbox --tag founding | tee log
  grep -q '^6 passed, 0 failed in' log
done
