"""The methods that Go calls. Python only launches kernels: the harness allocates, checks and times."""

import ast
import gc
import importlib
import importlib.util
import json
import operator
import sys
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch
from fp4bench_custom import Workloads
from fp4bench_devices import Cpu, Device, Gpu, Refusal, allocator_segments
from fp4bench_passes import Passes
from fp4bench_script import Reporter, Script, refuse_imports_from_the_working_tree, signature
from fp4bench_tensors import Layout, bytes_of, is_plain

Addresses = dict[str, int]
Json = dict[str, Any]


@dataclass
class Prepared:
    """What one call of prepare has returned."""

    layouts: dict[str, Layout] = field(default_factory=dict)
    others: dict[str, Any] = field(default_factory=dict)
    unstored: dict[str, torch.Tensor] = field(default_factory=dict)


@dataclass
class Graph:
    captured: torch.cuda.CUDAGraph
    # The returned outputs, which each replay overwrites.
    held: list[torch.Tensor] = field(default_factory=list)


def values_of(arguments: Json) -> dict[str, Any]:
    """The scalar arguments. A swept value is parsed as a Python literal, or else stays a string."""
    values = dict(arguments["values"])
    for name, text in arguments["swept"].items():
        try:
            values[name] = ast.literal_eval(text)
        except (ValueError, SyntaxError):
            values[name] = text
    return values


def layouts_of(arguments: Json) -> dict[str, Layout]:
    return {
        name: Layout.row_major(spec["DType"], spec["Shape"]) for name, spec in arguments["tensors"].items()
    }


def compile_each_shape_anew() -> None:
    """Keeps earlier cases from pushing torch.compile to dynamic shapes, or past its recompile limit."""
    if "torch._dynamo" in sys.modules:
        config = torch._dynamo.config
        config.automatic_dynamic_shapes = False
        config.cache_size_limit = config.accumulated_cache_size_limit


