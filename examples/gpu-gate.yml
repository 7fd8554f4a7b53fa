# Blocks a pull request that makes one of your kernels slower, larger or wrong.
# Copy it into .github/workflows/ of the repository that holds the kernels and their cases file.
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
    timeout-minutes: 30
    steps:
      # HEAD is the pull request merged into its target, and HEAD^ is that target.
      # With submodules, add `submodules: recursive`, and set fetch-depth to 0 so that they hold HEAD^'s commits too.
      - uses: actions/checkout@v7
        with:
          fetch-depth: 2
          persist-credentials: false

      - uses: actions/setup-go@v7
        with:
          go-version: "1.26"
          cache: false

      # Name a release in place of latest, so that the gate changes only when you choose.
      - name: Install fp4bench
        run: go install github.com/fp4bench/fp4bench/cmd/fp4bench@latest

      # Add --build 'make kernels' if the cases name files that have to be built.
      - name: Compare with the target branch
        run: fp4bench gate HEAD^ HEAD --cases ci/cases.txt --threshold 3% -o "$RUNNER_TEMP/gate-results"

      - name: Post the summary
        if: ${{ !cancelled() }}
        run: cat "$RUNNER_TEMP/gate-results/summary.md" >> "$GITHUB_STEP_SUMMARY"

      - name: Keep the runs and the HTML page
        if: ${{ !cancelled() }}
        uses: actions/upload-artifact@v7
        with:
          name: gate-results
          path: ${{ runner.temp }}/gate-results
