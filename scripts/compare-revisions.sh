#!/usr/bin/env bash
# Compares two git revisions of fp4bench itself: `fp4bench gate`, with each revision running its own build.
set -euo pipefail

usage='usage: compare-revisions.sh [-n RUNS] [-o FOLDER] [-t TOOL] BASE NEW [SUITE FLAGS] [-- COMPARE FLAGS]
  -n RUNS    runs of each revision (default 5)
  -o FOLDER  a new or empty folder for the results (default gate-results)
  -t TOOL    use this fp4bench for both, in place of building each revision
Each suite runs in the root of its own revision, so a relative --cases path is a file of that revision.'
refuse() { echo "$*" >&2 && exit 2; }

runs=5 out=gate-results tool=
while getopts n:o:t: option; do
  case $option in
    n) runs=$OPTARG ;;
    o) out=$OPTARG ;;
    t) tool=$(realpath --no-symlinks "$(command -v "$OPTARG")" 2>/dev/null) || refuse "-t: there is no program $OPTARG" ;;
    *) refuse "$usage" ;;
  esac
done
shift $((OPTIND - 1))
(($# >= 2)) || refuse "$usage"
[[ -z $(ls -A "$out" 2>/dev/null) ]] || refuse "$out is not empty: remove it, or name another folder with -o"
out=$(realpath --canonicalize-missing "$out")

# -trimpath lets the two checkouts share Go's build cache.
flags=(--build 'go build -trimpath -buildvcs=false -o fp4bench.bin ./cmd/fp4bench' --tool fp4bench.bin)
[[ -z $tool ]] || flags=(--tool "$tool")
# gate takes the flags of suite and compare in one list, and prints no suite's table for --explain to add to.
for flag in "$@"; do [[ $flag == -- || $flag == --explain ]] || flags+=("$flag"); done

# gate itself comes from TOOL if that has --tool, or else from the clone or the release that holds this script.
home=$(realpath "$(dirname "$(realpath "$0")")/..") work=$(mktemp -d) status=0
trap 'rm -rf "$work"' EXIT
if [[ $tool && $("$tool" gate --help) == *--tool* ]]; then
  fp4bench=$tool
elif [[ -f $home/go.mod ]]; then
  fp4bench=$work/fp4bench
  if ! go build -C "$home" -trimpath -buildvcs=false -o "$fp4bench" ./cmd/fp4bench 2>"$work/messages"; then
    mkdir -p "$out" && status=2
    { printf '**fp4bench gate. No verdict.**\n\n' && sed 's/^/    /' "$work/messages"; } >"$out/summary.md"
  fi
else
  fp4bench=$(PATH=$home:$PATH command -v fp4bench) || refuse "there is no fp4bench in $home or on PATH"
fi

((status)) || (cd "./$(git rev-parse --show-cdup)" && "$fp4bench" gate -n "$runs" "${flags[@]}" -o "$out" >/dev/null) || status=$?
[[ ! -d $out/new ]] || "$fp4bench" report "$out/base" "$out/new" --format html >"$out/report.html"
[[ ! -f $out/summary.md ]] || tee -a "${GITHUB_STEP_SUMMARY:-/dev/null}" <"$out/summary.md"
exit "$status"
