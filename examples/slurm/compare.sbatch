#!/usr/bin/env bash
# The job that submit.sh starts after the array. It joins the shards, and its exit code is the gate's.
#SBATCH --job-name=fp4bench-compare
#SBATCH --mem=4G
#SBATCH --time=00:10:00
set -euo pipefail
folder=$1
shift

status=0
fp4bench compare "$folder/base" "$folder/new" "$@" --format markdown >"$folder/summary.md" 2>"$folder/logs/messages" || status=$?
cat "$folder/logs/messages" >&2
if [[ -s $folder/summary.md ]]; then
  # The same verdict again, so ignore its exit code and messages.
  fp4bench compare "$folder/base" "$folder/new" "$@" --format html >"$folder/comparison.html" 2>/dev/null || true
else
  printf '**fp4bench gate. No verdict.** Each shard has a log in logs/.\n\n' >"$folder/summary.md"
  sed 's/^/    /' "$folder/logs/messages" >>"$folder/summary.md"
fi
exit "$status"
