"""What fp4bench.torch does on a GPU."""

import copy
import json
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import torch
from torch import nn

import fp4bench
from fp4bench.torch import Experts, Linear, _operators

DEVICE = "cuda"
ROOT = Path(__file__).parents[2]
CHECKPOINTS = ROOT / "internal/model/checkpoint/testdata"
FORMATS = ["int4", "int2", "int8", "nvfp4", "mxfp4", "fp8", "fp8-channel", "mxfp8"]

pytestmark = pytest.mark.usefixtures("gpu")


def random(*shape, dtype=torch.bfloat16):
    return torch.randn(*shape, device=DEVICE).to(dtype)


def quantized(weights="int4", k=384, n=72, bias=True):
    return Linear.quantize(nn.Linear(k, n, bias, DEVICE, torch.bfloat16), weights)


def error(got, want):
    return float((got.double() - want.double()).norm() / want.double().norm())


def dump_of(folder, workload, **flags):
    safetensors = pytest.importorskip("safetensors.torch")
    fp4bench.run(workload, variant="tuned", device="cuda", profile=True, dump=folder, **flags)
    return safetensors.load_file(folder / "tuned.safetensors", device=DEVICE)


@pytest.mark.parametrize("weights", FORMATS)
def test_a_layer_is_its_dequantised_twin(weights):
    linear = nn.Linear(384, 72, True, DEVICE, torch.bfloat16)
    layer = Linear.quantize(linear, weights)
    bound = 0.04 if "fp8" in weights else {"int2": 0.4, "int8": 0.01}.get(weights, 0.15)
    assert error(layer.dequantize(), linear.weight) < bound
    for rows in 1, 9, 33, 1025:
        x = random(rows, 384)
        assert error(layer(x), x.double() @ layer.dequantize().double().T + linear.bias) < 2**-7


@pytest.mark.parametrize("name", ["awq", "gptq-actorder", "ct-nvfp4", "fp8-block"])
@pytest.mark.parametrize("rows", [3, 40])
def test_a_real_layer_gives_the_bits_of_tuned(tmp_path, name, rows):
    layer = "model.layers.0.self_attn.k_proj"
    dump = dump_of(tmp_path, "gemv", checkpoint=CHECKPOINTS / name, layer=layer, batch=rows, act_quant="none")
    assert torch.equal(
        Linear.from_checkpoint(CHECKPOINTS / name, layer, device=DEVICE)(dump["a"]), dump["output"]
    )


@pytest.mark.parametrize("name", ["gpt-oss-mxfp4", "qwen3-moe-awq"])
@pytest.mark.parametrize("tokens", [1, 19])
def test_real_experts_give_the_bits_of_tuned(tmp_path, name, tokens):
    layer = "model.layers.0.mlp.experts"
    dump = dump_of(tmp_path, "moe", checkpoint=CHECKPOINTS / name, layer=layer, tokens=tokens)
    experts = Experts.from_checkpoint(CHECKPOINTS / name, layer, device=DEVICE)
    assert torch.equal(experts(dump["x"], dump["expert_ids"].long(), dump["expert_weights"]), dump["output"])


@pytest.mark.parametrize(
    ("name", "act_quant", "rows"),
    [("fp8-block", "fp8-block", 3), ("fp8-block", "fp8-block", 300), ("gptq-actorder", "nvfp4", 40)],
)
def test_a_layer_with_act_quant_gives_the_bits_of_tuned(tmp_path, name, act_quant, rows):
    folder, layer = CHECKPOINTS / name, "model.layers.0.self_attn.k_proj"
    dump = dump_of(tmp_path, "gemv", checkpoint=folder, layer=layer, batch=rows, act_quant=act_quant)
    made = Linear.from_checkpoint(folder, layer, act_quant=act_quant, input_scale=dump.get("a_global_scale"))
    assert torch.equal(made(dump["a"]), dump["output"])
    assert torch.equal(made.dequantize(), Linear.from_checkpoint(folder, layer).dequantize())


@pytest.mark.parametrize(
    ("options", "noise"),
    [
        ({"weights": "int8", "group_size": -1, "symmetric": True, "act_quant": "int8-token"}, 0.007),
        ({"weights": "fp8-channel", "act_quant": "fp8-tensor", "input_scales": {"0": 6 / 448}}, 0.027),
    ],
)
def test_converted_layers_quantise_their_input_in_a_graph_and_after_a_write(options, noise):
    model = fp4bench.torch.convert(
        nn.Sequential(nn.Linear(384, 72, False, DEVICE, torch.bfloat16)), **options
    )
    x, graph = random(70, 384), torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        y = model(x)
    graph.replay()
    assert 0.7 * noise < error(y, x.double() @ model[0].dequantize().double().T) < 1.4 * noise
    model[0].weight.data.div_(4)
    assert error(4 * model(x), y) < 0.02


