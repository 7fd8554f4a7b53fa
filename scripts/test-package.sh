#!/usr/bin/env bash
# Installs the Python package from a git URL and from its wheel, in a fresh conda-forge environment outside the
# checkout, and tests each install. Needs Go, git and micromamba.
set -euo pipefail
root=$(cd "$(dirname "$0")/.." && pwd)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"

# The oldest Python that the package supports.
micromamba create --yes --quiet --prefix "$work/env" --override-channels --channel conda-forge \
  python=3.10 pip hatchling pytest pytorch-cpu=2.10 safetensors
python=$work/env/bin/python
export PYTHONDONTWRITEBYTECODE=1 PIP_NO_CACHE_DIR=1 PIP_DISABLE_PIP_VERSION_CHECK=1 PIP_ROOT_USER_ACTION=ignore
unset PYTHONPATH

# A tagged repository of the working tree, so that what is not yet committed is tested too.
version=9.8.7
git init --quiet --bare source.git
snapshot() { git -C "$root" --git-dir "$work/source.git" --work-tree . -c user.name=test -c user.email=test@example.com "$@"; }
snapshot add --all
snapshot commit --quiet --no-gpg-sign --message snapshot
snapshot tag --no-sign "v$version"
git clone --quiet source.git source
mkdir python
cp -r source/python/tests python

test_install() {
  echo "== pip install $*"
  "$python" -m pip install --quiet --no-index --no-build-isolation --no-deps "$@"
  env/bin/fp4bench --version | grep -F "v$version "
  "$python" -m pytest --quiet -p no:cacheprovider python/tests
  "$python" -m pip uninstall --quiet --yes fp4bench
}

test_install "git+file://$work/source.git"

(cd source && "$python" -m hatchling build --target wheel --directory "$work")
mkdir without-go
ln -s "$(command -v grep)" without-go
PATH=$work/without-go test_install "fp4bench-$version"-py3-none-*.whl

echo "== pip install from source, without Go"
if PATH=$work/without-go "$python" -m pip install --no-index --no-build-isolation --no-deps ./source >messages 2>&1; then
  echo "it was not refused" >&2
  exit 1
fi
if ! grep "needs Go" messages || grep -q Traceback messages; then
  cat messages >&2
  exit 1
fi
