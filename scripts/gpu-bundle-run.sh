#!/usr/bin/env bash
# The `run` of the bundle that scripts/gpu-bundle.sh builds. A missing GPU is a failure here, not a skip.
set -uo pipefail
cd "$(dirname "$0")" || exit
export FP4BENCH_TEST_REQUIRE_GPU=1
status=0

step() {
  echo "== $*"
  "$@" || status=1
}

while read -r test; do
  step env -C "${test%/*}" ./gpu.test -test.skip '/^cpu$' </dev/null
done < <(find purego gorgonia -name gpu.test | sort)

# The portable path, which GPUs without a build of their own take.
step env CUDA_FORCE_PTX_JIT=1 purego/fp4bench verify --device cuda

if command -v compute-sanitizer >/dev/null; then
  for tool in memcheck racecheck; do
    step compute-sanitizer --tool "$tool" --error-exitcode 1 purego/fp4bench verify --device cuda
  done
else
  echo "== compute-sanitizer is not on PATH, so it did not run"
fi

if ((status == 0)); then echo "all GPU tests passed"; else echo "GPU TESTS FAILED"; fi
exit "$status"
