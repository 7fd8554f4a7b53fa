"""What fp4bench.torch does with no GPU."""

import json
import os
import subprocess
import sys

import pytest
import torch
from safetensors.torch import save_file
from torch._subclasses.fake_tensor import FakeTensorMode
from torch.fx.experimental.proxy_tensor import make_fx

import fp4bench
from fp4bench.torch import Experts, Linear, _helper, _operators


def test_the_package_imports_it_on_first_use():
    script = "import fp4bench; print(fp4bench.torch.Linear.__name__)"
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "Linear\n"


def test_a_layer_holds_one_packed_copy_and_follows_a_cast():
    layer = Linear(4096, 1024, "nvfp4", bias=True).half()
    assert {name: (t.dtype, t.numel()) for name, t in layer.named_buffers()} == {
        "global_scale": (torch.uint8, 4),
        "packed": (torch.uint8, 4096 * 1024 // 2 + 4096 * 1024 // 16),
        "bias": (torch.float16, 1024),
    }
    assert layer.description() == Linear(4096, 1024, "nvfp4", dtype=torch.float16).description()
    for dtype in torch.float16, torch.float32:
        assert layer.to(dtype)(torch.zeros(0, 4096, dtype=dtype)).dtype == layer.weight.dtype == dtype


def test_a_default_limit_is_no_part_of_a_layers_description():
    def described(**options):
        return Experts(2, 128, 128, **options).description()

    assert described(activation="gpt-oss", swiglu_limit=7, swiglu_alpha=1.702) == described(
        activation="gpt-oss"
    )
    assert described(swiglu_limit=10.0) == described() | {"swiglu-limit": "10"}


@pytest.mark.parametrize("act_quant", [None, "fp8-tensor"])
def test_code_that_reads_a_weight_compiles_whole(act_quant):
    layer = Linear(256, 64, act_quant=act_quant, device="meta")

    def reading(x):
        return layer(x.to(layer.weight.dtype)) + x.bfloat16() @ layer.weight.T

    compiled = torch.compile(reading, fullgraph=True, backend="aot_eager")
    assert compiled(torch.empty(3, 256, device="meta")).shape == (3, 64)


def test_a_saved_layer_loads_only_into_its_like(tmp_path):
    saved = Linear(256, 64, "int4")
    saved.packed.random_(0x7E)  # as a scale's high byte, anything larger may be refused
    torch.save(saved.state_dict(), tmp_path / "layer.pt")
    state = torch.load(tmp_path / "layer.pt")

    same = Linear(256, 64, "int4")
    same.load_state_dict(state)
    assert torch.equal(same.packed, saved.packed)

    turned = Linear(128, 128, "int4")
    assert turned.packed.shape == saved.packed.shape
    with pytest.raises(ValueError, match="saved with k=256, and this one has 128"):
        turned.load_state_dict(state)
    with pytest.raises(ValueError, match="has no _extra_state"):
        turned.load_state_dict({"packed": state["packed"]}, strict=False)
    assert not turned.packed.any()

    older = json.dumps(saved.description() | {"layout-version": 0}).encode()
    with pytest.raises(ValueError, match="layout-version=0"):
        same.load_state_dict(state | {"_extra_state": torch.tensor(list(older), dtype=torch.uint8)})


def test_act_quant_and_its_scale_are_saved_with_the_layer():
    plain = Linear(256, 64, act_quant="none")
    assert plain.description().keys() == {"layout-version", "k", "n", "dtype", "weights", "group-size"}
    saved, same = (Linear(256, 64, act_quant="fp8-tensor") for _ in range(2))
    saved.a_global_scale.view(torch.float32).fill_(0.25)
    same.load_state_dict(saved.state_dict())
    assert same.half().a_global_scale.view(torch.float32) == 0.25
    with pytest.raises(ValueError, match="saved with act-quant=fp8-tensor, and this one has None"):
        plain.load_state_dict(saved.state_dict())


@pytest.mark.parametrize(
    ("act_quant", "input_scale", "message"),
    [
        ("fp8-tensor", None, "needs a calibrated scale"),
        ("nvfp4", 0.0, "must be a positive number"),
        ("nvfp4", torch.inf, "must be a positive number"),
        ("nvfp4", torch.ones(2), "must be a positive number"),
        ("fp8-token", 1.0, "has no static scale"),
    ],
)
def test_a_static_scale_is_never_made_up_or_ignored(act_quant, input_scale, message, device):
    with pytest.raises(ValueError, match=message):
        Linear.quantize(torch.nn.Linear(128, 16).bfloat16(), act_quant=act_quant, input_scale=input_scale)


def test_experts_have_a_static_scale_for_each_gemm():
    experts = Experts(2, 128, 128, act_quant="nvfp4")
    assert experts.x_global_scale.nbytes == experts.gated_global_scale.nbytes == 4
    with pytest.raises(ValueError, match="must be two positive numbers"):
        experts._load_read({"gate_scales": torch.zeros(1)}, 0.5)


@pytest.mark.parametrize("weights", ["int2", "int4", "int8"])
def test_a_symmetric_layer_takes_only_centred_zero_points(weights):
    # Packing comes next, and needs a GPU.
    for symmetric, message in (True, "on a CUDA device"), (False, "has other zero points"):
        tensors = Linear(384, 16, weights, symmetric=symmetric)._quantised(torch.randn(1, 16, 384))
        with pytest.raises(ValueError, match=message):
            Linear(384, 16, weights, symmetric=True).load_tensors(**tensors)


@pytest.mark.parametrize(
    ("scale", "message"),
    [(1.99 * 2.0**125, "on a CUDA device"), (-(2.0**126), "below 2"), (torch.nan, "must be finite")],
)
def test_an_int4_scale_that_the_decoder_would_overflow_is_refused(scale, message):
    layer = Linear(384, 16, dtype=torch.bfloat16)
    tensors = layer._quantised(torch.randn(1, 16, 384))
    tensors["scales"][..., 1, 9] = scale
    with pytest.raises(ValueError, match=message):
        layer.load_tensors(**tensors)


@pytest.mark.parametrize("make", [lambda: Linear(384, 16), lambda: Experts(2, 128, 128)])
def test_a_saved_layer_with_such_a_scale_is_refused_too(make):
    saved, loaded = make().bfloat16(), make().bfloat16()
    shape = _operators.shape_of(saved.WORKLOAD, saved.flags)
    name, where = next(iter(shape.dtype_dependent.items()))
    last_matrix = getattr(saved, name).view(int(shape.params.get("experts", 1)), -1)[-1]
    scale = last_matrix[where["offset"] + where["pitch"] :][:2].view(torch.bfloat16)
    scale.fill_(1.99 * 2.0**125)
    loaded.load_state_dict(saved.state_dict())
    scale.fill_(2.0**126)
    with pytest.raises(ValueError, match="below 2"):
        loaded.load_state_dict(saved.state_dict())
    assert not torch.equal(getattr(loaded, name), getattr(saved, name))
    with pytest.raises(ValueError, match="below 2"):
        loaded.__setstate__(dict(vars(saved)))  # as the first release pickled it


@pytest.mark.parametrize(
    ("x", "error", "message"),
    [
        (torch.zeros(2, 256), TypeError, "takes torch.bfloat16, and the input is torch.float32"),
        (torch.zeros(2, 255).bfloat16(), ValueError, r"rows of 256, and the input's shape is \(2, 255\)"),
        (torch.zeros(()).bfloat16(), ValueError, "rows of 256"),
        (torch.zeros(2, 256).bfloat16(), ValueError, "on a CUDA device, and this one is on cpu"),
        (torch.zeros(2, 256, device="meta").bfloat16(), ValueError, "on cpu, and the input is on meta"),
        (torch.zeros(2, 256).bfloat16().requires_grad_(), RuntimeError, "no gradients"),
    ],
)
def test_a_wrong_input_is_a_plain_error(x, error, message):
    with pytest.raises(error, match=message):
        Linear(256, 64)(x)


def test_no_rows_need_no_gpu():
    assert Linear(256, 64)(torch.zeros(0, 256).bfloat16()).shape == (0, 64)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: Linear(256, 64, "int3"), "int3"),
        (lambda: Linear(250, 64, "nvfp4"), "multiple of their block"),
        (lambda: Linear(256, 64, "int4,int8"), "one value for each"),
        (lambda: Linear(256, 64, "16bit"), "only quantised weights"),
        (lambda: Linear(256, 64, act_quant="fp8"), "fp8-block"),
        (lambda: Linear(250, 64, act_quant="mxfp8"), "multiple of their block"),
        (lambda: Linear(256, 64, "fp8", symmetric=True), "only to integer weights"),
        (lambda: Experts(4, 256, 64, "16bit"), "only quantised weights"),
        (lambda: Experts(4, 256, 64, activation="relu"), "relu"),
        (lambda: Experts(4, 256, 64, activation="gelu", swiglu_limit=7), "applies only to"),
        (lambda: fp4bench.torch.quantize(torch.zeros(2, 24)), "multiple of 16"),
        (lambda: fp4bench.torch.quantize(torch.zeros(32), "mxfp4", amax=torch.ones(1)), "fp8-tensor alone"),
        (lambda: fp4bench.torch.quantize(torch.zeros(32), "fp8-tensor"), "give the amax"),
        (lambda: Linear(256, 64, "nvfp4", group_size=32), "leave out group_size"),
        (lambda: Experts(4, 256, 64, "fp8", group_size=64), "leave out group_size"),
        (lambda: fp4bench.torch.convert(torch.nn.ReLU()), "no nn.Linear"),
    ],
)
def test_what_the_binary_refuses_is_a_plain_error(make, message):
    with pytest.raises(ValueError, match=message):
        make()


