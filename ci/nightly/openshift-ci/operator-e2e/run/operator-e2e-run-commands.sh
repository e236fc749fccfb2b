#!/bin/bash
set -euo pipefail

if [ -f "$SHARED_DIR/proxy-conf.sh" ]; then
  # shellcheck source=/dev/null
  source "$SHARED_DIR/proxy-conf.sh"
fi

# Prow signals only its direct child.
exec operator-e2e run /cases --built-in --kubeconfig "$SHARED_DIR/kubeconfig" --deadline 3h45m
