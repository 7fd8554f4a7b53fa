"""The methods that Go calls for custom workloads."""

import gc
import math
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import torch
from fp4bench_case import Case
from fp4bench_definition import Definition, Sizes, Tensors
from fp4bench_devices import Device, Refusal
from fp4bench_errors import SLAB_VALUES
from fp4bench_script import refuse_imports_from_the_working_tree
from fp4bench_tensors import Layout, bytes_of

Addresses = dict[str, int]
Json = dict[str, Any]


class Workloads:
    def __init__(self, device: Device) -> None:
        self.device = device
        self.definitions: dict[str, Definition] = {}
        # The same files on the meta device, which gives shapes with no memory.
        self.outlines: dict[str, Definition] = {}
        self.case: Case
        # The definitions' global tensors, which are no kernel's memory.
        self.kept_bytes = 0

    def define(self, path: str, source: str, outline: bool) -> Json:
        if path not in self.definitions:
            self.device.select_stream()
            before = self.device.kept_bytes()
            self.definitions[path] = Definition(Path(path), source, self.device.device)
            self.kept_bytes += self.device.kept_bytes() - before
            if outline:
                with suppress(Refusal):
                    self.outlines[path] = Definition(Path(path), source, torch.device("meta"))
        return {"sizes": [{"name": name, "default": n} for name, n in self.definitions[path].sizes.items()]}

    def imports(self, path: str) -> list[str]:
        return self.definitions[path].imports()

    def shapes(self, path: str, sizes: Sizes) -> Json:
        if path in self.outlines:
            with suppress(Refusal):  # it may branch on a value, or use an operator with no meta kernel
                return Case(self.outlines[path], sizes, 0).specs
        return Case(self.definitions[path], sizes, 0).specs

    def open(self, path: str, sizes: Sizes, seed: int) -> Json:
        """Starts the case that the other methods work on."""
        self.device.select_stream()
        self.case = Case(self.definitions[path], sizes, seed)
        self.case.vet()
        refuse_imports_from_the_working_tree()
        gc.collect()
        self.device.wait()
        self.device.free_cached_memory()
        return self.case.specs

    def views(self, function: str, addresses: Addresses, *passes: int) -> Tensors:
        """The harness's buffers for a function's tensors, with the passes as a first axis if given."""
        self.device.select_stream()
        views = {}
        for spec in self.case.specs[function]:
            layout = Layout.row_major(spec["DType"], [*passes, *spec["Shape"]])
            views[spec["Name"]] = layout.view(self.device.bytes_at(addresses[spec["Name"]], layout.nbytes))
        return views

    def fill(self, addresses: Addresses) -> None:
        buffers = self.views("weights", addresses)
        for name, tensor in self.case.steady("weights", self.case.weights()).items():
            bytes_of(buffers[name]).copy_(bytes_of(tensor))

    def draw(self, addresses: Addresses, seeds: list[int]) -> None:
        weights, buffers = self.views("weights", addresses), self.views("activations", addresses, len(seeds))
        for i, seed in enumerate(seeds):
            for name, tensor in self.case.activations(weights, seed).items():
                bytes_of(buffers[name][i]).copy_(bytes_of(tensor))

    def compare(self, addresses: Addresses, passes: int, tolerance: float) -> list[Json]:
        """Measures groups of passes, which pools the errors of small ones and bounds the memory of large ones."""
        weights = self.views("weights", addresses)
        tensors = [self.views(each, addresses, passes) for each in ("activations", "reference")]
        values = max(tensor.numel() for each in tensors for tensor in each.values())
        step = math.ceil(passes / math.ceil(values / SLAB_VALUES))
        found = []
        for first in range(0, passes, step):
            activations, got = (
                {name: t[first : first + step] for name, t in each.items()} for each in tensors
            )
            found += [
                {"firstPass": first, **m} for m in self.case.compare(weights, activations, got, tolerance)
            ]
        return found

    def variant(self, path: str, compiled: bool) -> Callable[..., Any]:
        """The reference, as a kernel's run."""
        reference = self.definitions[path].functions["reference"]
        if compiled:
            reference = torch.compile(reference, dynamic=False)

        def run(**offered: object) -> object:
            with self.device.device:
                return reference(
                    **{name: value for name, value in offered.items() if name in self.case.names}
                )

        return run
