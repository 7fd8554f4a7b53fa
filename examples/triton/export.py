"""Saves a compiled Triton kernel as a cubin with its directives, for `fp4bench --kernel`."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path

from triton.compiler import CompiledKernel

Directive = str | int | Sequence[str | int]


def export(kernel: CompiledKernel, cubin: Path, args: list[str], directives: Mapping[str, Directive]) -> None:
    """Writes the cubin, and its directives beside it.

    kernel is what a launch returns. args names its parameters in fp4bench's terms, without the
    constexpr ones and without any integer that was 1 in that launch: Triton compiles those in.
    A directive of several values, such as a 2-D grid, may be a tuple.
    """
    metadata = kernel.metadata
    # Triton 3.2 has neither of the last two.
    unsupported = getattr(metadata, "global_scratch_size", 0) or getattr(
        metadata, "launch_cooperative_grid", False
    )
    if metadata.num_ctas != 1 or unsupported:
        raise ValueError(
            "a kernel with clusters, scratch memory or a cooperative grid must be raced as a .py"
        )
    visible = count_visible_parameters(kernel)
    if len(args) != visible:
        raise ValueError(
            f"{metadata.name} takes {visible} arguments, and args has {len(args)}: "
            "leave out the constexpr ones, and any integer that was 1 in the launch"
        )
    # Triton adds pointers for scratch memory, and their number depends on its version.
    parameters = len(set(re.findall(rf"\b{metadata.name}_param_\d+", kernel.asm["ptx"])))
    launch = {
        "entry": metadata.name,
        "args": args + ["0"] * (parameters - visible),
        "block": 32 * metadata.num_warps,
        "shared": metadata.shared,
    }
    lines = [f"fp4bench {key}: {spell(value)}\n" for key, value in {**directives, **launch}.items()]
    cubin.write_bytes(kernel.asm["cubin"])
    Path(f"{cubin}.fp4bench").write_text("".join(lines))


def count_visible_parameters(kernel: CompiledKernel) -> int:
    """Counts the parameters in the TTIR, which has neither constexprs nor scratch pointers."""
    header = next(line for line in kernel.asm["ttir"].splitlines() if "tt.func public" in line)
    return len(re.findall(r"%[\w.$-]+:", header))


def spell(value: Directive) -> str:
    return str(value) if isinstance(value, str | int) else ", ".join(map(str, value))
