#!/usr/bin/env bash
# Runs the suite of two git revisions in turns on one device, and compares them.
set -euo pipefail

usage() {
  cat >&2 <<'END'
usage: compare-revisions.sh [-n RUNS] [-o FOLDER] [-t TOOL] BASE NEW [SUITE FLAGS] [-- COMPARE FLAGS]
  -n RUNS    runs of each revision (default 5)
  -o FOLDER  a new or empty folder for the results (default gate-results)
  -t TOOL    use this fp4bench for both, in place of building each revision's own
Each suite runs in the root of its own revision, so a relative --cases path is that revision's file.
END
  exit 2
}

refuse() {
  echo "compare-revisions: $*" >&2
  exit 2
}

runs=5 out=gate-results tool=
while getopts n:o:t: option; do
  case $option in
    n) runs=$OPTARG ;;
    o) out=$OPTARG ;;
    t) tool=$(command -v "$OPTARG") || refuse "-t: there is no program $OPTARG" ;;
    *) usage ;;
  esac
done
shift $((OPTIND - 1))
(($# >= 2)) || usage
[[ $runs =~ ^[1-9][0-9]*$ ]] || refuse "-n: $runs is not a number of runs"

declare -A commit program
for side in base new; do
  commit[$side]=$(git rev-parse --verify --quiet "$1^{commit}") || refuse "$1 is not a commit here: fetch it first"
  shift
done
suite_flags=()
while (($# > 0)) && [[ $1 != -- ]]; do
  suite_flags+=("$1")
  shift
done
compare_flags=("${@:2}")

# Files left by an earlier comparison would count as runs of this one.
[[ -z $(ls -A "$out" 2>/dev/null) ]] || refuse "$out is not empty: remove it, or name another folder with -o"
mkdir -p "$out/base" "$out/new"
out=$(realpath "$out")
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

# finish STATUS publishes the summary and ends the script.
finish() {
  cat "$out/summary.md"
  if [[ -n ${GITHUB_STEP_SUMMARY:-} ]]; then cat "$out/summary.md" >>"$GITHUB_STEP_SUMMARY"; fi
  exit "$1"
}

# give_up STATUS WHAT explains, from the last step's messages, why there is no comparison.
give_up() {
  {
    echo "**fp4bench: no verdict, because $2 ended with exit code $1.**"
    echo
    sed 's/^/    /' "$work/messages"
  } >"$out/summary.md"
  finish "$1"
}

root=$(git rev-parse --show-toplevel)
for side in base new; do
  echo "== preparing $side, ${commit[$side]}" >&2
  mkdir "$work/$side"
  git -C "$root" archive "${commit[$side]}" | tar -x -C "$work/$side"
  if [[ -n $tool ]]; then
    program[$side]=$(realpath --no-symlinks "$tool")
  else
    program[$side]=$work/$side.bin
    go build -C "$work/$side" -buildvcs=false -o "${program[$side]}" ./cmd/fp4bench 2>"$work/messages" || give_up 2 "building $side"
  fi
done

# The order is base, new, new, base and so on, so that a steady drift favours neither.
sides=(base new)
for ((run = 1; run <= runs; run++)); do
  for side in "${sides[@]}"; do
    echo "== run $run of $runs, $side" >&2
    file=$out/$side/$run.json status=0
    (cd "$work/$side" && "${program[$side]}" suite "${suite_flags[@]}" --label "commit=${commit[$side]:0:12}" -o "$file") \
      >/dev/null 2>"$work/messages" || status=$?
    cat "$work/messages" >&2
    # A wrong row is for compare to judge, but a run that stopped early is no evidence.
    if ((status > 1)) || ! grep -qs '"complete": true' "$file"; then give_up "$((status > 0 ? status : 2))" "the suite of $side"; fi
  done
  sides=("${sides[1]}" "${sides[0]}")
done

"${program[new]}" report "$out/base" "$out/new" --format html >"$out/report.html"
status=0
"${program[new]}" compare "$out/base" "$out/new" "${compare_flags[@]}" --format markdown >"$out/summary.md" 2>"$work/messages" || status=$?
cat "$work/messages" >&2
[[ -s $out/summary.md ]] || give_up "$status" compare
finish "$status"
