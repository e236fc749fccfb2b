# Copy to .github/workflows/. It needs a runner that reaches the labs and has operator-e2e,
# and in the repository the folder cases and labs/NAME.yaml, with `identity: key`.
name: nightly
on:
  schedule:
    - cron: 0 1 * * *
  workflow_dispatch:
permissions:
  contents: read
jobs:
  run:
    runs-on: self-hosted
    timeout-minutes: 720
    strategy:
      fail-fast: false
      matrix:
        lab: [lab7, lab8]
    env:
      E2E_LAB: labs/${{ matrix.lab }}.yaml
      ARTIFACT_DIR: artifacts
    steps:
      - uses: actions/checkout@v4
      - run: install -m 600 <(printenv KEY) labs/key
        env:
          KEY: ${{ secrets.LAB_SSH_KEY }}
      - run: exec operator-e2e run cases --built-in --deadline 11h
        timeout-minutes: 675
      - run: exec operator-e2e restore
        if: always()
      - run: rm -f labs/key
        if: always()
      - uses: actions/upload-artifact@v4
        if: always()
        with:
          name: run-${{ matrix.lab }}
          path: artifacts
  merge:
    runs-on: self-hosted
    needs: run
    if: always()
    steps:
      - run: rm -rf runs merged
      - uses: actions/download-artifact@v4
        with:
          pattern: run-*
          path: runs
      - run: operator-e2e report runs/* --artifacts merged
      - uses: actions/upload-artifact@v4
        with:
          name: merged
          path: merged