@pytest.mark.parametrize(("act_quant", "tokens"), [("fp8-token", 320), ("fp8-tensor", 3)])
def test_experts_with_act_quant_give_the_bits_of_tuned(tmp_path, act_quant, tokens):
    folder, layer = CHECKPOINTS / "gpt-oss-mxfp4", "model.layers.0.mlp.experts"
    dump = dump_of(tmp_path, "moe", checkpoint=folder, layer=layer, tokens=tokens, act_quant=act_quant)
    scales = [dump[name] for name in Experts.INPUT_SCALES if name in dump]
    experts = Experts.from_checkpoint(folder, layer, act_quant=act_quant, input_scale=scales or None)
    assert torch.equal(experts(dump["x"], dump["expert_ids"], dump["expert_weights"]), dump["output"])


@pytest.mark.parametrize("tokens", [1, 19, 300])
def test_an_id_that_is_no_experts_adds_nothing(tokens):
    experts = Experts.from_checkpoint(
        CHECKPOINTS / "gpt-oss-mxfp4", "model.layers.0.mlp.experts", device=DEVICE
    )
    sizes = experts.description()
    x, shares = random(tokens, int(sizes["hidden"])), random(tokens, 2).float()

    def beside(other):
        return experts(x, torch.tensor([[1, other]] * tokens, device=DEVICE), shares)

    for other in int(sizes["experts"]), 1 << 30, -7, 2**32 + 1, -(2**32):
        assert torch.equal(beside(other), beside(-1))


def test_cast_gives_the_bits_of_tuned_and_keeps_its_input(tmp_path):
    dump = dump_of(tmp_path, "cast", size=4099)
    x = dump["input"].clone()
    assert torch.equal(fp4bench.torch.cast(x), dump["output"])
    assert torch.equal(x, dump["input"])


@pytest.mark.parametrize(
    ("scheme", "amax"), [("nvfp4", "given"), ("nvfp4", "compute"), ("mxfp4", None), ("e2m1", None)]
)
def test_quantize_gives_the_bits_of_tuned(tmp_path, scheme, amax):
    dump = dump_of(tmp_path, "quantize", size=4096, scheme=scheme, amax=amax, recipe="modelopt")
    got = fp4bench.torch.quantize(dump["input"].view(8, -1), scheme, recipe="modelopt", amax=dump.get("amax"))
    for name, tensor in got._asdict().items():
        assert name not in dump if tensor is None else torch.equal(tensor.flatten(), dump[name])


@pytest.mark.parametrize("scheme", ["fp8-block", "fp8-token", "fp8-tensor", "int8-token", "mxfp8"])
def test_quantize_to_8_bits_gives_the_bits_of_tuned(tmp_path, scheme):
    k = 160 if scheme.endswith(("block", "token")) else None
    dump = dump_of(tmp_path, "quantize", size=25 * 160, scheme=scheme, k=k)
    amax = dump["global_scale"] * 448 if scheme == "fp8-tensor" else None
    got = fp4bench.torch.quantize(dump["input"].view(25, 160), scheme, amax=amax)
    for name, tensor in got._asdict().items():
        assert (name in dump) == (tensor is not None)
        if tensor is not None:
            assert tensor.dtype == dump[name].dtype
            assert torch.equal(tensor.flatten().view(torch.uint8), dump[name].flatten().view(torch.uint8))


@pytest.mark.parametrize("batch", [1, 40])
def test_the_operator_races_as_a_kernel_with_the_bits_of_tuned(tmp_path, batch):
    safetensors = pytest.importorskip("safetensors.torch")
    kernel = ROOT / "examples/pytorch/fp4bench_linear.py"
    rows = fp4bench.run(
        "gemv", shape="1024x512", batch=batch, variant="tuned", kernel=kernel, runs=2, dump=tmp_path
    )
    assert [row["status"] for row in rows] == ["ok"] * 2
    tuned, operator = (safetensors.load_file(tmp_path / f"{row['variant']}.safetensors") for row in rows)
    assert torch.equal(operator["output"], tuned["output"])


