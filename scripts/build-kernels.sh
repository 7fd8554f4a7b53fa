#!/usr/bin/env bash
# Compiles each kernels/NAME/NAME.cu into kernels/built/NAME.fatbin, and fails on a register spill.
#
#   scripts/build-kernels.sh [NAME...]   rebuild these modules, or all
#   scripts/build-kernels.sh --check     fail unless the committed fatbins are what the sources give
set -euo pipefail
cd "$(dirname "$0")/../kernels"
export LC_ALL=C

# One exact release, because --check compares bytes. Its cubins load on CUDA 12 and 13 drivers.
release=12.9.86
if ! nvcc --version 2>/dev/null | grep -q "V$release"; then
  echo "nvcc $release must be on PATH: micromamba create -p DIR -c conda-forge cuda-nvcc=$release" >&2
  exit 1
fi

targets=("-gencode=arch=compute_75,code=compute_75") # the portable path, for any later GPU
for arch in 75 80 90a 100f 120f; do
  targets+=("-gencode=arch=compute_$arch,code=sm_$arch")
done

out=built
if [[ ${1:-} == --check ]]; then
  shift
  out=$(mktemp -d)
  trap 'rm -r "$out"' EXIT
fi
modules=("$@")
if ((${#modules[@]} == 0)); then
  for source in */*.cu; do modules+=("${source%%/*}"); done
fi

for module in "${modules[@]}"; do
  echo "compiling $module"
  nvcc -fatbin -std=c++17 -O3 --threads 0 "${targets[@]}" --compress-mode=size -Xfatbin=-compress-all \
    -Werror=all-warnings -Xptxas=--warn-on-spills,--warn-on-local-memory-usage \
    -o "$out/$module.fatbin" "$module/$module.cu"
  # What the fatbin was built from, for the Go test that needs no compiler to see a stale one.
  nvcc -MM -std=c++17 -arch=sm_90 "$module/$module.cu" | tr ' ' '\n' | grep -E '^[a-z].*\.cuh?$' |
    xargs realpath --relative-to=. | sort -u | xargs sha256sum >"$out/$module.sha256"
  if [[ $out != built ]] && ! cmp "$out/$module.fatbin" "built/$module.fatbin"; then
    echo "kernels/built/$module.fatbin is stale: run scripts/build-kernels.sh $module" >&2
    exit 1
  fi
done
