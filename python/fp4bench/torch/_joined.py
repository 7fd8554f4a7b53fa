"""Layers that take the same input, and so run as one GEMM.

Each keeps its place in the model and its own state dict. Only their packed tiles move, into one buffer.
"""

import contextlib
import json
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import cast

import torch
from torch import Tensor

from fp4bench.torch._launches import linear_passes
from fp4bench.torch._linear import Linear
from fp4bench.torch._operators import shape_of

# Narrower layers would end in a tile of padding, or in a part of a block that shares an FP8 scale.
COLUMN_MULTIPLE, FP8_COLUMN_MULTIPLE = 32, 128
TILE_COLUMNS = 16


@torch.compiler.assume_constant_result
def tile_rows_of(flags: str) -> tuple[tuple[int, ...], ...]:
    spans = shape_of("gemv", flags).tile_rows
    return tuple((span["offset"], span["count"], span["pitch"], span["bytes"]) for span in spans)


def tiles_of(packed: Tensor, flags: str) -> list[Tensor]:
    """Views of the codes and of the scales, each as [rows along K, tiles, bytes]."""
    return [
        packed[offset : offset + count * pitch].view(count, -1, size)
        for offset, count, pitch, size in tile_rows_of(flags)
    ]


def can_join(layers: Sequence[Linear]) -> bool:
    """Whether one layer would compute just what these do. Global scales and act-orders must be equal."""

    def traits(layer: Linear) -> object:
        flags = json.loads(layer.flags) | {"n": None}
        return flags, layer.dtype, layer.device

    first = layers[0]
    multiple = FP8_COLUMN_MULTIPLE if json.loads(first.flags)["weights"] == "fp8" else COLUMN_MULTIPLE
    biases = {(layer.bias.dtype, layer.bias.device) for layer in layers if layer.bias is not None}
    shared = [name for name in first.weight_names if name != "packed"]
    return (
        all(traits(layer) == traits(first) and layer.out_features % multiple == 0 for layer in layers)
        and len(biases) <= 1
        and first.device.type != "meta"
        and all(
            torch.equal(getattr(layer, name), getattr(first, name)) for layer in layers for name in shared
        )
    )


