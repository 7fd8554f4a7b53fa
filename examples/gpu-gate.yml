# Blocks a pull request that makes a kernel slower, larger or wrong. Copy it into .github/workflows/.
name: GPU gate

on:
  pull_request:

permissions:
  contents: read

concurrency:
  group: gpu-gate-${{ github.ref }}
  cancel-in-progress: true

jobs:
  gate:
    # Add your GPU runner's label. The job runs the pull request's code, so require approval for forks.
    runs-on: [self-hosted, linux]
    timeout-minutes: 20
    steps:
      # HEAD is the pull request merged into its target, and HEAD^ is that target.
      - uses: actions/checkout@v5
        with:
          fetch-depth: 2
          persist-credentials: false

      - uses: actions/setup-go@v6
        with:
          go-version-file: go.mod

      # Flags before -- go to `fp4bench suite`, and those after it to `fp4bench compare`.
      - name: Compare with the target branch
        run: scripts/compare-revisions.sh -n 5 -o gate-results HEAD^ HEAD --device cuda -- --threshold 3%

      - name: Keep the results and the HTML report
        if: ${{ !cancelled() }}
        uses: actions/upload-artifact@v4
        with:
          name: gate-results
          path: gate-results
