"""How fast a transformers model decodes with fp4bench.torch, printed as a result file.

    python3 decode.py

The model has Llama 3.1 8B's sizes and random weights. Each step is compiled and replayed as a CUDA graph.
To keep compiling short, one region of a few layers is compiled, and serves all the others.
"""

import copy
import json
import multiprocessing
import statistics
import sys
import time
from collections.abc import Callable, Sequence
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

import torch
import transformers
from torch import Tensor, nn
from transformers.masking_utils import create_causal_mask

import fp4bench.torch

CONFIG = Path(__file__).resolve().parents[2] / "internal/model/testdata/llama.json"
VOCABULARY = 128_256
BATCHES = (1, 16)
PROMPT, WARM_UP_STEPS, ROUNDS, STEPS = 64, 5, 5, 20
REGION_LAYERS, NEW_TOKENS = 4, 200
GROUP, INNER_K_TILES = 128, 8


class PyTorchInt4(nn.Module):
    """A layer on PyTorch's own int4 kernel."""

    def __init__(self, weight: Tensor) -> None:
        super().__init__()
        groups = weight.float().unflatten(1, (-1, GROUP))
        low, high = groups.aminmax(dim=2, keepdim=True)
        scales = (high - low) / 15
        codes = ((groups - low) / scales).round().flatten(1).to(torch.uint8)
        packed = torch._convert_weight_to_int4pack(codes[:, 0::2] << 4 | codes[:, 1::2], INNER_K_TILES)
        self.register_buffer("packed", packed)
        self.register_buffer(
            "scales", torch.cat([scales, low + 8 * scales], 2).transpose(0, 1).bfloat16().contiguous()
        )

    def forward(self, x: Tensor) -> Tensor:
        return torch._weight_int4pack_mm(x.flatten(0, -2), self.packed, GROUP, self.scales).unflatten(
            0, x.shape[:-1]
        )


def with_pytorch_int4(model: nn.Module) -> nn.Module:
    for parent in list(model.model.layers.modules()):
        for name, child in parent.named_children():
            if isinstance(child, nn.Linear):
                setattr(parent, name, PyTorchInt4(child.weight))
    return model


def median_ns(work: Callable[[], object], calls: int, waits: bool) -> float:
    """The time of one call. Without waiting, that is the host's part of it."""
    times = []
    for _ in range(ROUNDS):
        torch.cuda.synchronize()
        start = time.perf_counter_ns()
        for _ in range(calls):
            work()
        if waits:
            torch.cuda.synchronize()
        times.append((time.perf_counter_ns() - start) / calls)
    return statistics.median(times)


def graph_of(work: Callable[[], object]) -> Callable[[], None]:
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        work()
    replay: Callable[[], None] = graph.replay
    return replay


def embed(model: nn.Module, cache: transformers.Cache, tokens: Tensor) -> tuple[Tensor, dict[str, Any]]:
    """The decoder layers' input, and their other arguments."""
    x = model.embed_tokens(tokens)
    positions = torch.arange(tokens.shape[1], device=x.device)[None] + cache.get_seq_length()
    mask = create_causal_mask(model.config, x, None, past_key_values=cache, position_ids=positions)
    return x, {"attention_mask": mask, "position_embeddings": model.rotary_emb(x, positions)}


def run_region(layers: list[nn.Module], cache: transformers.Cache, x: Tensor, **others: object) -> Tensor:
    for layer in layers:
        x = layer(x, past_key_values=cache, use_cache=True, **others)
    return x


def choose(norm: nn.Module, head: nn.Module, x: Tensor) -> Tensor:
    return head(norm(x[:, -1:])).argmax(dim=2)


class Step:
    """One step of decoding, which feeds the next. Each region of layers has a cache of its own."""

    STAGES = (embed, run_region, choose)
    COMPILED = tuple(torch.compile(stage, fullgraph=True, dynamic=False) for stage in STAGES)

    def __init__(self, model: nn.Module, batch: int) -> None:
        self.model, layers = model, list(model.model.layers)
        config = copy.deepcopy(model.config)
        config.num_hidden_layers = REGION_LAYERS
        for index, layer in enumerate(layers):
            layer.self_attn.layer_idx = index % REGION_LAYERS
        length = PROMPT + WARM_UP_STEPS + ROUNDS * STEPS
        self.regions = [
            (layers[first : first + REGION_LAYERS], transformers.StaticCache(config, max_cache_len=length))
            for first in range(0, len(layers), REGION_LAYERS)
        ]
        prompt = torch.randint(config.vocab_size, (batch, PROMPT), device=model.device)
        self.tokens = self.next_tokens(prompt, *self.STAGES)
        for _ in range(WARM_UP_STEPS):
            self.advance()
        self.replay = graph_of(self.advance)

    def advance(self) -> None:
        self.tokens.copy_(self.next_tokens(self.tokens, *self.COMPILED))

    def next_tokens(self, tokens: Tensor, *stages: Callable[..., Any]) -> Tensor:
        first, each, last = stages
        x, others = first(self.model.model, self.regions[0][1], tokens)
        for layers, cache in self.regions:
            x = each(layers, cache, x, **others)
        return last(self.model.model.norm, self.model.lm_head, x)


