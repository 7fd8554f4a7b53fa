#!/usr/bin/env bash
# Runs a command with Go set up for the gorgonia.org/cu binding, against CUDA 12 or 13 headers.
# CUDA_HOME names the toolkit or conda environment (default /usr/local/cuda).
#
#   scripts/with-cuda.sh                 build ./fp4bench
#   scripts/with-cuda.sh go test ./...   or run any other command
set -euo pipefail
scripts=$(cd "$(dirname "$0")" && pwd)
home=${CUDA_HOME:-/usr/local/cuda}

for root in "$home" "$home"/targets/*-linux ""; do
  [[ -f $root/include/cuda.h ]] && break
done
if [[ -z $root ]]; then
  echo "no cuda.h under $home: set CUDA_HOME to a CUDA 12 or 13 toolkit" >&2
  exit 1
fi

export CGO_ENABLED=1
export CGO_CFLAGS="-O2 -I$scripts/cuda13 -I$root/include -Wno-deprecated-declarations"
export CGO_LDFLAGS="-L$root/lib/stubs -L$root/lib64/stubs" # the stub links where no driver is installed
export GOFLAGS="${GOFLAGS:-} -tags=cuda"
(($# > 0)) || set -- go build -o fp4bench "$scripts/../cmd/fp4bench"
exec "$@"
