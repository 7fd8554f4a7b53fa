"""The operators in torch.ops.fp4bench.

Each operator has a fake implementation for torch.compile, which checks the inputs and allocates the outputs,
and a real one, which also launches the kernels.
"""

import functools
import json
from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor

from fp4bench.torch._helper import ask
from fp4bench.torch._launches import (
    MOST_ROWS,
    VECTOR_BYTES,
    allocator,
    experts_passes,
    linear_passes,
    most_tokens,
    tuned_pass,
)

DTYPES = {"bf16": torch.bfloat16, "f16": torch.float16, "f32": torch.float32}

LIBRARY = torch.library.Library("fp4bench", "DEF")


def register(schema: str, outputs: Callable[..., object], run: Callable[..., object]) -> None:
    """Registers an operator directly, as torch.library.custom_op would add about 4 µs to each call."""
    name = LIBRARY.define(schema)
    LIBRARY.impl(name, run, "CompositeExplicitAutograd")
    torch.library.register_fake(f"fp4bench::{name}", outputs, lib=LIBRARY)


def dtype_flag(dtype: torch.dtype) -> str:
    for flag, known in DTYPES.items():
        if dtype == known:
            return flag
    raise TypeError(f"fp4bench takes bfloat16, float16 or float32, and not {dtype}")


def refuse_gradients(x: Tensor) -> None:
    if x.requires_grad and torch.is_grad_enabled():
        raise RuntimeError("fp4bench's operators have no gradients: use torch.no_grad(), or detach the input")


def dense(x: Tensor) -> Tensor:
    """Makes x contiguous and 16-byte aligned, for the kernels' vectorised loads."""
    x = x.contiguous()
    return x if x.data_ptr() % VECTOR_BYTES == 0 else x.clone()


class Shape(NamedTuple):
    """What a layer's flags say of its tensors."""

    inputs: int
    outputs: int
    dtype: torch.dtype
    weights: dict[str, int]  # the bytes of each, in the order that the operator takes them
    layout_version: int
    params: dict[str, str]  # the case's parameters, as the benchmark reports them
    dtype_dependent: dict[str, dict[str, int]]  # where packed weights differ between f16 and bf16
    tile_rows: list[dict[str, int]]  # where a linear layer's codes lie, and its scales

    def output_sizes(self, sizes: torch.Size, dtype: torch.dtype) -> tuple[int, ...]:
        if dtype != self.dtype:
            raise TypeError(f"the layer takes {self.dtype}, and the input is {dtype}")
        if not sizes or sizes[-1] != self.inputs:
            raise ValueError(
                f"the layer takes rows of {self.inputs}, and the input's shape is {tuple(sizes)}"
            )
        return (*sizes[:-1], self.outputs)

    def check_weights(self, weights: list[Tensor], device: torch.device) -> None:
        for tensor, (name, size) in zip(weights, self.weights.items(), strict=True):
            if tensor.device != device:
                raise ValueError(f"the layer is on {tensor.device}, and the input is on {device}")
            if tensor.dtype != torch.uint8 or tensor.shape != (size,):
                raise ValueError(f"the layer's {name} must be {size} bytes")

    def output_for(self, x: Tensor, weights: list[Tensor]) -> Tensor:
        sizes = self.output_sizes(x.shape, x.dtype)
        self.check_weights(weights, x.device)
        return x.new_empty(sizes)

    def addresses(self, weights: list[Tensor]) -> dict[str, int]:
        addresses = {}
        for name, tensor in zip(self.weights, weights, strict=True):
            addresses[name] = tensor.data_ptr()
            # A view into a flat parameter buffer may be misaligned. Copying per call would be silently slow.
            if addresses[name] % VECTOR_BYTES != 0 or not tensor.is_contiguous():
                raise ValueError(
                    f"the layer's {name} must be contiguous, from a multiple of {VECTOR_BYTES} bytes"
                )
        return addresses


@functools.cache
def shape_of(workload: str, flags: str) -> Shape:
    named = json.loads(flags)
    packing = ask("pack", workload=workload, flags=named)
    inputs, outputs = (named["k"], named["n"]) if workload == "gemv" else (named["hidden"], named["hidden"])
    described = (packing[field] for field in Shape._fields[3:])
    return Shape(int(inputs), int(outputs), DTYPES[named["dtype"]], *described)


