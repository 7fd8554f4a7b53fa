#!/usr/bin/env bash
# The `run` of the bundle that scripts/gpu-bundle.sh builds. A missing GPU is a failure here, not a skip.
#
#   run [PART...]    purego, gorgonia, torch, portable, memcheck or racecheck; all of them by default
#   run purego/cmd   only the packages in that folder of a binding
#
#   JOBS              steps that run at once (default: the cores)
#   RACECHECK_SHARDS  racecheck processes (default: 1, as they slow each other down)
#   MEMCHECK_SHARDS   memcheck processes (default: a quarter of JOBS)
#
# Processes that share a GPU take turns in time slices, which disturbs timing and slows every synchronisation.
# So there are four phases: tests that need the GPU to themselves, the command's tests, the other tests, and racecheck.
set -uo pipefail
cd "$(dirname "$0")" || exit
export FP4BENCH_TEST_REQUIRE_GPU=1

# These read the GPU's free memory, or assert on measured times.
exclusive_packages=(internal/gpu/device internal/run/bench)
# Its scripts have time limits, and already run in parallel.
command_package=cmd/fp4bench
# The longest of those scripts only checks results, so it runs in the third phase.
untimed_script=triton-templates

refuse() {
  echo "$1" >&2
  exit 2
}

JOBS=${JOBS:-$(nproc)}
[[ $JOBS =~ ^[1-9][0-9]*$ ]] || refuse "JOBS must be a count of 1 or more"
RACECHECK_SHARDS=${RACECHECK_SHARDS:-1}
MEMCHECK_SHARDS=${MEMCHECK_SHARDS:-$(((JOBS + 3) / 4))}
for name in RACECHECK_SHARDS MEMCHECK_SHARDS; do
  [[ ${!name} =~ ^[1-9][0-9]*$ ]] || refuse "$name must be a count of 1 or more"
done
for package in "${exclusive_packages[@]}" "$command_package"; do
  [[ -x purego/$package/gpu.test ]] || refuse "the bundle has no tests of $package, which this script names"
done

packages_in() { if [[ -d $1 ]]; then find "$1" -name gpu.test -printf '%h\n' | sort; fi; }

