"""Joined layers. With no GPU, on_cpu.py stands in for the kernels."""

import copy
import io
import json

import pytest
import torch
from torch import nn
from torch.nn import functional

from fp4bench.torch import Linear, _linear, convert

WIDTH = 128


class Attention(nn.Module):
    def __init__(self):
        super().__init__()
        self.k_proj, self.v_proj = nn.Linear(WIDTH, WIDTH, bias=False), nn.Linear(WIDTH, WIDTH)
        self.q_proj = nn.Linear(WIDTH, 2 * WIDTH)

    def forward(self, x):
        return torch.cat([self.q_proj(x).view(-1), self.k_proj(x).view(-1), self.v_proj(x).view(-1)])


class MLP(nn.Module):
    def __init__(self, activation=None, limit=None):
        super().__init__()
        self.gate_proj, self.up_proj = nn.Linear(WIDTH, 2 * WIDTH), nn.Linear(WIDTH, 2 * WIDTH)
        self.down_proj, self.act_fn, self.limit = nn.Linear(2 * WIDTH, WIDTH), activation or nn.SiLU(), limit

    def forward(self, x):
        gate = self.gate_proj(x) if self.limit is None else self.gate_proj(x).clamp(max=self.limit)
        return self.down_proj(self.act_fn(gate) * self.up_proj(x))


class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.attention, self.mlp = Attention(), MLP()
        for module in self.modules():
            if isinstance(module, nn.Linear):
                nn.init.normal_(module.weight, std=0.1)[0, 0] = 1  # so that NVFP4's global scales are equal

    def forward(self, x):
        return torch.cat([self.attention(x), self.mlp(x).view(-1)])


@pytest.fixture
def gemms(device, monkeypatch):
    """Runs a model, and gives its output and its count of GEMMs."""
    linear, calls = _linear.linear, []
    monkeypatch.setattr(_linear, "linear", lambda *arguments: calls.append(0) or linear(*arguments))

    def run(model, rows=3, dtype=torch.bfloat16):
        x = torch.randn(rows, WIDTH, generator=torch.Generator().manual_seed(rows)).to(device, dtype)
        calls.clear()
        return model(x), len(calls)

    return run


def pair(model, device, *arguments, **options):
    """The model converted twice: joined, and apart."""
    model.to(device, torch.bfloat16)
    return [convert(copy.deepcopy(model), *arguments, fuse=fuse, **options) for fuse in (True, False)]


def assert_alike(gemms, joined, apart, count, **options):
    (got, made), (want, _) = gemms(joined, **options), gemms(apart, **options)
    assert made == count
    assert got.dtype == want.dtype
    assert (got.float() - want.float()).norm() < 2**-7 * want.float().norm()


def assert_same_state(joined, apart):
    got, want = joined.state_dict(), apart.state_dict()
    assert got.keys() == want.keys()
    assert all(torch.equal(got[name], want[name]) for name in want)


@pytest.mark.parametrize(
    ("weights", "options"),
    [(name, {}) for name in ("int2", "int4", "nvfp4", "mxfp4", "fp8-channel", "mxfp8")]
    + [("int8", {"group_size": 32}), ("int4", {"group_size": -1}), ("fp8", {})],
)
def test_joined_layers_give_the_outputs_and_the_state_of_those_apart(device, gemms, weights, options):
    joined, apart = pair(Block(), device, weights, **options)
    assert gemms(apart)[1] == 6
    for rows in 1, 16, 77:
        assert_alike(gemms, joined, apart, 3, rows=rows)
    assert_same_state(joined, apart)
    assert [name for name, _ in joined.named_modules()] == [name for name, _ in apart.named_modules()]
    assert sum(each.nbytes for each in joined.buffers()) == sum(each.nbytes for each in apart.buffers())
    for name in "attention.v_proj", "mlp.up_proj":
        assert torch.equal(gemms(joined.get_submodule(name))[0], gemms(apart.get_submodule(name))[0])


@pytest.mark.parametrize("assign", [False, True])
@pytest.mark.parametrize(("factor", "count"), [(1, 3), (2, 5)])
def test_a_state_dict_of_layers_apart_loads_and_keeps_its_global_scales(device, gemms, assign, factor, count):
    other = Block()
    for parameter in other.parameters():
        parameter.mul_(2)
    other.attention.v_proj.weight.mul_(factor)
    (joined, _), (separate, apart) = pair(Block(), device, "nvfp4"), pair(other, device, "nvfp4")
    assert_alike(gemms, separate, apart, count)
    before = [each.data_ptr() for each in joined.buffers()]
    joined.load_state_dict(apart.state_dict(), assign=assign)
    assert_alike(gemms, joined, apart, count)
    assert_same_state(joined, apart)
    if count == 3 and not assign:  # a captured graph still works
        assert [each.data_ptr() for each in joined.to(device).buffers()] == before


