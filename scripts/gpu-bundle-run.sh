#!/usr/bin/env bash
# The `run` of the bundle that scripts/gpu-bundle.sh builds. A missing GPU is a failure here, not a skip.
set -uo pipefail
cd "$(dirname "$0")" || exit
export FP4BENCH_TEST_REQUIRE_GPU=1
rm -f failed

step() {
  local output verdict=ok
  output=$("$@" 2>&1) || verdict=FAILED
  printf '== %s after %d s: %s\n%s\n' "$verdict" "$SECONDS" "$*" "$output"
  if [[ $verdict != ok ]]; then touch failed; fi
}

go_test() { step env -C "$1" ./gpu.test -test.skip '/^cpu$'; }

# These measure the GPU's free memory, so they run alone. The other tests run side by side.
go_test purego/internal/device
go_test gorgonia/internal/device
while read -r package; do
  go_test "$package" </dev/null &
done < <(find purego gorgonia -name gpu.test -not -path '*/device/*' -printf '%h\n')

# The portable path, which GPUs without a build of their own take. cuBLASLt is left out here and under
# the sanitizer: its kernels are not ours to check, and racecheck reports hazards in them.
export FP4BENCH_CUBLASLT=none
step env CUDA_FORCE_PTX_JIT=1 purego/fp4bench verify --device cuda &
wait # racecheck would starve them of the GPU

if command -v compute-sanitizer >/dev/null; then
  for tool in memcheck racecheck; do
    for workload in $(purego/fp4bench __complete verify '' 2>/dev/null | grep -v '^:'); do
      step compute-sanitizer --tool "$tool" --error-exitcode 1 purego/fp4bench verify "$workload" --device cuda &
    done
  done
else
  echo "== compute-sanitizer is not on PATH, so it did not run"
fi

wait
if [[ -e failed ]]; then
  echo "GPU TESTS FAILED"
  exit 1
fi
echo "all GPU tests passed"
