#!/usr/bin/env bash
# Gates two revisions on a Slurm cluster: a job array runs the shards, and one more job compares them.
# Run it in the repository. The nodes must see that, the folder, and the fp4bench on your PATH.
set -euo pipefail

usage() {
  cat >&2 <<'END'
usage: submit.sh [-w] SHARDS FOLDER BASE NEW --cases FILE [GATE FLAGS] [-- COMPARE FLAGS]
  -w      wait for the verdict, print it, and exit as `fp4bench compare` does
  FOLDER  a new folder for the runs, the logs, summary.md and comparison.html
END
  exit 2
}

refuse() {
  echo "submit.sh: $*" >&2
  exit 2
}

wait=false
if [[ ${1:-} == -w ]]; then
  wait=true
  shift
fi
(($# >= 5)) || usage
shards=$1 folder=$2
[[ $shards =~ ^[1-9][0-9]*$ ]] || refuse "$shards is not a number of shards"
command -v fp4bench >/dev/null || refuse "fp4bench is not on PATH"
# A branch can move while a task waits in the queue, and a commit cannot.
base=$(git rev-parse --verify --quiet "$3^{commit}") || refuse "$3 is not a commit here"
new=$(git rev-parse --verify --quiet "$4^{commit}") || refuse "$4 is not a commit here"
shift 4
gate_flags=()
while (($# > 0)) && [[ $1 != -- ]]; do
  gate_flags+=("$1")
  shift
done
compare_flags=("${@:2}")

# An earlier comparison's shard would stand in for a task that never ran.
[[ ! -e $folder ]] || refuse "$folder exists: remove it, or name another"
mkdir -p "$folder/logs"
folder=$(realpath "$folder")
logs=${folder//%/%%}/logs
here=$(dirname "$0")

array=$(sbatch --parsable --array "1-$shards" --output "$logs/shard-%a.log" \
  "$here/shard.sbatch" "$shards" "$folder" "$base" "$new" "${gate_flags[@]}" "${compare_flags[@]}")
array=${array%%;*}
echo "the shards are job $array, and the verdict will be in $folder/summary.md" >&2

# afterany, not afterok: if a shard fails, the comparison must still run, to name it and fail.
comparison=(--parsable --dependency "afterany:$array" --output "$logs/compare.log" "$here/compare.sbatch" "$folder" "${compare_flags[@]}")
if ! $wait; then
  exec sbatch "${comparison[@]}"
fi
status=0
sbatch --wait "${comparison[@]}" >/dev/null || status=$?
cat "$folder/summary.md"
exit "$status"
