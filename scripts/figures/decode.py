"""How fast a transformers model decodes with fp4bench.torch, printed as a result file.

    python3 decode.py

The model has Llama 3.1 8B's sizes and random weights. Each step is compiled and replayed as a CUDA graph.
The head stays in bf16 in every variant. Each variant and batch has a process of its own, so that they compile
side by side. They take turns on the GPU, which needs 70 GB free.
"""

from __future__ import annotations

import gc
import json
import multiprocessing
import statistics
import sys
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor, as_completed
from contextlib import ExitStack, contextmanager
from pathlib import Path
from threading import Barrier, Lock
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


VARIANTS: dict[str, Callable[[nn.Module], nn.Module]] = {
    "bf16": lambda model: model,
    "pytorch-int4": with_pytorch_int4,
    "fp4bench": fp4bench.torch.convert,
}


@contextmanager
def alone(gpu: Lock) -> Iterator[None]:
    """Keeps the other processes off the GPU until this one's work has finished."""
    with gpu:
        yield
        torch.cuda.synchronize()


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
        self.graph = torch.cuda.CUDAGraph()

    def capture(self, gpu: Lock) -> None:
        """Compiles beside the other processes, and then runs alone, as the first run autotunes."""
        with ExitStack() as turn:

            def inductor(graph: torch.fx.GraphModule, inputs: list[Tensor]) -> object:
                turn.close()  # in a recompilation, this process has the GPU
                function = torch._dynamo.lookup_backend("inductor")(graph, inputs)
                turn.enter_context(alone(gpu))
                return function

            compiled = torch.compile(self.next_tokens, backend=inductor, fullgraph=True, dynamic=False)
            for _ in range(WARM_UP_STEPS):
                self.tokens.copy_(compiled(self.tokens))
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
def measure(
    config: transformers.PretrainedConfig, device: str, variant: str, batch: int, gpu: Lock, everyone: Barrier
) -> list[dict[str, Any]]:
    # Every model starts in bf16, so memory is least if those that stay so are built last.
    if variant == "bf16":
        everyone.wait()
    with alone(gpu):
        torch.manual_seed(0)
        with torch.device(device):
            model = transformers.AutoModelForCausalLM.from_config(config, dtype=torch.bfloat16).eval()
        step = Step(VARIANTS[variant](model), batch)
        gc.collect()
        torch.cuda.empty_cache()
    if variant != "bf16":
        everyone.wait()
    step.capture(gpu)
    # All are compiled before any is timed, so that they meet the GPU and the host in the same state.
    everyone.wait()
    with alone(gpu):
        rows = [row(variant, batch, median_ns(step.graph.replay, STEPS, waits=True))]
        if variant == "fp4bench":
            rows.append(row("eager", batch, eager_ns(model.model.layers[0].self_attn.o_proj, batch)))
    everyone.wait()
    return rows


def main(config: transformers.PretrainedConfig, device: str) -> None:
    cases = [(variant, batch) for batch in BATCHES for variant in VARIANTS]
    context = multiprocessing.get_context("spawn")
    with context.Manager() as manager, ProcessPoolExecutor(len(cases), context) as pool:
        gpu, everyone = manager.Lock(), manager.Barrier(len(cases))
        running = [pool.submit(measure, config, device, name, batch, gpu, everyone) for name, batch in cases]
        try:
            for finished in as_completed(running):
                finished.result()
        finally:
            everyone.abort()  # after a failure, the others would wait for ever
    rows = [each for finished in running for each in finished.result()]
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
