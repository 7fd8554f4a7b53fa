#!/usr/bin/env bash
# The `run` of the bundle that scripts/gpu-bundle.sh builds. A missing GPU is a failure here, not a skip.
#
#   run [PART...]    purego, gorgonia, torch, portable, memcheck or racecheck; all of them by default
#   run purego/cmd   only the packages in that folder of a binding
#
#   JOBS              steps that run at once (default: the cores)
#   MEMCHECK_SHARDS   memcheck processes (default: a quarter of JOBS)
#   RACECHECK_SHARDS  racecheck processes (default: half of JOBS)
#
# Processes that share a GPU take turns in time slices, which disturbs timing and slows every synchronisation.
# So there are four phases: tests that need the GPU to themselves, the command's tests beside the steps that are bound by
# the CPU, the other tests, and racecheck.
set -uo pipefail
cd "$(dirname "$0")" || exit
export FP4BENCH_TEST_REQUIRE_GPU=1

# These read the GPU's free memory, or assert on measured times.
exclusive_packages=(internal/gpu/device internal/run/bench)
# Its scripts have time limits, and already run in parallel.
command_package=cmd/fp4bench
# The longest of those scripts only check results, so the third phase does not wait for them.
long_scripts=(triton-templates python-templates kernel-templates)
# gorgonia differs only in how it calls the driver. These have its timing, its errors, and a context that others share.
gorgonia_scripts='gpu|kernel-binaries|kernel-failed|kernel-library-shortcuts|python-peak'
# CI runs the walk, the CPU's subtests, and the scripts that use no GPU.
skipped='^(TestEveryLaunchSuitsTheManifest|TestRacecheck)|/^cpu$'
race_package=internal/gpu/launch

refuse() {
  echo "$1" >&2
  exit 2
}

JOBS=${JOBS:-$(nproc)}
[[ $JOBS =~ ^[1-9][0-9]*$ ]] || refuse "JOBS must be a count of 1 or more"
MEMCHECK_SHARDS=${MEMCHECK_SHARDS:-$(((JOBS + 3) / 4))}
RACECHECK_SHARDS=${RACECHECK_SHARDS:-$(((JOBS + 1) / 2))}
for name in MEMCHECK_SHARDS RACECHECK_SHARDS; do
  [[ ${!name} =~ ^[1-9][0-9]*$ ]] || refuse "$name must be a count of 1 or more"
done
for package in "${exclusive_packages[@]}" "$command_package" "$race_package"; do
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

# scripts_of PACKAGE is a pattern for -test.run: the scripts with a step that uses a GPU if it is there.
scripts_of() {
  local names=$gorgonia_scripts
  local steps='^\[!?(gpu|nvrtc)\]|^(exits [01]|exec fp4bench) (?!template|report|compare|list)(?!.*--device cpu)'
  [[ $1 == gorgonia/* ]] ||
    names=$(grep -lP "$steps" "$1"/testdata/script/* | xargs basename -s .txtar | grep -vxF "${long_scripts[@]/#/-e}" | paste -sd'|')
  echo "^TestScripts\$/^($names)\$"
}

package_step() {
  local skip=$skipped
  # What could leak unseen, graphs and libraries, goes through purego in both bindings.
  [[ $1 == purego/* ]] || skip+='|^TestFiftyCasesLeakNoGPUMemory'
  step "$1" env -C "$1" ./gpu.test -test.skip "$skip"
}

# pytest_shards COUNT FILE
pytest_shards() {
  local i
  for ((i = 1; i <= $1; i++)); do
    step "torch ${2##*/} $i/$1" env PYTHONPATH="$PWD/purego/python" FP4BENCH_TEST_SHARD="$i/$1" python3 -m pytest -q "$2"
  done
}

# cuBLASLt's kernels are not ours to check, and racecheck reports hazards in them.
own_kernels=(env FP4BENCH_CUBLASLT=none)

# sanitize NAME TOOL ARGUMENT...
sanitize() { step "$1" "${own_kernels[@]}" compute-sanitizer --error-exitcode 1 --tool "${@:2}"; }

# Otherwise each PyTorch spins a thread on every core.
export OMP_NUM_THREADS=1

for package in "${exclusive[@]}"; do
  package_step "$package"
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
if wanted torch; then pytest_shards 3 purego/python/tests/test_convert_gpu.py; fi
if wanted memcheck; then
  # In shards, because memcheck is bound by one CPU core.
  for ((i = 1; i <= MEMCHECK_SHARDS; i++)); do
    sanitize "memcheck $i/$MEMCHECK_SHARDS" memcheck purego/fp4bench verify --shard "$i/$MEMCHECK_SHARDS" --device cuda
  done
fi
((${#short_scripts[@]} == 0)) || wait "${short_scripts[@]}" 2>/dev/null # step may have reaped them

# The third phase starts its longest steps first.
for package in "${others[@]}"; do
  if [[ $package == purego/*/@(gemv|moe|registry) ]]; then package_step "$package"; fi
done
if wanted portable; then
  # By workload, not by shard: every shard would JIT-compile every module.
  for workload in $(purego/fp4bench __complete verify '' 2>/dev/null | grep -v '^:'); do
    step "portable $workload" "${own_kernels[@]}" CUDA_FORCE_PTX_JIT=1 \
      env -C "purego/internal/variants/$workload" ./gpu.test -test.run '^TestEdgeCases$/^gpu$'
  done
fi
if wanted torch; then
  for file in purego/python/tests/test_{*_gpu,*_pretrained,weights,fuse}.py; do
    [[ $file == */test_convert_gpu.py ]] || pytest_shards 1 "$file"
  done
fi
for package in "${others[@]}"; do
  [[ $package == purego/*/@(gemv|moe|registry) ]] || package_step "$package"
done
wait

# racecheck starves any other process of the GPU.
if wanted racecheck; then
  # Exclude no tuned kernel: left unchecked, those with mbarriers and clusters fault under this tool.
  unchecked=()
  for name in reference_ _pieces fill_normal repack; do unchecked+=(--kernel-name-exclude "kns=$name"); done
  for ((i = 1; i <= RACECHECK_SHARDS; i++)); do
    FP4BENCH_TEST_SHARD=$i/$RACECHECK_SHARDS sanitize "racecheck $i/$RACECHECK_SHARDS" racecheck "${unchecked[@]}" \
      "purego/$race_package/gpu.test" -test.run '^TestRacecheckPlans$'
  done
  sanitize "racecheck harness" racecheck "purego/$race_package/gpu.test" -test.run '^TestRacecheckHarness$'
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
