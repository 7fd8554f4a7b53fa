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
# The longest of those scripts only check results, so the third phase does not wait for them.
long_scripts=(triton-templates python-templates kernel-templates)
# CI runs these tests and the scripts that use no GPU.
cpu_tests='^TestEveryLaunchSuitsTheManifest|/^cpu$'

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
for tool in memcheck racecheck; do
  if wanted $tool && ! command -v compute-sanitizer >/dev/null; then
    refuse "$tool needs compute-sanitizer on PATH: add it, or name the other parts"
  fi
done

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

# scripts_of PACKAGE is a pattern for -test.run: the scripts with a step that needs a GPU. purego also gets those that use
# one if it is there. gorgonia differs only in how it calls the driver.
scripts_of() {
  local steps='^\[!?(gpu|nvrtc)\]'
  [[ $1 == gorgonia/* ]] || steps+='|^(exits [01]|exec fp4bench) (?!template|report|compare|list)(?!.*--device cpu)'
  local names
  names=$(grep -lP "$steps" "$1"/testdata/script/* | xargs basename -s .txtar | grep -vxF "${long_scripts[@]/#/-e}" | paste -sd'|')
  echo "^TestScripts\$/^($names)\$"
}

for package in "${exclusive[@]}"; do
  step "$package" env -C "$package" ./gpu.test -test.skip "$cpu_tests"
  wait
done

short_scripts=()
for package in "${commands[@]}"; do
  step "$package" env -C "$package" ./gpu.test -test.run "$(scripts_of "$package")"
  short_scripts+=($!)
done
for package in "${commands[@]}"; do
  [[ $package == purego/* ]] || continue
  for script in "${long_scripts[@]}"; do
    step "$package $script" env -C "$package" ./gpu.test -test.run "^TestScripts\$/^$script\$"
  done
done
((${#short_scripts[@]} == 0)) || wait "${short_scripts[@]}" 2>/dev/null # step may have reaped them

# cuBLASLt's kernels are not ours to check, and racecheck reports hazards in them.
own_kernels=(env FP4BENCH_CUBLASLT=none)

# sanitize NAME TOOL ARGUMENT...
sanitize() { step "$1" "${own_kernels[@]}" compute-sanitizer --error-exitcode 1 --tool "${@:2}" --device cuda; }

# sanitize_shards COUNT TOOL [OPTION...] shards verify, because memcheck is bound by one CPU core.
sanitize_shards() {
  local count=$1 i
  shift
  for ((i = 1; i <= count; i++)); do sanitize "$1 $i/$count" "$@" purego/fp4bench verify --shard "$i/$count"; done
}

# pytest_shards COUNT FILE
pytest_shards() {
  local i
  for ((i = 1; i <= $1; i++)); do
    step "torch ${2##*/} $i/$1" env PYTHONPATH="$PWD/purego/python" FP4BENCH_TEST_SHARD="$i/$1" python3 -m pytest -q "$2"
  done
}

# The third phase starts its longest steps first.
if wanted torch; then
  for file in purego/python/tests/test_*_gpu.py; do
    if [[ $file == */test_convert_gpu.py ]]; then pytest_shards 3 "$file"; else pytest_shards 1 "$file"; fi
  done
fi
if wanted memcheck; then sanitize_shards "$MEMCHECK_SHARDS" memcheck; fi
if wanted portable; then
  # By workload, not by shard: every shard would JIT-compile every module.
  for workload in $(purego/fp4bench __complete verify '' 2>/dev/null | grep -v '^:'); do
    step "portable $workload" "${own_kernels[@]}" CUDA_FORCE_PTX_JIT=1 \
      env -C "purego/internal/variants/$workload" ./gpu.test -test.run '^TestEdgeCases$/^gpu$'
  done
fi
for package in "${others[@]}"; do
  step "$package" env -C "$package" ./gpu.test -test.skip "$cpu_tests"
done
wait

# racecheck starves any other process of the GPU.
if wanted racecheck; then
  # The reference GEMMs would take most of the time, so each gets one case of its own. The rest use no shared memory.
  # Do not add the bf16 instances: left unchecked, gemv's wgmma kernels have faulted under this tool.
  unchecked=()
  for name in reference_ _pieces repack fill_normal dequantise; do unchecked+=(--kernel-name-exclude "kns=$name"); done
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
