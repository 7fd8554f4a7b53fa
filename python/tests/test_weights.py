"""Quantising, packing and unpacking weights. It runs on a GPU if there is one."""

import json

import on_cpu
import pytest
import torch
from safetensors.torch import save_file
from test_migrate import released
from torch import nn

from fp4bench.torch import Linear, _rounding, _weights
from fp4bench.torch._formats import Format
from fp4bench.torch._unpack import unpacked

FORMATS = [
    *({"weights": name} for name in ("int4", "nvfp4", "mxfp4", "fp8", "fp8-channel", "mxfp8")),
    {"weights": "int2", "group_size": 32},
    {"weights": "int8", "group_size": 64},
    {"weights": "int4", "group_size": 256, "symmetric": True},
    {"weights": "int8", "group_size": -1, "symmetric": True},
]
each_format = pytest.mark.parametrize("options", FORMATS, ids=lambda each: "-".join(map(str, each.values())))


def hard_matrix(n, k, dtype):
    """Rows of many sizes down to subnormals, with ties, zeros of both signs, and groups of one sign."""
    smallest = -26 if dtype == torch.float16 else -135
    x = torch.randn(n, k) * 2.0 ** torch.randint(-12, 3, (n, 1))
    x[:32] *= 2.0 ** torch.linspace(smallest, 0, 32).round()[:, None]
    x[32:48] = torch.randint(-24, 25, (16, k)) / 4
    x[48:56] = torch.randint(-15, 16, (8, k)) / 2
    x[56], x[57], x[58], x[59] = 0.0, -0.0, x[58].abs(), -x[59].abs()
    return x.to(dtype)


def width_for(options):
    return 416 if options["weights"] in ("nvfp4", "mxfp4", "mxfp8") else 403


def assert_bytes_of_the_binary(folder, stack, layer, device):
    got = layer._quantised(stack.to(device))
    flags = {name: value for name, value in json.loads(layer.flags).items() if name not in ("k", "n")}
    for i, matrix in enumerate(stack):
        save_file({"layer.weight": matrix.contiguous()}, folder / "model.safetensors")
        _, want = _weights.read_layer("gemv", flags | {"checkpoint": folder, "layer": "layer"}, device)
        assert got.keys() == want.keys()
        for name, tensor in got.items():
            assert torch.equal(tensor[i].flatten().contiguous().view(torch.uint8), want[name]), name


@each_format
@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16, torch.float32], ids=str)
def test_the_quantisers_give_the_bytes_of_the_binary(options, dtype, device, tmp_path, monkeypatch):
    monkeypatch.setattr(_rounding, "BAND_ELEMENTS", 2**16)
    k, kernel_dtype = width_for(options), torch.float16 if dtype == torch.float32 else dtype
    hard = hard_matrix(300, k, dtype)
    stack = torch.stack([hard, hard * (2**-20 if dtype == torch.float16 else 2**-126), hard * 0])
    layer = Linear(k, 300, **options, dtype=kernel_dtype, device="meta")
    assert_bytes_of_the_binary(tmp_path, stack.mT.contiguous().mT, layer, device)
    assert_bytes_of_the_binary(tmp_path, stack[:, 30:61], Linear(k, 31, **options, device="meta"), device)


@each_format
@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16], ids=str)
def test_unpacking_gives_back_what_was_packed(options, dtype, device):
    for n, k in (150, width_for(options)), (60, 32):
        linear = nn.Linear(k, n, False, device, dtype)
        linear.weight.copy_(hard_matrix(n, k, dtype))
        layer = Linear.quantize(linear, **options)
        form = Format.of(json.loads(layer.flags))
        want = _rounding.quantised(linear.weight[None], form)
        for got, own in zip(unpacked(layer.packed, k, n, form)[:3], want, strict=False):
            assert got is own is None or torch.equal(got, own[0])
        # On a GPU, this holds the stand-in to the kernel.
        tensors = {name: tensor.cpu() for name, tensor in want.inputs(form.bits).items()}
        assert torch.equal(on_cpu.pack("gemv", layer.flags, tensors)["packed"], layer.packed.cpu())


@pytest.mark.parametrize("name", ["linear-int4", "linear-nvfp4", "linear-fp8"])
def test_what_a_gpu_packed_unpacks_to_the_weights_of_its_output(name):
    layer, state, tensors = released(name)
    layer.load_state_dict(state)
    x, want = tensors["input.0"], tensors["output"].float()
    got = on_cpu.linear(x, layer.weight_list(), layer.flags).float() + (
        0 if layer.bias is None else layer.bias
    )
    assert (got - want).norm() < 2**-8 * want.norm()


@pytest.mark.parametrize(
    ("value", "message"), [(torch.nan, "NaN or infinity"), (-torch.inf, "NaN"), (1e5, "past the range")]
)
def test_weights_that_no_scale_holds_are_refused(value, message, device):
    linear = nn.Linear(128, 16)
    linear.weight[3, 5] = value
    with pytest.raises(ValueError, match=message):
        Linear.quantize(linear, dtype=torch.float16)