def test_each_operator_traces_to_one_node_of_the_right_shape():
    with FakeTensorMode():
        x, ids = torch.empty(3, 5, 256, dtype=torch.bfloat16), torch.empty(3, 5, 2, dtype=torch.int64)
        assert Linear(256, 64)(x).shape == (3, 5, 64)
        assert Experts(4, 256, 64)(x, ids, ids.float()).shape == x.shape
        assert fp4bench.torch.cast(x).shape == x.shape
        assert [t.shape for t in fp4bench.torch.quantize(x)] == [(3, 5, 128), (3, 5, 16), (1,)]
        assert fp4bench.torch.quantize(x, "e2m1").scales is None
        assert fp4bench.torch.quantize(x[..., :130], "fp8-block").scales.shape == (3, 5, 2)
        assert fp4bench.torch.quantize(x, "int8-token").codes.dtype == torch.int8
        assert fp4bench.torch.quantize(x, "fp8-tensor", amax=x.amax()).scales is None
    graph = make_fx(fp4bench.torch.cast, tracing_mode="symbolic")(torch.empty(8, 4)).graph
    assert [str(node.target) for node in graph.nodes if node.op == "call_function"] == [
        "fp4bench.cast.default"
    ]


def test_a_layer_compiles_whole():
    layer = torch.compile(Linear(256, 64, bias=True, device="meta"), fullgraph=True, backend="aot_eager")
    for rows in 1, 7, 300:
        assert layer(torch.empty(rows, 256, dtype=torch.bfloat16, device="meta")).shape == (rows, 64)


