"""Recomputes two CPU dumps in PyTorch to confirm the Go references, and prints a result file.

python3 pytorch.py FP4BENCH
"""

import json
import subprocess
import sys
import tempfile
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import torch

Row = dict[str, Any]
Tensors = dict[str, torch.Tensor]

GROUP = 128
DTYPES = {
    "F16": torch.float16,
    "BF16": torch.bfloat16,
    "F32": torch.float32,
    "I32": torch.int32,
    "F8_E4M3": torch.float8_e4m3fn,
}


def row(workload: str, variant: str, params: Mapping[str, object], **figures: object) -> Row:
    texts = {name: str(value) for name, value in params.items()}
    return {"workload": workload, "variant": variant, "params": texts, "status": "ok", **figures}


def dump(tool: str, workload: str, flags: str) -> Tensors:
    with tempfile.TemporaryDirectory() as folder:
        command = [tool, workload, *flags.split(), "--variant", "tuned", "--profile", "--dump", folder]
        command += ["--device", "cpu"]
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
        content = Path(folder, "tuned.safetensors").read_bytes()
    start = 8 + int.from_bytes(content[:8], "little")
    tensors = {}
    for name, entry in json.loads(content[8:start]).items():
        first, end = entry["data_offsets"]
        flat = torch.frombuffer(bytearray(content[start + first : start + end]), dtype=DTYPES[entry["dtype"]])
        tensors[name] = flat.reshape(entry["shape"])
    return tensors


def exact_gemv(t: Tensors) -> torch.Tensor:
    def nibbles(words: torch.Tensor) -> torch.Tensor:
        return torch.stack([words >> shift & 15 for shift in range(0, 32, 4)], dim=1).flatten(0, 1)

    def by_row(groups: torch.Tensor) -> torch.Tensor:
        return groups.double().repeat_interleave(GROUP, dim=0)

    return t["a"].double() @ ((nibbles(t["qweight"]) - by_row(nibbles(t["qzeros"]))) * by_row(t["scales"]))


def exact_ffn(t: Tensors) -> torch.Tensor:
    def scaled(name: str, rows_to_a_scale: int) -> torch.Tensor:
        block = torch.ones(rows_to_a_scale, GROUP, dtype=torch.float64)
        return t[name].double() * torch.kron(t[name + "_scales"].double(), block)

    gate, up = (scaled("a", 1) @ scaled("w", GROUP).T).bfloat16().double().chunk(2, dim=1)
    return torch.nn.functional.silu(gate) * up


def recompute(tool: str, workload: str, flags: str, exact: Callable[[Tensors], torch.Tensor]) -> Row:
    tensors = dump(tool, workload, flags)
    ours, theirs = tensors["output"].double(), exact(tensors).to(tensors["output"].dtype).double()
    errors = {
        "equal": (ours == theirs).double().mean().item(),
        "relative": (torch.dist(ours, theirs) / theirs.norm()).item(),
    }
    return row(workload, "recomputed", {"flags": flags}, errors=errors)


def main(tool: str) -> None:
    rows = [recompute(tool, "gemv", "--shape 4096x4096 --batch 5", exact_gemv)]
    rows.append(recompute(tool, "ffn", "--m 8 --hidden 5120 --inter 1024", exact_ffn))
    result = {
        "schema": 1,
        "complete": True,
        "tool": {"version": f"PyTorch {torch.__version__}"},
        "settings": {"timing": "kernel", "cache": "cold"},
        "device": {"kind": "cpu", "name": "CPU"},
        "results": rows,
    }
    json.dump(result, sys.stdout)


if __name__ == "__main__":
    main(*sys.argv[1:])
