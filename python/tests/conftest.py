"""What the tests share."""

import os

import on_cpu
import pytest
import torch


def pytest_collection_modifyitems(items):
    """FP4BENCH_TEST_SHARD=i/n keeps every nth test, starting with the ith."""
    index, count = map(int, os.environ.get("FP4BENCH_TEST_SHARD", "1/1").split("/"))
    items[:] = items[index - 1 :: count]


@pytest.fixture
def gpu():
    """Seeds the generators and turns gradients off."""
    if not torch.cuda.is_available() and "FP4BENCH_TEST_REQUIRE_GPU" not in os.environ:
        pytest.skip("needs a GPU")
    torch.manual_seed(1)
    with torch.no_grad():
        yield


@pytest.fixture
def device(monkeypatch):
    """Like `gpu`, but where there is none, the CPU stands in for the kernels."""
    has_gpu = torch.cuda.is_available() or "FP4BENCH_TEST_REQUIRE_GPU" in os.environ
    if not has_gpu:
        on_cpu.stand_in(monkeypatch)
    torch.manual_seed(1)
    with torch.no_grad():
        yield "cuda" if has_gpu else "cpu"
