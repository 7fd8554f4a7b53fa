#!/usr/bin/env bash
# Builds build/gpu-tests.tar.xz: fp4bench and its GPU tests in both bindings, for a machine with a GPU
# and no Go. There:   tar xf gpu-tests.tar.xz && gpu-tests/run
# The gorgonia.org/cu half needs CUDA_HOME, as scripts/with-cuda.sh does.
set -euo pipefail
cd "$(dirname "$0")/.."
bundle=build/gpu-tests
rm -rf "$bundle"

module=$(go list -m)
packages=$(go list -f '{{.ImportPath}} {{.TestImports}} {{.XTestImports}}' ./... |
  awk '/ .*\/benchtest[] ]/ { print $1 }')
[[ -n $packages ]] || { echo "no package's tests import benchtest" >&2 && exit 1; }

build() {
  local binding=$1
  shift
  "$@" go build -trimpath -ldflags=-s -o "$bundle/$binding/fp4bench" ./cmd/fp4bench
  for package in $packages; do
    local dir=${package#"$module/"}
    # gorgonia differs only in how it calls the driver, and ffn has every kind of launch: TMA, clusters and PDL.
    [[ $binding/$dir != gorgonia/internal/variants/@(gemv|moe|registry) ]] || continue
    "$@" go test -c -trimpath -ldflags=-s -o "$bundle/$binding/$dir/gpu.test" "$package"
    # The linker keeps this name, benchtest.RequireGPU, only in tests that can open a GPU.
    grep -q FP4BENCH_TEST_REQUIRE_GPU "$bundle/$binding/$dir/gpu.test" || rm "$bundle/$binding/$dir/gpu.test"
    if [[ -d $dir/testdata ]]; then cp -r "$dir/testdata" "$bundle/$binding/$dir/"; fi
  done
  cp -r --parents examples include internal/model/testdata "$bundle/$binding/"
}
build purego env CGO_ENABLED=0
build gorgonia scripts/with-cuda.sh

# The pip package, as if it were installed.
package=$bundle/purego/python
mkdir -p "$package/fp4bench-0.dist-info"
git ls-files --cached --others --exclude-standard python/fp4bench python/tests | xargs cp --parents -t "$bundle/purego"
printf 'Name: fp4bench\nVersion: 0\n' >"$package/fp4bench-0.dist-info/METADATA"
mkdir "$package/fp4bench/bin"
ln -s ../../../fp4bench "$package/fp4bench/bin/"

cp scripts/gpu-bundle-run.sh "$bundle/run"
# The binaries share most of their bytes. Sorting by size puts each test beside its twin in the other binding, and
# the dictionary holds two of the largest. hc4 skips through those long matches quickly.
find "$bundle" ! -type d -printf '%s gpu-tests/%P\n' | sort -rn | cut -d' ' -f2- | tar -C build -c -T - |
  xz -T1 --lzma2=mode=normal,mf=hc4,dict=64MiB,nice=64,depth=12,pb=0 >"$bundle.tar.xz"
rm -r "$bundle"
echo "$bundle.tar.xz"