def test_any_layout_of_the_input_gives_the_same_bits(monkeypatch):
    layer, x = quantized(), random(2, 3, 384)
    want = layer(x.view(6, 384)).view(2, 3, 72)
    assert torch.equal(layer(x), want)
    assert torch.equal(layer(x.transpose(0, 2).contiguous().transpose(0, 2)), want)
    assert torch.equal(layer(torch.cat([random(1), x.flatten()])[1:].view_as(x)), want)
    assert torch.equal(layer(x[1, 2]), layer(x[1, 2:])[0])
    assert layer(x[:0]).shape == (0, 3, 72)
    monkeypatch.setattr(_operators, "MOST_ROWS", 4)
    monkeypatch.setattr(_operators, "LINEAR_CALLS", {})
    assert torch.equal(layer(x).view(6, 72), torch.cat([layer(part) for part in x.view(6, 384).split(4)]))


def test_a_saved_layer_gives_the_same_bits():
    layer, empty, x = quantized("nvfp4"), Linear(384, 72, "nvfp4", bias=True), random(5, 384)
    empty.load_state_dict(layer.state_dict())
    assert torch.equal(empty.to(DEVICE)(x), layer(x))


def test_the_operators_pass_opcheck():
    layer, experts, x = quantized(), Experts(4, 384, 64, device=DEVICE), random(5, 384)
    ids = torch.randint(4, (5, 2), device=DEVICE)
    operators = torch.ops.fp4bench
    torch.library.opcheck(operators.linear.default, (x, layer.weight_list(), layer.flags))
    torch.library.opcheck(
        operators.experts.default, (x, ids, random(5, 2), experts.weight_list(), experts.flags)
    )
    torch.library.opcheck(operators.cast.default, (x,))
    torch.library.opcheck(operators.quantize.default, (x, "nvfp4", "torchao", None))


def test_a_compiled_layer_gives_the_same_bits():
    layer = quantized()
    compiled = torch.compile(layer, fullgraph=True)
    for rows in 1, 5, 40:
        x = random(rows, 384)
        assert torch.equal(compiled(x), layer(x))


@pytest.mark.parametrize("rows", [2, 77])
def test_a_graph_can_capture_the_first_call(rows):
    layer, x, graph = quantized("int8", k=65536, n=40), random(rows, 65536), torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        y = layer(x)
    x.copy_(random(rows, 65536))
    graph.replay()
    assert torch.equal(y, layer(x))


def test_two_streams_do_not_share_a_workspace():
    layer, inputs = quantized(k=65536, n=40), [random(3, 65536), random(3, 65536)]
    streams, outputs = [torch.cuda.Stream(), torch.cuda.Stream()], []
    torch.cuda.synchronize()
    for turn in range(200):
        with torch.cuda.stream(streams[turn % 2]):
            outputs.append(layer(inputs[turn % 2]))
    torch.cuda.synchronize()
    assert all(torch.equal(y, layer(inputs[turn % 2])) for turn, y in enumerate(outputs))


def test_a_new_thread_gives_the_same_bits():
    layer, x = quantized(), random(3, 384)
    want = layer(x)
    with ThreadPoolExecutor(1) as pool:
        assert torch.equal(pool.submit(layer, x).result(), want)


@pytest.mark.parametrize(
    ("weights", "group_size"),
    [(weights, None) for weights in FORMATS] + [("int4", 32), ("int8", 64), ("int2", -1)],
)
def test_half_gives_a_layer_of_f16(weights, group_size):
    layer = Linear.quantize(nn.Linear(384, 72, True, DEVICE, torch.bfloat16), weights, group_size=group_size)
    dense, bias, x = layer.dequantize(), layer.bias, random(5, 384, dtype=torch.float16)
    y = layer.half()(x)
    assert (y.dtype, layer.description()["dtype"]) == (torch.float16, "f16")
    assert error(y, x.double() @ dense.double().T + bias) < 2**-8
    assert torch.equal(layer.bfloat16().dequantize(), dense)
    assert layer.float()(x.float()).dtype == torch.float32


@pytest.mark.parametrize("name", ["gpt-oss-mxfp4", "qwen3-moe-awq"])
def test_experts_follow_a_cast(name):
    experts = Experts.from_checkpoint(CHECKPOINTS / name, "model.layers.0.mlp.experts", device=DEVICE)
    x, ids = random(7, int(experts.description()["hidden"])), torch.randint(4, (7, 2), device=DEVICE)
    shares = random(7, 2)
    want = experts(x.to(experts.dtype), ids, shares)
    for dtype in torch.float16, torch.bfloat16, torch.float32:
        got = experts.to(dtype)(x.to(dtype), ids, shares)
        assert got.dtype == dtype
        assert error(got, want) < 0.02