all_parts=(purego gorgonia torch portable memcheck racecheck)
parts=("$@")
((${#parts[@]} > 0)) || parts=("${all_parts[@]}")
exclusive=() commands=() others=()
for part in "${parts[@]}"; do
  packages=$(packages_in "$part")
  [[ " ${all_parts[*]} " == *" $part "* || -n $packages ]] ||
    refuse "there is no part $part: choose from ${all_parts[*]}, or a folder of packages"
  for package in $packages; do
    if [[ " ${exclusive_packages[*]} " == *" ${package#*/} "* ]]; then
      exclusive+=("$package")
    elif [[ ${package#*/} == "$command_package" ]]; then
      commands+=("$package")
    else
      others+=("$package")
    fi
  done
done
wanted() { [[ " ${parts[*]} " == *" $1 "* ]]; }

# Each step appends one line: its seconds, its start, its verdict and its name.
steps=$(mktemp) || exit
trap 'rm -f "$steps"' EXIT
started=0

run_step() {
  local name=$1 start=$SECONDS verdict=ok output
  shift
  output=$("$@" 2>&1 </dev/null) || verdict=FAILED
  local took=$((SECONDS - start))
  {
    flock 9 # keeps two steps' output apart
    printf '== %s in %d s, from %d s: %s\n$ %s\n%s\n' "$verdict" "$took" "$start" "$name" "$*" "$output"
    printf '%7d %7d  %-6s  %s\n' "$took" "$start" "$verdict" "$name" >&9
  } 9>>"$steps"
}

# step NAME COMMAND... starts the command in the background, once fewer than JOBS are running.
step() {
  while (($(jobs -pr | wc -l) >= JOBS)); do wait -n; done
  started=$((started + 1))
  run_step "$@" &
}

# scripts_of PACKAGE is a pattern for -test.run. gorgonia differs only in how it calls the driver, so it runs only the
# scripts with steps that need a GPU.
scripts_of() {
  [[ $1 == gorgonia/* ]] || return 0
  echo "TestScripts/^($(grep -lE '^\[!?(gpu|nvrtc)\]' "$1"/testdata/script/* | xargs basename -s .txtar | paste -sd'|'))\$"
}

for package in "${exclusive[@]}"; do
  step "$package" env -C "$package" ./gpu.test -test.skip '/^cpu$'
  wait
done

for package in "${commands[@]}"; do
  step "$package" env -C "$package" ./gpu.test -test.skip "/^(cpu|$untimed_script)\$" -test.run "$(scripts_of "$package")"
done
wait

# cuBLASLt's kernels are not ours to check, and racecheck reports hazards in them.
own_kernels=(env FP4BENCH_CUBLASLT=none)

can_sanitize() {
  wanted "$1" || return
  command -v compute-sanitizer >/dev/null && return
  echo "== compute-sanitizer is not on PATH, so $1 did not run"
  return 1
}

# sanitize NAME TOOL ARGUMENT...
sanitize() { step "$1" "${own_kernels[@]}" compute-sanitizer --error-exitcode 1 --tool "${@:2}" --device cuda; }

# sanitize_shards COUNT TOOL [OPTION...] shards verify, because memcheck is bound by one CPU core.
sanitize_shards() {
  local count=$1 i
  shift
  for ((i = 1; i <= count; i++)); do sanitize "$1 $i/$count" "$@" purego/fp4bench verify --shard "$i/$count"; done
}

# The third phase starts its longest steps first.
if wanted torch; then
  for file in purego/python/tests/test_*_gpu.py; do
    step "torch ${file##*/}" env PYTHONPATH="$PWD/purego/python" python3 -m pytest -q "$file"
  done
fi
for package in "${commands[@]}"; do
  [[ $package == purego/* ]] || continue
  step "$package $untimed_script" env -C "$package" ./gpu.test -test.run "^TestScripts\$/^$untimed_script\$"
done
if can_sanitize memcheck; then sanitize_shards "$MEMCHECK_SHARDS" memcheck; fi
if wanted portable; then
  jit=("${own_kernels[@]}" CUDA_FORCE_PTX_JIT=1)
  step "portable same bits" "${jit[@]}" env -C purego/internal/variants/registry ./gpu.test -test.run SameBitsOnTheEdgeCases
  # By workload, not by shard: every shard would JIT-compile every module.
  for workload in $(purego/fp4bench __complete verify '' 2>/dev/null | grep -v '^:'); do
    step "portable $workload" "${jit[@]}" purego/fp4bench verify "$workload" --device cuda
  done
fi
for package in "${others[@]}"; do
  step "$package" env -C "$package" ./gpu.test -test.skip '/^cpu$'
done
wait

# racecheck starves any other process of the GPU.
if can_sanitize racecheck; then
  # The reference GEMMs would take most of the time, so each gets one case of its own. A bf16 instance accesses shared memory
  # as its f16 twin does, and the rest use none.
  unchecked=()
  for name in reference_ __nv_bfloat16 _pieces repack fill_normal dequantise; do unchecked+=(--kernel-name-exclude "kns=$name"); done
  sanitize_shards "$RACECHECK_SHARDS" racecheck "${unchecked[@]}"
  sanitize "racecheck gemv's reference" racecheck purego/fp4bench gemv --shape 300x70 --batch 70 --variant tuned --profile
  sanitize "racecheck moe's reference" racecheck purego/fp4bench moe --tokens 3 --experts 2 --hidden 70 --inter 40 --variant tuned --profile
fi
wait

printf '\n%7s %7s  %-6s  %s\n' seconds start result step
sort -rn "$steps"
# Counting the passes also catches a step that was killed before it could report.
passed=$(awk '$3 == "ok"' "$steps" | wc -l)
if ((passed != started)); then
  echo "GPU TESTS FAILED after $SECONDS s: $passed of $started steps passed"
  exit 1
fi
echo "GPU tests passed in $SECONDS s: ${parts[*]}"