def linear_sizes(
    x: Tensor, weights: list[Tensor], flags: str, bias: Tensor | None, gated: bool
) -> tuple[int, ...]:
    shape = shape_of("gemv", flags)
    *rows, outputs = shape.output_sizes(x.shape, x.dtype)
    shape.check_weights(weights, x.device)
    if bias is not None and (bias.shape, bias.dtype, bias.device) != ((outputs,), x.dtype, x.device):
        raise ValueError(f"the layer's bias must be {outputs} values of {x.dtype}, on {x.device}")
    return (*rows, outputs // 2 if gated else outputs)


def linear_output(
    x: Tensor, weights: list[Tensor], flags: str, bias: Tensor | None = None, gated: bool = False
) -> Tensor:
    return x.new_empty(linear_sizes(x, weights, flags, bias, gated))


class LinearCall:
    """A validated call, reused for later calls with the same input shape and weight addresses."""

    def __init__(
        self, x: Tensor, weights: list[Tensor], flags: str, bias: Tensor | None, gated: bool
    ) -> None:
        shape, sizes = shape_of("gemv", flags), linear_sizes(x, weights, flags, bias, gated)
        self._new_output = allocator(sizes, x.dtype, x.device)
        self._addresses = shape.addresses(weights)
        rows, size = x.numel() // shape.inputs, shape.dtype.itemsize
        # Each pass comes with its count of rows, and their byte offsets in the input and in the output.
        self._passes = []
        for first in range(0, rows, MOST_ROWS):
            own = min(rows - first, MOST_ROWS)
            work = linear_passes(x.device, flags, bias is not None, gated)(own)
            self._passes.append((work, own, first * shape.inputs * size, first * sizes[-1] * size))

    def run(self, x: Tensor, bias: Tensor | None) -> Tensor:
        output, addresses = self._new_output(), self._addresses.copy()
        if bias is not None:
            bias = bias.contiguous()
            addresses["bias"] = bias.data_ptr()
        for work, rows, input_at, output_at in self._passes:
            addresses["a"], addresses["output"] = x.data_ptr() + input_at, output.data_ptr() + output_at
            work.run(addresses, rows)
        return output


# Validation would take a quarter of an eager call's time, so it is cached, keyed by all that it depends on.
LINEAR_CALLS: dict[tuple[object, ...], LinearCall] = {}
MOST_LINEAR_CALLS = 2**15


def run_linear(
    x: Tensor, weights: list[Tensor], flags: str, bias: Tensor | None = None, gated: bool = False
) -> Tensor:
    key: tuple[object, ...] = (flags, gated, x.shape, x.dtype, x.get_device())
    for tensor in weights:
        key += (tensor.data_ptr(), tensor.nbytes, tensor.dtype, tensor.stride())
    if bias is not None:
        key += (bias.shape, bias.dtype, bias.get_device())
    call = LINEAR_CALLS.get(key)
    if call is None:
        if len(LINEAR_CALLS) >= MOST_LINEAR_CALLS:
            LINEAR_CALLS.clear()
        call = LINEAR_CALLS[key] = LinearCall(x, weights, flags, bias, gated)
    return call.run(dense(x), bias)


register(
    "linear(Tensor x, Tensor[] weights, str flags, Tensor? bias=None, bool gated=False) -> Tensor",
    linear_output,
    run_linear,
)


def linear(
    x: Tensor, weights: list[Tensor], flags: str, bias: Tensor | None = None, gated: bool = False
) -> Tensor:
    """Bypasses the dispatcher, which takes about 4 µs, unless tracing or a tensor subclass needs it.

    With `gated`, the weights' tiles are in turn gate's and up's, and the output is silu(gate) * up.
    """
    refuse_gradients(x)
    traced = (
        torch.compiler.is_compiling() or torch.jit.is_tracing() or torch._C._len_torch_dispatch_stack() > 0
    )
    if traced or type(x) is not Tensor or x.is_meta:
        return torch.ops.fp4bench.linear.default(x, weights, flags, bias, gated)
    return run_linear(x, weights, flags, bias, gated)


def experts_output(x: Tensor, ids: Tensor, shares: Tensor, weights: list[Tensor], flags: str) -> Tensor:
    output = shape_of("moe", flags).output_for(x, weights)
    if ids.dtype not in (torch.int32, torch.int64) or not shares.is_floating_point():
        raise TypeError(
            f"routing takes integer ids and float weights, and not {ids.dtype} and {shares.dtype}"
        )
    if (
        ids.shape != shares.shape
        or ids.dim() != x.dim()
        or ids.shape[:-1] != x.shape[:-1]
        or ids.shape[-1] == 0
    ):
        shapes = ", ".join(str(tuple(tensor.shape)) for tensor in (x, ids, shares))
        raise ValueError(f"the tokens must be [..., hidden] and their routing [..., top-k], and not {shapes}")
    if ids.device != x.device or shares.device != x.device:
        raise ValueError(f"the routing must be on {x.device}, as the input is")
    return output


def run_experts(x: Tensor, ids: Tensor, shares: Tensor, weights: list[Tensor], flags: str) -> Tensor:
    output, top_k = experts_output(x, ids, shares, weights, flags), ids.shape[-1]
    addresses = shape_of("moe", flags).addresses(weights)
    if ids.dtype == torch.int64:
        ids = ids.clamp(-1, torch.iinfo(torch.int32).max)  # or the cast would wrap an id into range
    by_token = {
        "x": dense(x),
        "expert_ids": dense(ids.int()),
        "expert_weights": dense(shares.float()),
        "output": output,
    }
    tokens, most = ids.numel() // top_k, most_tokens(top_k)
    for first in range(0, tokens, most):
        for name, tensor in by_token.items():
            addresses[name] = tensor.data_ptr() + first * tensor.shape[-1] * tensor.itemsize
        own = min(tokens - first, most)
        experts_passes(x.device, flags, top_k)(own).run(addresses, own)
    return output


register(
    "experts(Tensor x, Tensor expert_ids, Tensor expert_weights, Tensor[] weights, str flags) -> Tensor",
    experts_output,
    run_experts,
)


@functools.cache
def flags_of(dtype: torch.dtype, **others: str) -> str:
    return json.dumps({"dtype": dtype_flag(dtype), **others})


def cast_output(x: Tensor) -> Tensor:
    dtype_flag(x.dtype)
    return x.new_empty(x.shape)


def run_cast(x: Tensor) -> Tensor:
    output, x = cast_output(x), dense(x)
    if x.numel() > 0:
        work = tuned_pass(x.device, "cast", flags_of(x.dtype), size=x.numel())
        work.run({"input": x.data_ptr(), "output": output.data_ptr()})
    return output


register("cast(Tensor x) -> Tensor", cast_output, run_cast)


def cast(x: Tensor) -> Tensor:
    """Rounds each element to the nearest FP4 (E2M1) value, and keeps the dtype."""
    refuse_gradients(x)
    return torch.ops.fp4bench.cast.default(x)