class Group:
    """The layers of one GEMM. While they cannot be joined, as in the middle of a cast, each runs alone."""

    def __init__(self, layers: Mapping[str, Linear], last: str, gated: bool) -> None:
        """With `gated`, the layers are gate and up, and the GEMM gives silu(gate) * up.

        The layers are named as in their parent, which loads `last` after the others.
        """
        self.layers, self.names, self.last, self.gated = list(layers.values()), list(layers), last, gated
        # The joined layer's flags, which are empty while the layers are apart.
        self.flags = ""
        self.bias: Tensor | None = None
        # Outputs are shared only within one call of the layers' parent, so that none can go stale.
        self._is_open = False
        self._waiting: tuple[Tensor, object, dict[int, Tensor]] | None = None
        for index, layer in enumerate(self.layers):
            layer.__class__ = JoinedLinear
            layer.group, layer.index = self, index
        self.join()

    def join(self) -> None:
        if not can_join(self.layers):
            return
        first, widths = self.layers[0], [layer.out_features for layer in self.layers]
        flags = json.dumps(json.loads(first.flags) | {"n": str(sum(widths))}, sort_keys=True)
        joined = first.packed.new_empty(shape_of("gemv", flags).weights["packed"])
        first.register_buffer("joined", joined, persistent=False)
        self.flags = flags
        for index, layer in enumerate(self.layers):
            self.write(index, layer._buffers.pop("packed"))
        if biases := [layer.bias for layer in self.layers if layer.bias is not None]:
            self.bias = biases[0].new_zeros(sum(widths))
            for layer, own in zip(self.layers, self.bias.split(widths), strict=True):
                if layer.bias is not None:  # a view, so that the GEMM sees writes to it
                    layer._buffers["bias"] = own.detach().copy_(layer.bias.detach())
        if joined.is_cuda:
            linear_passes(joined.device, flags, self.bias is not None, self.gated)

    def split(self) -> None:
        for index, layer in enumerate(self.layers):
            layer._buffers["packed"] = self.read(index)
            if layer.bias is not None:
                layer._buffers["bias"] = layer.bias.clone()
        del self.layers[0].joined
        self.flags, self.bias = "", None

    @contextlib.contextmanager
    def apart(self) -> Iterator[None]:
        """For a change that replaces a layer's tensors."""
        if self.flags:
            self.split()
        try:
            yield
        finally:
            if not self.flags:
                self.join()

    def _tiles(self, index: int) -> list[Tensor]:
        first = sum(layer.out_features for layer in self.layers[:index]) // TILE_COLUMNS
        own = slice(first, first + self.layers[index].out_features // TILE_COLUMNS)
        joined = tiles_of(self.layers[0]._buffers["joined"], self.flags)
        return [tiles[:, index::2] if self.gated else tiles[:, own] for tiles in joined]

    def read(self, index: int) -> Tensor:
        """A copy of one layer's packed weights."""
        return torch.cat([tiles.flatten() for tiles in self._tiles(index)])

    def write(self, index: int, packed: Tensor) -> None:
        for into, tiles in zip(self._tiles(index), tiles_of(packed, self.layers[index].flags), strict=True):
            into.copy_(tiles)

    def is_ready(self) -> bool:
        for layer in self.layers:
            layer.take_writes()
        return bool(self.flags)

    def __call__(self, x: Tensor) -> Tensor:
        first = self.layers[0]
        weights = [first._buffers["joined" if name == "packed" else name] for name in first.weight_names]
        return first.project(x, weights, self.flags, self.bias, self.gated)

    def open(self) -> None:
        self._is_open = True

    def close(self) -> None:
        self._is_open, self._waiting = False, None

    def output_of(self, index: int, x: Tensor) -> Tensor | None:
        """The first layer to be called runs the GEMM, and each of the others then finds its output waiting."""
        if not self._is_open or not self.is_ready():
            return None
        stamp = None
        if not torch.compiler.is_compiling():
            stamp = threading.get_ident(), x.is_inference() or x._version
        waiting = self._waiting
        if waiting is None or waiting[0] is not x or waiting[1] != stamp or index not in waiting[2]:
            outputs = self(x).split_with_sizes([layer.out_features for layer in self.layers], -1)
            waiting = x, stamp, dict(enumerate(outputs))
        output = waiting[2].pop(index)
        self._waiting = waiting if waiting[2] else None
        return output.contiguous()  # model code may view() it


class JoinedLinear(Linear):
    """A Linear in a Group."""

    group: Group
    index: int

    def forward(self, x: Tensor) -> Tensor:
        output = self.group.output_of(self.index, x)
        return super().forward(x) if output is None else output

    @property
    def packed(self) -> Tensor:
        return self.group.read(self.index) if self.group.flags else self._buffers["packed"]

    @property
    def device(self) -> torch.device:
        return self.group.layers[0]._buffers["joined"].device if self.group.flags else super().device

    def weight_list(self) -> list[Tensor]:
        self.take_writes()
        return [getattr(self, name) for name in self.weight_names]

    def __setattr__(self, name: str, value: object) -> None:
        if name in ("bias", *self.weight_names) and value is not self._buffers.get(name, self):
            with self.group.apart():
                self._buffers[name] = value
        else:
            super().__setattr__(name, value)

    def _apply(self, fn: Callable[[Tensor], Tensor], recurse: bool = True) -> "JoinedLinear":
        probes = [torch.empty(0, dtype=dtype, device=self.device) for dtype in (torch.uint8, self.dtype)]
        if all(fn(probe) is probe for probe in probes):  # keep the addresses, which a CUDA graph may hold
            return self
        self.take_writes()
        with self.group.apart():
            super()._apply(fn, recurse)
        return self

    def _save_to_state_dict(self, state: dict[str, Tensor], prefix: str, *rest: object) -> None:
        super()._save_to_state_dict(state, prefix, *rest)
        if self.group.flags:
            state[prefix + "packed"] = self.packed
            if self.bias is not None:
                state[prefix + "bias"] = self.bias.clone()  # safetensors refuses shared memory

    def _load_from_state_dict(self, state: dict[str, Tensor], prefix: str, *rest: object) -> None:
        group, metadata = self.group, cast(dict[str, object], rest[0])
        if not group.flags:
            return super()._load_from_state_dict(state, prefix, *rest)
        if metadata.get("assign_to_params_buffers"):
            with group.apart():
                return super()._load_from_state_dict(state, prefix, *rest)
        self._buffers["packed"] = self.packed
        try:
            super()._load_from_state_dict(state, prefix, *rest)
        finally:
            group.write(self.index, self._buffers.pop("packed"))
        # The global scales may differ until the last layer has loaded its own.
        name = group.names[self.index]
        others_follow = name != group.last and f".{prefix}".endswith(f".{name}.")
        if not others_follow and not can_join(group.layers):
            group.split()
