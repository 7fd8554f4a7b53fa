"""How fast a transformers model decodes with fp4bench.torch, printed as a result file.

    python3 decode.py

The model has Llama 3.1 8B's sizes and random weights. Each step is compiled and replayed as a CUDA graph.
The head stays in bf16 in every variant.
"""

import copy
import json
import statistics
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
import transformers
from torch import Tensor, nn

import fp4bench.torch

CONFIG = Path(__file__).resolve().parents[2] / "internal/model/testdata/llama.json"
VOCABULARY = 128_256
BATCHES = (1, 16)
PROMPT, WARM_UP_STEPS, ROUNDS, STEPS = 64, 5, 5, 20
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


class Step:
    """One step of decoding, which feeds the next."""

    def __init__(self, model: nn.Module, batch: int) -> None:
        self.model = model
        self.cache = transformers.StaticCache(
            model.config, max_cache_len=PROMPT + WARM_UP_STEPS + ROUNDS * STEPS
        )
        self.tokens = self.next_tokens(
            torch.randint(model.config.vocab_size, (batch, PROMPT), device=model.device)
        )
        compiled = torch.compile(self.next_tokens, fullgraph=True, dynamic=False)
        for _ in range(WARM_UP_STEPS):
            self.tokens.copy_(compiled(self.tokens))
        self.graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(self.graph):
            self.tokens.copy_(compiled(self.tokens))

    def next_tokens(self, tokens: Tensor) -> Tensor:
        return self.model(tokens, past_key_values=self.cache, use_cache=True).logits[:, -1:].argmax(dim=2)


def eager_ns(layer: fp4bench.torch.Linear, batch: int) -> float:
    x = torch.randn(batch, layer.in_features, dtype=torch.bfloat16, device=layer.packed.device)
    layer(x)
    return median_ns(lambda: layer(x), 500, waits=False)


def row(variant: str, batch: int, ns: float) -> dict[str, Any]:
    return {
        "workload": "decode",
        "variant": variant,
        "params": {"batch": str(batch)},
        "status": "ok",
        "median_ns": ns,
    }


@torch.no_grad()
def main(config: transformers.PretrainedConfig, device: str) -> None:
    with torch.device(device):
        plain = transformers.AutoModelForCausalLM.from_config(config, dtype=torch.bfloat16).eval()
    models = {
        "bf16": plain,
        "pytorch-int4": with_pytorch_int4(copy.deepcopy(plain)),
        "fp4bench": fp4bench.torch.convert(copy.deepcopy(plain)),
    }
    # All are compiled before any is timed, so that they meet the GPU in the same state.
    steps = {(name, batch): Step(model, batch) for batch in BATCHES for name, model in models.items()}
    rows = [row(*case, median_ns(step.graph.replay, STEPS, waits=True)) for case, step in steps.items()]
    layer = models["fp4bench"].model.layers[0].self_attn.o_proj
    rows += [row("eager", batch, eager_ns(layer, batch)) for batch in BATCHES]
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