class Host:
    device: Device
    custom: Workloads

    def __init__(self) -> None:
        self.reporter = Reporter()
        self.scripts: dict[str, Script] = {}
        self.prepared: dict[str, Prepared] = {}
        self.passes: list[Passes] = []
        self.graphs: dict[int, Graph] = {}
        self.capturing: Graph | None = None

    def start(self, gpu: int | None, stream: int) -> None:
        self.device = Cpu() if gpu is None else Gpu(gpu, stream)
        self.custom = Workloads(self.device)
        torch.set_grad_enabled(False)
        if importlib.util.find_spec("triton"):
            triton = importlib.import_module("triton")  # before a user's triton.py can shadow it
            self.device.start_triton(triton)
        gc.freeze()  # later collections need not walk PyTorch's own objects

    def load(self, path: str, source: str) -> Json:
        self.reporter.user_files.add(path)
        self.device.select_stream()
        script = Script.load(Path(path), source, f"fp4bench_kernel_{len(self.reporter.user_files)}")
        self.scripts[path] = script
        return {"run": signature(script.run), "prepare": script.prepare and signature(script.prepare)}

    def load_reference(self, path: str, key: str, compiled: bool) -> Json:
        """Loads a custom workload's reference as a kernel, which later calls name by the key."""
        self.reporter.user_files.add(path)
        self.scripts[key] = Script(self.custom.variant(path, compiled))
        return {"run": self.custom.definitions[path].signatures["reference"], "prepare": None}

    def prepare(self, path: str, key: str, arguments: Json, addresses: Addresses) -> Json:
        """Calls the user's prepare. Returns its tensors' sizes, for store, and its other values' names."""
        tensors = {
            name: layout.view(self.device.bytes_at(addresses[name], layout.nbytes))
            for name, layout in layouts_of(arguments).items()
        }
        prepare = self.scripts[path].prepare
        self.device.select_stream()
        compile_each_shape_anew()
        returned = prepare(**tensors, **values_of(arguments)) if prepare else None
        self.device.wait()
        if returned is not None and not isinstance(returned, Mapping):
            raise Refusal(f"prepare must return a dict of arguments for run, not a {type(returned).__name__}")
        made = Prepared()
        for name, value in (returned or {}).items():
            if is_plain(value) and value.device == self.device.device:
                made.layouts[name], made.unstored[name] = Layout.of(value), bytes_of(value)
            else:
                made.others[name] = value
        self.prepared[key] = made
        return {
            "sizes": {name: each.nbytes for name, each in made.layouts.items()},
            "others": list(made.others),
        }

    def store(self, key: str, addresses: Addresses) -> None:
        self.device.select_stream()
        unstored = self.prepared[key].unstored
        for name, address in addresses.items():
            self.device.bytes_at(address, unstored[name].numel()).copy_(unstored[name])
        self.device.wait()
        unstored.clear()
        self.device.free_cached_memory()

    def bind(self, path: str, key: str, arguments: Json, taken: list[str], outputs: list[str]) -> int:
        """Binds run's arguments for one configuration, and returns that configuration's index."""
        prepared = self.prepared.get(key, Prepared())
        layouts = layouts_of(arguments) | prepared.layouts
        values = values_of(arguments) | {name: v for name, v in prepared.others.items() if name in taken}
        tensors = [name for name in taken if name not in values]
        self.passes.append(Passes(self.device, self.scripts[path].run, layouts, tensors, values, outputs))
        return len(self.passes) - 1

    def warm_up(self, number: int, addresses: Addresses) -> list[str]:
        compile_each_shape_anew()
        copied = self.passes[number].warm_up(addresses)
        refuse_imports_from_the_working_tree()
        self.device.free_cached_memory()
        return copied

    def run(self, number: int, addresses: Addresses) -> Addresses:
        """Returns the addresses of the outputs that Go must copy, which it does without calling Python."""
        passes = self.passes[number]
        returned = passes.run_pass(addresses)
        (self.capturing or passes).held.extend(returned.values())
        return {name: tensor.data_ptr() for name, tensor in returned.items()}

    def release_returned(self, number: int) -> None:
        self.passes[number].held.clear()

    def memory(self, number: int, addresses: Addresses, named: list[str]) -> Json:
        for each in self.passes:
            each.wrapped.clear()
            each.held.clear()
        gc.collect()
        kept = max(self.device.kept_bytes() - self.custom.kept_bytes, 0)
        returned: Addresses = {}
        peak = self.device.peak_bytes_of(lambda: returned.update(self.run(number, addresses)))
        # The harness counts an output once already, whoever allocates it.
        passes = self.passes[number]
        counted = sum(passes.layouts[name].nbytes for name in passes.can_wait if name not in named)
        self.device.wait()  # work on another stream is rejected later, at graph capture
        return {"kept": kept, "temporary": max(peak - counted, 0), "returned": returned}

    def begin_capture(self) -> None:
        self.device.select_stream()
        graph = Graph(torch.cuda.CUDAGraph(keep_graph=True))
        graph.captured.capture_begin(capture_error_mode="relaxed")
        self.capturing = graph

    def end_capture(self, failed: bool) -> Json | None:
        assert self.capturing
        graph, self.capturing = self.capturing, None
        number = id(graph)
        self.graphs[number] = graph  # keep a failed graph too: PyTorch may abort in its destructor
        self.device.select_stream()
        if failed:
            with suppress(RuntimeError):  # it would only say that there was an earlier error
                graph.captured.capture_end()
            return None
        graph.captured.capture_end()
        return {"number": number, "graph": graph.captured.raw_cuda_graph(), "pool": allocator_segments()}

    def release_graph(self, number: int) -> None:
        self.device.wait()
        del self.graphs[number]
        self.device.free_cached_memory()

    def release_case(self) -> None:
        self.prepared.clear()
        self.passes.clear()
        if "torch._dynamo" in sys.modules:
            torch.compiler.reset()
        self.device.free_cached_memory()


host = Host()


def serve(request: str) -> str:
    call = json.loads(request)
    try:
        return json.dumps({"value": operator.attrgetter(call["method"])(host)(**(call["args"] or {}))})
    except BaseException as error:  # noqa: BLE001 - whatever a user's code raises, sys.exit() too
        return json.dumps({"error": host.reporter.describe(error)})
    finally:
        sys.stderr.flush()
