"""Saves a compiled Triton kernel as a cubin with its statements, for `fp4bench --kernel`."""

import re
from pathlib import Path

from triton.compiler import CompiledKernel


def export(kernel: CompiledKernel, cubin: Path, args: list[str], statements: dict[str, str]) -> None:
    """Writes the cubin, and its statements beside it.

    kernel is what a launch returns. args names its parameters in fp4bench's terms, without the
    constexpr ones and without any integer that was 1 in that launch: Triton compiles those in.
    """
    metadata = kernel.metadata
    if metadata.num_ctas != 1 or metadata.global_scratch_size or metadata.launch_cooperative_grid:
        raise ValueError("a kernel with clusters, scratch memory or a cooperative grid needs a library")
    # Triton adds pointers for scratch memory, and their number depends on its version.
    parameters = len(set(re.findall(rf"\b{metadata.name}_param_\d+", kernel.asm["ptx"])))
    launch = {
        "entry": metadata.name,
        "args": ", ".join(args + ["0"] * (parameters - len(args))),
        "block": 32 * metadata.num_warps,
        "shared": metadata.shared,
    }
    lines = [f"fp4bench {key}: {value}\n" for key, value in (statements | launch).items()]
    cubin.write_bytes(kernel.asm["cubin"])
    Path(f"{cubin}.fp4bench").write_text("".join(lines))