def chain_ns(config: transformers.PretrainedConfig, device: str) -> float:
    """One decoder layer's four joined projections at one row, with no other kernel between them."""
    hidden, inter = config.hidden_size, config.intermediate_size
    qkv = hidden + 2 * config.num_key_value_heads * config.head_dim
    four = [
        fp4bench.torch.Linear.quantize(nn.Linear(k, n, False, device, torch.bfloat16))
        for k, n in ((hidden, qkv), (hidden, hidden), (hidden, 2 * inter), (inter, hidden))
    ]
    layers = [copy.deepcopy(layer) for layer in four * config.num_hidden_layers]
    first = torch.randn(1, hidden, dtype=torch.bfloat16, device=device)

    def run() -> None:
        x = first
        for layer in layers:
            x = layer(x[:, : layer.in_features])

    return median_ns(graph_of(run), STEPS, waits=True) * len(four) / len(layers)


def host_ns(layer: fp4bench.torch.Linear, batches: Sequence[int]) -> float:
    """The host's time for an eager call, at each of the batches in turn."""
    x = torch.randn(max(batches), layer.in_features, dtype=torch.bfloat16, device=layer.device)
    layer(x)
    inputs = iter([x[:batch] for batch in batches])
    return median_ns(lambda: layer(next(inputs)), len(batches) // ROUNDS, waits=False)


def new_model(config: transformers.PretrainedConfig, device: str) -> nn.Module:
    with torch.device(device):
        return transformers.AutoModelForCausalLM.from_config(config, dtype=torch.bfloat16).eval()


def twin_of(model: nn.Module) -> nn.Module:
    """A copy that shares the model's tensors."""
    return copy.deepcopy(model, {id(each): each for each in (*model.parameters(), *model.buffers())})


def time_generate(config: transformers.PretrainedConfig, device: str, parent: Connection) -> None:
    """generate() compiles the whole model, which is slow, so it does that beside the parent's compiling."""
    parent.recv()
    model = fp4bench.torch.convert(new_model(config, device))
    torch.cuda.empty_cache()
    prompt = torch.randint(config.vocab_size, (1, PROMPT), device=device)

    def generate() -> None:
        model.generate(
            prompt, min_new_tokens=NEW_TOKENS, max_new_tokens=NEW_TOKENS, cache_implementation="static"
        )

    generate()
    torch.cuda.synchronize()
    parent.send("compiled")
    parent.recv()
    parent.send(median_ns(generate, 1, waits=True) / NEW_TOKENS)


def row(variant: str, batch: int, ns: float) -> dict[str, Any]:
    print(f"{variant}, batch {batch}: {ns / 1e3:.2f} µs", file=sys.stderr)
    return {
        "workload": "decode",
        "variant": variant,
        "params": {"batch": str(batch)},
        "status": "ok",
        "median_ns": ns,
    }


@torch.no_grad()
def main(config: transformers.PretrainedConfig, device: str) -> None:
    torch._dynamo.config.recompile_limit = 16
    generating, theirs = multiprocessing.Pipe()
    spawn = multiprocessing.get_context("spawn")
    spawn.Process(target=time_generate, args=(config, device, theirs)).start()
    theirs.close()

    with generating:  # closing it ends the child
        plain = new_model(config, device)
        ours = twin_of(plain)
        torch.cuda.synchronize()
        start = time.perf_counter_ns()
        fp4bench.torch.convert(ours)
        torch.cuda.synchronize()
        rows = [row("convert", 1, time.perf_counter_ns() - start), row("chain", 1, chain_ns(config, device))]
        generating.send("compile")

        models = {
            "fp4bench": ours,
            "int4-head": fp4bench.torch.convert(twin_of(ours), include="lm_head"),
            "bf16": plain,
            "pytorch-int4": with_pytorch_int4(twin_of(plain)),
        }
        # All are compiled before any is timed, so that they meet the GPU in the same state.
        steps = {(name, batch): Step(model, batch) for batch in BATCHES for name, model in models.items()}
        generating.recv()
        rows += [row(*case, median_ns(step.replay, STEPS, waits=True)) for case, step in steps.items()]
        layer = ours.model.layers[0].self_attn.o_proj
        rows += [row("eager", batch, host_ns(layer, [batch] * 2500)) for batch in BATCHES]
        rows.append(row("new-rows", 1, host_ns(layer, range(101, 1101, 10))))
        generating.send("time")
        rows.append(row("generate", 1, generating.recv()))
    result = {
        "schema": 1,
        "complete": True,
        "tool": {"version": f"PyTorch {torch.__version__}"},
        "settings": {"timing": "end-to-end", "cache": "cold"},
        "device": {"kind": "cuda", "name": torch.cuda.get_device_name()},
        "results": rows,
    }
    json.dump(result, sys.stdout)


if __name__ == "__main__":
    main(transformers.AutoConfig.from_pretrained(CONFIG, vocab_size=VOCABULARY), "cuda")
