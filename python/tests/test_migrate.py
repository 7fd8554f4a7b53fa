"""Layers that a release saved, read with no GPU."""

import copy
import json
from pathlib import Path

import pytest
import safetensors
import torch

from fp4bench.torch import Experts, Linear, _operators


def released(name):
    with safetensors.safe_open(Path(__file__).parent / f"testdata/{name}.safetensors", "pt") as file:
        names, arguments = file.keys(), json.loads(file.metadata()["arguments"])
        tensors = {name: file.get_tensor(name) for name in names}
    state = {name[6:]: tensor for name, tensor in tensors.items() if name.startswith("state.")}
    return Linear(**arguments), state, tensors


def decoded(layer):
    """An FP8 layer's [N, K] weights, by the layout that kernels/weights/packed.cuh describes."""
    tiles, k_tiles = -(-layer.out_features // 32) * 2, -(-layer.in_features // 128)
    n, k = torch.arange(layer.out_features)[:, None], torch.arange(layer.in_features)
    tile, lane = k // 128 * tiles + n // 16, n % 8 * 4 + k % 64 // 16
    at = tile * 2048 + (n % 16 // 8 * 2 + k % 128 // 64) * 512 + (lane ^ lane // 8) * 16 + k % 16
    scales = layer.packed[k_tiles * tiles * 2048 :].view(torch.float32)
    return layer.packed[at].view(torch.float8_e4m3fn).float() * scales[2 * tile]


def test_fp8_of_layout_1_gives_its_saved_output_and_is_migrated_once():
    layer, state, tensors = released("linear-fp8")
    before = state["packed"].clone()
    layer.load_state_dict(state)
    assert torch.equal(state["packed"], before)
    output = tensors["input.0"].float() @ decoded(layer).T + (0 if layer.bias is None else layer.bias)
    assert (output - tensors["output"]).norm() < 2**-8 * output.norm()

    packed = layer.packed.clone()
    layer.load_state_dict(copy.deepcopy(layer).state_dict())
    assert torch.equal(layer.packed, packed)


@pytest.mark.parametrize("name", ["linear-int4", "linear-nvfp4"])
def test_other_formats_keep_their_bytes(name):
    layer, state, _ = released(name)
    layer.load_state_dict(state)
    assert torch.equal(layer.packed, state["packed"])


def test_a_layer_that_was_pickled_whole_is_migrated_too():
    layer, state, _ = released("linear-fp8")
    layer.load_state_dict(state)
    pickled = {name: value for name, value in vars(layer).items() if name not in ("dtype", "kernel_dtype")}
    old = Linear.__new__(Linear)
    old.__setstate__(pickled | {"_buffers": layer._buffers | {"packed": state["packed"]}})
    assert torch.equal(old.packed, layer.packed) and old.kernel_dtype == torch.bfloat16


def test_each_expert_is_migrated_as_a_linear_layer_is():
    linear, state, _ = released("linear-fp8")
    linear.load_state_dict(state)
    experts = Experts(3, linear.in_features, linear.out_features, "fp8", activation="gpt-oss")
    size = _operators.shape_of("moe", experts.flags).weights["gate_packed"] // 3

    def stacked(packed):
        return torch.nn.functional.pad(packed, (0, size - len(packed))).repeat(3)

    older = json.dumps(experts.description() | {"layout-version": 1}).encode()
    saved = {"gate_packed": stacked(state["packed"]), "up_bias": experts.up_bias.clone().random_()}
    experts.load_state_dict(
        experts.state_dict() | saved | {"_extra_state": torch.tensor(list(older), dtype=torch.uint8)}
    )
    assert torch.equal(experts.gate_packed, stacked(linear.packed))
    assert torch.equal(experts.up_bias, saved["up_bias"])


def test_fp8_of_an_unknown_layout_is_refused():
    layer, state, _ = released("linear-fp8")
    with pytest.raises(ValueError, match="format and layout"):
        layer.load_state_dict({"packed": state["packed"]}, strict=False)
