"""A custom workload's file: its sizes, its functions, and what they must return."""

import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
from fp4bench_devices import Refusal
from fp4bench_script import import_source, signature, summarise
from fp4bench_tensors import DTYPE_NAMES, is_plain

Tensors = dict[str, torch.Tensor]
Sizes = dict[str, int]

# Names that a kernel's directives already have.
RESERVED = {"sms", "compute_capability", "data", "workspace", "prepared"}
MOST_SIZE = 2**48


def widened(tensors: Tensors) -> Tensors:
    """One-byte floats are codes, which the reference must decode for itself."""
    return {name: t.double() if is_real(t) else t for name, t in tensors.items()}


def is_real(tensor: torch.Tensor) -> bool:
    return bool(tensor.is_floating_point() and tensor.dtype.itemsize > 1)


def is_name(name: object) -> bool:
    return isinstance(name, str) and name.isascii() and name.isidentifier() and name not in RESERVED


class Definition:
    """The file, imported with one default device."""

    def __init__(self, path: Path, source: str, device: torch.device) -> None:
        self.path, self.device = path, device
        with self.running():
            module = import_source(path, source, f"fp4bench_workload_{id(self)}")
        names = ("weights", "activations", "reference", "exact", "decode")
        self.functions: dict[str, Callable[..., Any]] = {
            name: getattr(module, name) for name in names if callable(getattr(module, name, None))
        }
        for name in ("activations", "reference"):
            if name not in self.functions:
                raise Refusal(f"{path.name} defines no function {name}: see `fp4bench template custom`")
        if "decode" in self.functions and "exact" not in self.functions:
            raise self.refusal("decode", "needs a function exact, to compare its values with")
        with self.running():
            self.signatures = {name: signature(function) for name, function in self.functions.items()}
        self.sizes = self.checked_sizes(getattr(module, "SIZES", None))

    def checked_sizes(self, sizes: object) -> Sizes:
        if not isinstance(sizes, Mapping) or not sizes:
            raise Refusal(f'{self.path.name} needs a dict of default sizes, like SIZES = {{"rows": 16}}')
        for name, size in sizes.items():
            if not is_name(name):
                raise Refusal(f"{self.path.name}: {name!r} cannot name a size")
            if type(size) is not int or not 1 <= size <= MOST_SIZE:
                raise Refusal(f"{self.path.name}: SIZES[{name!r}] is {size!r}, not an int from 1 to 2**48")
        return dict(sizes)

    def imports(self) -> list[str]:
        """The modules imported so far from the file's folder, which may hold part of the reference."""
        files = [getattr(module, "__dict__", {}).get("__file__") for module in list(sys.modules.values())]
        paths = {Path(file) for file in files if isinstance(file, str)} - {self.path}
        folder = self.path.parent
        # The folder may also hold a Python installation.
        installed = [Path(each) for each in (sys.prefix, sys.base_prefix) if not folder.is_relative_to(each)]
        own = [path for path in paths if not any(map(path.is_relative_to, installed)) and path.is_file()]
        inside = [path.relative_to(folder) for path in own if path.is_relative_to(folder)]
        return sorted(str(path) for path in inside if "site-packages" not in path.parts)

    @contextmanager
    def running(self) -> Iterator[None]:
        try:
            with self.device:
                yield
        except Refusal:
            raise
        except (Exception, SystemExit) as error:  # noqa: BLE001 - whatever a user's code raises
            raise Refusal(summarise(error, {str(self.path)})) from None

    def refusal(self, function: str, fault: str) -> Refusal:
        code = getattr(self.functions[function], "__code__", None)
        line = f":{code.co_firstlineno}" if code and code.co_filename == str(self.path) else ""
        return Refusal(f"{self.path.name}{line}: {function} {fault}")

    def takes(self, function: str, name: str) -> bool:
        return bool(self.signatures[function]["takesAll"] or name in self.signatures[function]["names"])

    def call(self, function: str, offered: Mapping[str, Any]) -> Tensors:
        for name in self.signatures[function]["required"]:
            if name not in offered:
                raise self.refusal(function, f"takes {name}, and there are only {', '.join(offered)}")
        given = {name: value for name, value in offered.items() if self.takes(function, name)}
        versions = {name: t._version for name, t in given.items() if isinstance(t, torch.Tensor)}
        with self.running():
            returned = self.functions[function](**given)
        for name, version in versions.items():
            if given[name]._version != version:
                raise self.refusal(function, f"changes {name} in place: clone it first")
        if isinstance(returned, torch.Tensor) and function not in ("weights", "activations"):
            returned = {"output": returned}
        if not isinstance(returned, Mapping) or not returned and function != "weights":
            raise self.refusal(function, f"must return a dict of tensors, not {type(returned).__name__}")
        for name, tensor in returned.items():
            if not is_plain(tensor):
                raise self.refusal(function, f"returns {name}, which is not a plain tensor with elements")
        return {name: tensor.detach() for name, tensor in returned.items()}

    def make(self, function: str, offered: Mapping[str, Any]) -> Tensors:
        """Calls a function whose tensors a kernel will get: weights, activations or reference."""
        made = self.call(function, offered) if function in self.functions else {}
        for name, tensor in made.items():
            if not is_name(name) or name in offered:
                raise self.refusal(function, f"returns {name!r}, a name that is taken or not an identifier")
            if tensor.dtype not in DTYPE_NAMES:
                known = ", ".join(str(dtype).removeprefix("torch.") for dtype in DTYPE_NAMES)
                raise self.refusal(function, f"returns {name} in {tensor.dtype}: choose from {known}")
            if tensor.device != self.device:
                raise self.refusal(function, f"returns {name} on {tensor.device}: name no device")
        return {name: tensor.contiguous() for name, tensor in made.items()}

    def seed(self, seed: int) -> None:
        torch.default_generator.manual_seed(seed)
        if self.device.type == "cuda":
            torch.cuda.manual_seed(seed)

    def weights(self, sizes: Sizes, seed: int) -> Tensors:
        self.seed(seed)
        return self.make("weights", sizes)

    def activations(self, sizes: Sizes, weights: Tensors, seed: int) -> Tensors:
        self.seed(seed)
        return self.make("activations", {**sizes, **weights})
