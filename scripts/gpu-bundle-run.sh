#!/usr/bin/env bash
# The `run` of the bundle that scripts/gpu-bundle.sh builds. A missing GPU is a failure here, not a skip.
#
#   run [PART...]    purego, gorgonia, torch, portable, memcheck or racecheck; all of them by default
#   run purego/cmd   only the packages in that folder of a binding
set -uo pipefail
cd "$(dirname "$0")" || exit
export FP4BENCH_TEST_REQUIRE_GPU=1
rm -f failed

packages_in() { if [[ -d $1 ]]; then find "$1" -name gpu.test -printf '%h\n' | sort; fi; }

all_parts=(purego gorgonia torch portable memcheck racecheck)
parts=("$@")
((${#parts[@]} > 0)) || parts=("${all_parts[@]}")
for part in "${parts[@]}"; do
  if [[ " ${all_parts[*]} " != *" $part "* && -z $(packages_in "$part") ]]; then
    echo "there is no part $part: choose from ${all_parts[*]}, or a folder of packages" >&2
    exit 2
  fi
done
wanted() { [[ " ${parts[*]} " == *" $1 "* ]]; }

step() {
  local output verdict=ok
  output=$("$@" 2>&1) || verdict=FAILED
  printf '== %s after %d s: %s\n%s\n' "$verdict" "$SECONDS" "$*" "$output"
  if [[ $verdict != ok ]]; then touch failed; fi
}

# One package at a time: where processes share a GPU, each wait for it takes a round of their time slices.
# Some tests also measure its free memory.
for part in "${parts[@]}"; do
  for package in $(packages_in "$part"); do
    step env -C "$package" ./gpu.test -test.skip '/^cpu$' </dev/null
  done
done
if wanted torch; then step env PYTHONPATH="$PWD/purego/python" python3 -m pytest -q purego/python/tests/test_*_gpu.py & fi

# cuBLASLt is left out from here on: its kernels are not ours to check, and racecheck reports hazards in them.
export FP4BENCH_CUBLASLT=none
workloads=$(purego/fp4bench __complete verify '' 2>/dev/null | grep -v '^:')
if wanted portable; then
  for workload in $workloads; do
    step env CUDA_FORCE_PTX_JIT=1 purego/fp4bench verify "$workload" --device cuda &
  done
fi
wait # racecheck would starve them of the GPU
if wanted portable; then
  step env -C purego/internal/variants/registry CUDA_FORCE_PTX_JIT=1 ./gpu.test -test.run SameBitsOnTheEdgeCases </dev/null
fi

sanitize() { step compute-sanitizer --error-exitcode 1 --tool "$@" --device cuda; }
memcheck() {
  for workload in $workloads; do sanitize memcheck purego/fp4bench verify "$workload" & done
}
# The reference's product would take most of the time, so it gets one case of its own.
racecheck() {
  for workload in $workloads; do sanitize racecheck --kernel-name-exclude kns=reference_product purego/fp4bench verify "$workload" & done
  sanitize racecheck purego/fp4bench gemv --shape 300x70 --batch 70 --variant tuned --profile &
}

for tool in memcheck racecheck; do
  wanted $tool || continue
  if ! command -v compute-sanitizer >/dev/null; then
    echo "== compute-sanitizer is not on PATH, so $tool did not run"
    continue
  fi
  $tool
done

wait
if [[ -e failed ]]; then
  echo "GPU TESTS FAILED"
  exit 1
fi
echo "GPU tests passed: ${parts[*]}"