def test_the_helper_outlives_a_broken_answer_and_a_fork():
    def interrupt(_):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        _helper.ask("module", interrupt, module="cast")
    assert _operators.shape_of("gemv", '{"k": "384", "n": "16", "dtype": "f16"}').inputs == 384
    child = os.fork()
    if child == 0:
        os._exit(len(_helper.ask("pack", workload="gemv", flags={})["calls"]))
    assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == 1
    assert _helper.ask("pack", workload="gemv", flags={})["layout_version"] >= 1


def test_a_dead_helper_is_replaced_or_named(tmp_path):
    helper = _helper.Helper()
    helper.ask("pack", workload="gemv", flags={})
    helper._process.kill()
    helper._process.wait()
    save_file({"layer.weight": torch.ones(1024, 1024).bfloat16()}, tmp_path / "model.safetensors")
    flags = {"checkpoint": str(tmp_path), "layer": "layer", "weights": "int8", "group-size": "32"}
    helper.ask("read", workload="gemv", flags=flags)
    with pytest.raises(RuntimeError, match="helper process .* ended with status -9"):
        helper.ask("read", lambda _: helper._process.kill(), workload="gemv", flags=flags)
    assert helper.ask("pack", workload="gemv", flags={})["layout_version"] >= 1


@pytest.mark.skipif(torch.cuda.is_available(), reason="needs a machine without a GPU")
def test_making_a_layer_without_a_gpu_says_so():
    with pytest.raises(RuntimeError, match="packed on a CUDA GPU"):
        fp4bench.torch.Linear.quantize(torch.nn.Linear(256, 16).bfloat16())
