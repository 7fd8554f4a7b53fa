"""What the GPU tests share."""

import os

import pytest
import torch


@pytest.fixture
def gpu():
    """Seeds the generators and turns gradients off."""
    if not torch.cuda.is_available() and "FP4BENCH_TEST_REQUIRE_GPU" not in os.environ:
        pytest.skip("needs a GPU")
    torch.manual_seed(1)
    with torch.no_grad():
        yield