def test_a_state_dict_of_the_first_release_is_migrated_into_joined_layers(device, gemms):
    joined, apart = pair(Block(), device, "fp8")
    state = copy.deepcopy(apart.state_dict())
    for name in [name for name in state if name.endswith("_extra_state")]:
        older = json.loads(bytes(state[name].tolist())) | {"layout-version": 1}
        state[name] = torch.tensor(list(json.dumps(older).encode()), dtype=torch.uint8)
    for model in joined, apart:
        model.load_state_dict(state)
    assert not torch.equal(joined.mlp.up_proj.packed, state["mlp.up_proj.packed"])
    assert_same_state(joined, apart)
    assert_alike(gemms, joined, apart, 3)


def test_casts_copies_and_writes_reach_the_joined_layer(device, gemms):
    joined, apart = pair(Block(), device, "mxfp4")
    file = io.BytesIO()
    torch.save(joined, file)
    copies = [copy.deepcopy(joined), torch.load(io.BytesIO(file.getvalue()), weights_only=False)]
    for model in *copies, apart:
        model.attention.v_proj.bias.add_(1)
    for model in copies:
        assert_alike(gemms, model, apart, 3)
    joined.attention.v_proj.bias = joined.attention.v_proj.bias + 1
    for model in joined, apart:
        model.attention.k_proj.weight.data.mul_(4)
        model.mlp.up_proj.weight.data.mul_(4)
        gemms(model)
    for dtype in torch.bfloat16, torch.float16, torch.float32:
        assert_alike(gemms, joined.to(dtype), apart.to(dtype), 3, dtype=dtype)
    assert_same_state(joined, apart)


@pytest.mark.parametrize("options", [{"activation": nn.GELU()}, {"limit": 0.1}])
def test_any_other_gate_shares_a_plain_gemm(device, gemms, options):
    assert_alike(gemms, *pair(MLP(**options), device), 2)


def test_a_child_that_is_hooked_or_replaced_later_is_called(device, gemms):
    hooked, replaced = pair(MLP(), device), pair(MLP(), device)
    for mlp in hooked:
        mlp.up_proj.register_forward_hook(lambda _module, _inputs, output: -output)
    for mlp in replaced:
        mlp.act_fn = nn.ReLU()
    assert_alike(gemms, *hooked, 3)
    assert_alike(gemms, *replaced, 3)


class Unusual(Attention):
    def forward(self, x):
        x = alias = x.clone()
        first = self.q_proj(x)
        self.k_proj(x).zero_()
        again = self.k_proj(x)
        alias.mul_(2)
        return torch.cat([first, again, self.v_proj(x), self.on_another(alias)], -1)

    def on_another(self, x):
        return self.q_proj(functional.relu(x))


def test_an_output_is_shared_only_once_and_for_the_same_input(device, gemms):
    joined, apart = pair(Unusual(), device)
    assert_alike(gemms, joined, apart, 4, rows=1)
    with torch.inference_mode():  # where no version counter shows a write
        x = torch.ones(1, WIDTH, dtype=torch.bfloat16, device=device)
        joined.q_proj(x)
        assert torch.equal(joined.k_proj(x.neg_()), apart.k_proj(x))


def test_layers_that_do_not_suit_each_other_stay_apart(device, gemms):
    class Cross(Attention):
        def forward(self, x):
            other = -x
            return torch.cat([self.q_proj(x), self.k_proj(other), self.v_proj(other)], -1)

    class Writing(Attention):
        def forward(self, x):
            query = self.q_proj(x)
            x *= 2
            return torch.cat([query, self.k_proj(x), self.v_proj(x)], -1)

    narrow = Attention()
    narrow.v_proj = nn.Linear(WIDTH, 40)
    for model in Cross(), Writing(), narrow:
        joined, apart = pair(model, device)
        assert type(joined.q_proj) is Linear
        assert_alike(gemms, joined, apart, 3)
    scales = {"q_proj": 0.01, "k_proj": 0.01, "v_proj": 0.02}
    assert_alike(gemms, *pair(Attention(), device, act_quant="fp8-tensor", input_scales=scales), 3)


def test_joined_blocks_compile_whole_and_share_one_graph(device, monkeypatch):
    blocks, graphs = [pair(Block(), device)[0] for _ in range(2)], []

    def backend(graph, _inputs):
        graphs.append(graph)
        return graph if device == "cuda" else lambda *_: [torch.zeros(())]

    monkeypatch.setattr(_linear, "linear", torch.ops.fp4bench.linear.default)
    x = torch.randn(3, WIDTH, device=device).bfloat16()
    for block in blocks:
        output = torch.compile(block, backend=backend, fullgraph=True)(x)
        assert device == "cpu" or torch.equal(output, block(x))
    assert ["linear" in str(node.target) for graph in graphs for node in graph.graph.nodes].count(True) == 3
