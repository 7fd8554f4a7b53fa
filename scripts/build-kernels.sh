#!/usr/bin/env bash
# Compiles each kernels/FOLDER/MODULE.cu whose code has changed into kernels/built, with its manifest, and writes
# kernels/generated.go from the manifests. A register spill is an error. Editing a comment needs no rebuild.
#
#   scripts/build-kernels.sh [NAME...]    these modules or folders, or all
#   scripts/build-kernels.sh --arch 90a   for one GPU only, which is quicker, and not for committing
#   scripts/build-kernels.sh --check      fail unless the committed builds are what the sources give
set -euo pipefail
cd "$(dirname "$0")/../kernels"
LC_ALL=C exec go run ../scripts/buildkernels "$@"
