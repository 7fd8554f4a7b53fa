#!/bin/bash
# run.sh h100|h200: times the candidates of three builds. base is main; next has this branch's kernels; plain is next without wgmma batches.
cd "$(dirname "$0")"
Q=experts=128/top-k=8/hidden=2048/inter=768 G=experts=128/top-k=4/hidden=2880/inter=2880/weights=mxfp4/activation=gpt-oss
W=gemv:shape=8192x28672/dtype=bf16
lab() { local build=$1; shift; echo "#### $build, at $SECONDS s"; timeout 45 ./$build lab "$@" 2>&1 | sed 's#/group-size=128##; s#/routing=uniform##' | cut -c1-420; }
decode=("$W/weights=int4,mxfp4,nvfp4,int2/batch=1,16" gemv:shape=4096x14336/dtype=bf16/batch=1,16,32,64 "moe:$G/tokens=16" "moe:$Q/tokens=16")
for build in base next plain; do lab $build "${decode[@]}"; done
lab next prefetch:1 "moe:$Q/tokens=16,64" prefetch:2 "moe:$Q/tokens=16,64" inflight:110000 "$W/weights=int4,mxfp4/batch=16"
[[ $1 == h100 ]] || exit 0
lab next "moe:$Q/tokens=512,1024,2048,4096" "moe:$Q/routing=skewed/tokens=2048"
lab next "moe:$G/tokens=1024,2048" moe:experts=8/top-k=2/hidden=4096/inter=14336/tokens=256