def test_a_clamped_checkpoint_gives_what_transformers_does():
    safetensors = pytest.importorskip("safetensors.torch")
    block = safetensors.load_file(CHECKPOINTS / "moe-clamped.safetensors", device=DEVICE)
    experts = Experts.from_checkpoint(CHECKPOINTS / "swiglu-limit", "model.layers.0.mlp.experts")
    got = experts(block["silu.input"], block["silu.expert_ids"], block["silu.expert_weights"])
    assert error(got, block["silu.output"]) < 0.01


@pytest.mark.parametrize(
    ("name", "layer", "weights"),
    [("moe-actorder", "model.layers.0.mlp", None), ("nemotron-h", "backbone.layers.0.mixer", "int8")],
)
def test_experts_with_act_order_or_no_gate_give_what_transformers_does(name, layer, weights):
    safetensors = pytest.importorskip("safetensors.torch")
    block = safetensors.load_file(CHECKPOINTS / "moe-forms.safetensors", device=DEVICE)
    experts = Experts.from_checkpoint(CHECKPOINTS / name, layer + ".experts", weights).bfloat16()
    got = experts(*(block[f"{name}.{tensor}"] for tensor in ("input", "expert_ids", "expert_weights")))
    assert error(got, block[name + ".output"]) < 0.025


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
def test_under_autocast_a_layer_acts_as_nn_linear_does(dtype):
    layer, x = quantized(), random(5, 384)
    with torch.autocast("cuda", dtype):
        outputs = [layer(x.float()), layer(x)]
    for y in outputs:
        assert y.dtype == dtype
        assert error(y, layer(x)) < 2**-7


def test_dequantize_needs_little_memory_beside_its_result():
    layer = quantized(k=65536, n=256)
    torch.cuda.reset_peak_memory_stats()
    before = torch.cuda.memory_allocated()
    dense = layer.dequantize()
    assert torch.cuda.max_memory_allocated() - before < 4 * dense.nbytes
    x = random(2, 65536)
    assert error(layer(x), x.double() @ dense.double().T + layer.bias) < 2**-7


def test_weight_costs_memory_only_for_its_values_and_takes_writes():
    layer, x = quantized(bias=False), random(3, 384)
    before = torch.cuda.memory_allocated()
    assert (layer.weight.dtype, layer.weight.shape, layer.weight.device) == (x.dtype, (72, 384), x.device)
    assert torch.cuda.memory_allocated() == before
    want = layer(x)
    assert error(x @ layer.weight.T, want) < 2**-7
    layer.weight.data.div_(4)
    assert error(4 * layer(x), want) < 0.02


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16, torch.float32])
@pytest.mark.parametrize("recipe", ["torchao", "compressed-tensors", "modelopt"])
def test_an_infinity_leaves_the_other_blocks_of_quantize_alone(dtype, recipe):
    x = random(64, 256, dtype=dtype)
    x[3, 20] = 0
    want = fp4bench.torch.quantize(x, recipe=recipe)
    x[3, 20] = -torch.inf
    got = fp4bench.torch.quantize(x, recipe=recipe)
    assert torch.equal(got.global_scale, want.global_scale)
    assert (got.scales != want.scales).nonzero().tolist() == [[3, 1]]
    assert {(row, byte // 8) for row, byte in (got.codes != want.codes).nonzero().tolist()} == {(3, 1)}


@pytest.mark.parametrize("name", ["linear-int4", "linear-nvfp4", "linear-fp8", "experts-mxfp4"])
def test_a_layer_that_a_release_saved_gives_its_output(name):
    safetensors = pytest.importorskip("safetensors")
    with safetensors.safe_open(Path(__file__).parent / f"testdata/{name}.safetensors", "pt", DEVICE) as file:
        about, names = file.metadata(), sorted(file.keys())
        tensors = {name: file.get_tensor(name) for name in names}
    layer = getattr(fp4bench.torch, about["class"])(**json.loads(about["arguments"]), device=DEVICE)
    layer.load_state_dict({name[6:]: tensor for name, tensor in tensors.items() if name.startswith("state.")})
    got = layer(*(tensor for name, tensor in tensors.items() if name.startswith("input.")))
    assert error(got, tensors["output"]) < 2**-8  # the bits depend on the GPU


def test_a_copy_of_a_layer_whose_weight_was_read_is_the_same_layer():
    layer = Linear.from_checkpoint(CHECKPOINTS / "gptq-actorder", "model.layers.0.self_attn.k_proj")
    x = random(3, layer.in_features, dtype=layer.dtype)
    assert layer.weight.abs().sum() > 0
    copied = copy.deepcopy(layer)
    assert copied._dense is None
    assert torch.equal(copied(x), layer(x))
