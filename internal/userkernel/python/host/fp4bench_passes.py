"""Calls a user's run on the harness's buffers."""

import gc
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import torch
from fp4bench_devices import Device, Refusal
from fp4bench_tensors import Layout, bytes_of, is_plain
from torch.multiprocessing.reductions import StorageWeakRef


@dataclass
class Passes:
    """One configuration on one case."""

    device: Device
    run: Callable[..., Any]
    layouts: dict[str, Layout]
    # The tensors that run takes, and its other arguments.
    taken: list[str]
    values: dict[str, Any]
    outputs: list[str]
    # Outputs that each call allocates anew are copied after the timing. Any other is copied within it.
    can_wait: set[str] = field(default_factory=set)
    # A cache: wrapping an address in a tensor takes longer than many kernels, and addresses recur.
    wrapped: dict[tuple[str, int], torch.Tensor] = field(default_factory=dict)
    # Keeps the returned outputs allocated until Go has copied and checked them.
    held: list[torch.Tensor] = field(default_factory=list)

    def tensor(self, name: str, addresses: Mapping[str, int]) -> torch.Tensor:
        key, layout = (name, addresses[name]), self.layouts[name]
        if key not in self.wrapped:
            self.wrapped[key] = layout.view(self.device.bytes_at(addresses[name], layout.nbytes))
        return self.wrapped[key]

    def call(self, addresses: Mapping[str, int]) -> dict[str, torch.Tensor]:
        """Runs a pass, and returns the outputs that are not already in the harness's buffers."""
        self.device.select_stream()
        tensors = {name: self.tensor(name, addresses) for name in self.taken}
        returned = self.by_name(self.run(**tensors, **self.values))
        self.device.select_stream()
        written = {addresses[name] for name in self.taken}
        for name in self.outputs:
            if name in returned:
                self.check(name, returned[name])
            elif addresses[name] not in written:
                raise Refusal(f"run neither takes nor returns {name}")
        return {
            name: tensor
            for name, tensor in returned.items()
            if tensor.data_ptr() != addresses[name] or not tensor.is_contiguous()
        }

    def by_name(self, value: object) -> dict[str, Any]:
        """Names run's results. Ignores a non-tensor, such as the CompiledKernel of a Triton launch."""
        if isinstance(value, torch.Tensor):
            value = [value]
        if isinstance(value, Mapping):
            if set(value) <= set(self.outputs):
                return dict(value)
        elif not isinstance(value, list | tuple):
            return {}
        elif len(value) == len(self.outputs):
            return dict(zip(self.outputs, value, strict=True))
        raise Refusal(
            f"run must return {', '.join(self.outputs)}: in that order, or in a dict by those names"
        )

    def check(self, name: str, tensor: torch.Tensor) -> None:
        if not is_plain(tensor):
            raise Refusal(
                f"run returned a {type(tensor).__name__} for {name}, not a plain tensor with elements"
            )
        want = self.layouts[name]
        # PyTorch has several types for packed FP4 and for scales, and the harness takes them as bytes.
        both_bytes = tensor.dtype.itemsize == want.dtype.itemsize == 1
        same_type = both_bytes or tensor.dtype == want.dtype
        if not same_type or tensor.numel() != want.span or tensor.device != self.device.device:
            raise Refusal(
                f"run returned {tensor.dtype} {list(tensor.shape)} on {tensor.device} for {name}, "
                f"which is {want.dtype} {list(want.shape)} on {self.device.device}"
            )

    def run_pass(self, addresses: Mapping[str, int]) -> dict[str, torch.Tensor]:
        """Returns the bytes of the outputs that Go has yet to copy."""
        waiting = {}
        for name, tensor in self.call(addresses).items():
            raw = bytes_of(tensor.contiguous())
            if name in self.can_wait:
                waiting[name] = raw
            else:
                bytes_of(self.tensor(name, addresses)).copy_(raw)
        return waiting

    def warm_up(self, addresses: Mapping[str, int]) -> list[str]:
        """Returns the names of the outputs whose storage run keeps, which each pass must copy."""
        made = {name: StorageWeakRef(t.untyped_storage()) for name, t in self.call(addresses).items()}
        self.device.wait()
        if not all(storage.expired() for storage in made.values()):
            gc.collect()
        self.can_wait = {name for name, storage in made.items() if storage.expired()}
        return sorted(made.keys() - self.can_wait)
