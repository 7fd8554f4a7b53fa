"""What the GPU tests share."""

import os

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
