"""A layer's launches on a GPU: those that start early, and those planned for a range of rows."""

import functools
import json
import re
from ctypes import addressof, byref, c_uint64, c_void_p
from pathlib import Path

import pytest
import torch
from torch import nn

from fp4bench.torch import Experts, Linear, _driver, _launches, _operators
from fp4bench.torch._helper import ask

pytestmark = pytest.mark.usefixtures("gpu")

# Lets the next kernel start at once, and copies 1 ms later.
LATE_COPY = b"""
.version 7.8
.target sm_90
.address_size 64
.entry late_copy(.param .u64 to, .param .u64 from, .param .u64 bytes) {
  .reg .pred more;
  .reg .u32 thread;
  .reg .u64 now, until, at, end, source, target, value;
  griddepcontrol.launch_dependents;
  mov.u64 until, %globaltimer;
  add.u64 until, until, 1000000;
WAIT:
  mov.u64 now, %globaltimer;
  setp.lt.u64 more, now, until;
  @more bra WAIT;
  mov.u32 thread, %tid.x;
  mul.wide.u32 at, thread, 8;
  ld.param.u64 end, [bytes];
COPY:
  setp.lt.u64 more, at, end;
  @!more ret;
  ld.param.u64 source, [from];
  ld.param.u64 target, [to];
  add.u64 source, source, at;
  add.u64 target, target, at;
  ld.global.u64 value, [source];
  st.global.u64 [target], value;
  add.u64 at, at, 2048;
  bra COPY;
}
"""


@pytest.fixture
def late_copy():
    if torch.cuda.get_device_capability() < (9, 0):
        pytest.skip("needs programmatic dependent launch")
    torch.zeros(1, device="cuda")  # makes the context current
    driver, module, function = _driver.driver(), c_void_p(), c_void_p()
    _driver.check(driver.cuModuleLoadData(byref(module), LATE_COPY))
    _driver.check(driver.cuModuleGetFunction(byref(function), module, b"late_copy"))

    def launch(to, source):
        values = [c_uint64(each) for each in (to.data_ptr(), source.data_ptr(), to.nbytes)]
        arguments = (c_void_p * 3)(*map(addressof, values))
        stream = c_void_p(torch.cuda.current_stream().cuda_stream)
        _driver.check(driver.cuLaunchKernel(function, 1, 1, 1, 256, 1, 1, 0, stream, arguments, None))

    return launch


def quantized(k, n, weights="int4", **options):
    return Linear.quantize(nn.Linear(k, n, True, "cuda", torch.bfloat16), weights, **options)


def kernels_of(layer, rows, gated):
    flags = json.loads(layer.flags) | {"batch": str(rows)}
    facts = _driver.gpu_of(layer.device).facts
    options = {"bias": True, "gated": gated, "chained": True}
    calls = ask("ranges", workload="gemv", flags=flags, gpu=facts, **options)["ranges"][-1]["calls"]
    return {
        re.search(r"\d([a-z]\D+?(8_dense)?)I", call["symbol"])[1] for call in calls if call.get("overlap")
    }


# K, N, rows, whether it is gated, and the layer's options.
RACES = [
    (1024, 4096, 1, False, {}),
    (14336, 512, 1, False, {}),
    (131072, 64, 2, True, {}),
    (4096, 18944, 9, False, {"weights": "nvfp4"}),
    (1024, 4096, 64, True, {}),
    (512, 17408, 256, False, {}),
    (1024, 4096, 1, False, {"act_quant": "fp8-token"}),
    (1024, 4096, 256, False, {"weights": "fp8", "act_quant": "fp8-block"}),
]


def test_no_kernel_reads_what_the_one_before_has_yet_to_write(late_copy):
    raced = set()
    for k, n, rows, gated, options in RACES:
        layer, x = quantized(k, n, **options), torch.randn(rows, k, device="cuda").bfloat16()
        run = functools.partial(_operators.linear, x, layer.weight_list(), layer.flags, layer.bias, gated)
        want = run()
        for written in x, layer.packed, layer.bias:
            values, graph = written.clone(), torch.cuda.CUDAGraph()
            written.zero_()
            assert not torch.equal(run(), want)  # and the caches now hold zeros
            late_copy(written, values)
            assert torch.equal(run(), want), (k, n, rows)
            with torch.cuda.graph(graph):
                written.zero_()
                late_copy(written, values)
                after_kernel = run()
                written.zero_()
                written.copy_(values)
                after_memcpy = run()
            graph.replay()
            assert torch.equal(after_kernel, want), (k, n, rows)
            assert torch.equal(after_memcpy, want), (k, n, rows)
        raced |= kernels_of(layer, rows, gated)
    if torch.cuda.get_device_capability() == (9, 0):
        gemms = {"gemv_direct", "gemv_split", "gemv_staged", "gemv_wgmma", "gemm8_dense"}
        assert raced == gemms | {"add_partials", "silu_and_multiply"}


@pytest.mark.parametrize(
    ("k", "n", "options"),
    [(1000, 72, {}), (16384, 256, {}), (512, 4096, {"weights": "fp8", "act_quant": "fp8-block"})],
)
def test_a_new_count_of_rows_asks_the_helper_nothing_and_touches_only_its_rows(monkeypatch, k, n, options):
    layer, x = quantized(k, n, **options), torch.randn(2100, k, device="cuda").bfloat16()
    if options:
        layer.bias = None  # for TMA stores
    want = layer(x).float()
    for module in _driver, _launches, _operators:
        monkeypatch.setattr(module, "ask", None)
    output = torch.empty_like(want, dtype=x.dtype)
    monkeypatch.setattr(_operators, "LINEAR_CALLS", {})
    monkeypatch.setattr(_operators, "allocator", lambda sizes, *_: lambda: output[: sizes[0]])
    for rows in 1, 23, 65, 71, 67, 129, 250, 577, 1025, 2049, 2099:
        output.fill_(7)
        assert ((layer(x[:rows]) - want[:rows]).norm(dim=1) < 2**-6 * want[:rows].norm(dim=1)).all(), rows
        assert (output[rows:] == 7).all(), rows


@pytest.mark.parametrize("act_quant", [None, "fp8-token"])
def test_a_new_count_of_tokens_asks_the_helper_nothing_and_writes_only_its_rows(monkeypatch, act_quant):
    folder = Path(__file__).parents[2] / "internal/model/checkpoint/testdata/gpt-oss-mxfp4"
    experts = Experts.from_checkpoint(folder, "model.layers.0.mlp.experts", act_quant=act_quant)
    sizes = experts.description()
    x = torch.randn(320, int(sizes["hidden"]), device="cuda").to(experts.dtype)
    ids = torch.rand(320, int(sizes["experts"]), device="cuda").topk(2).indices
    shares = torch.rand(320, 2, device="cuda")
    want = experts(x, ids, shares).float()
    for module in _driver, _launches, _operators:
        monkeypatch.setattr(module, "ask", None)
    output = torch.empty_like(x)
    monkeypatch.setattr(_operators, "experts_output", lambda x, *_: output[: len(x)])
    for tokens in 289, 319:  # which share the plan of 320
        output.fill_(7)
        got = _operators.run_experts(
            x[:tokens], ids[:tokens], shares[:tokens], experts.weight_list(), experts.flags
        )
        assert ((got - want[:tokens]).norm(dim=1) < 2**-6 * want[:tokens].norm(dim=1)).all(), tokens
        assert (output[tokens:] == 7).all(), tokens
