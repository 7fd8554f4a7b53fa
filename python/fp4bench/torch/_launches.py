"""Launches that the binary planned, made ready so that a call only fills in addresses."""

import base64
import bisect
import ctypes
import functools
import json
import os
import threading
from collections.abc import Callable, Mapping
from ctypes import byref, c_uint, c_uint32, c_uint64, c_void_p
from typing import Any

import torch

from fp4bench.torch._driver import GPU, check, driver, gpu_of, launch_config
from fp4bench.torch._helper import ask

MAP_ALIGNMENT = 128
# The limit of one benchmark case. Larger inputs are split into several passes.
MOST_ROWS = 2**14
MOST_ASSIGNMENTS = 2**20
VECTOR_BYTES = 16


def allocator(sizes: tuple[int, ...], dtype: torch.dtype, device: torch.device) -> Callable[[], torch.Tensor]:
    """Returns a torch.empty that bypasses the dispatcher on the current GPU, as Inductor's code does."""
    on_any_device = functools.partial(torch.empty, sizes, dtype=dtype, device=device)
    if device.type != "cuda":
        return on_any_device
    strides = torch.empty(sizes, device="meta").stride()
    on_current_gpu, index = torch._C._dynamo.guards._empty_strided_cuda, device.index

    def allocate() -> torch.Tensor:
        if torch._C._cuda_getDevice() == index:
            return on_current_gpu(sizes, strides, dtype)
        return on_any_device()

    return allocate


class TensorMap:
    """A TMA descriptor in a kernel's parameters, encoded again whenever its operand's address changes."""

    def __init__(self, into: int, described: dict[str, Any]) -> None:
        self.operand: str = described["start"]["operand"]
        self._offset: int = described["start"].get("offset", 0)
        self._address = 0
        self._before = (c_void_p(into), described["data_type"], len(described["extents"]))
        self._after = (
            (c_uint64 * 2)(*described["extents"]),
            (c_uint64 * 1)(described["pitch"]),
            (c_uint * 2)(*described["box"]),
            (c_uint * 2)(1, 1),
            *described["modes"],
        )

    def set_rows(self, rows: int) -> None:
        self._after[0][1], self._address = rows, 0

    def point_to(self, address: int) -> None:
        if address != self._address:
            start = c_void_p(address + self._offset)
            check(driver().cuTensorMapEncodeTiled(*self._before, start, *self._after))
            self._address = address


class Launch:
    def __init__(self, gpu: GPU, call: dict[str, Any]) -> None:
        template = base64.b64decode(call["bytes"])
        self._memory = ctypes.create_string_buffer(len(template) + MAP_ALIGNMENT)
        start = ctypes.addressof(self._memory) + -ctypes.addressof(self._memory) % MAP_ALIGNMENT
        ctypes.memmove(start, template, len(template))
        self._pointers = [
            (c_uint64.from_address(start + gap["at"]), gap["value"]["operand"], gap["value"].get("offset", 0))
            for gap in call["pointers"]
        ]
        self._maps = [TensorMap(start + gap["at"], gap["value"]) for gap in call.get("maps", ())]
        self._config = launch_config(call)
        self._arguments = (byref(self._config), gpu.function(call), (c_void_p * 1)(start), None)
        self._launch = driver().cuLaunchKernelEx
        rows = call.get("rows", {})
        self._row_fields = [c_uint32.from_address(start + at) for at in rows.get("at", ())]
        self._row_maps = [self._maps[index] for index in rows.get("maps", ())]
        self._rows_in_grid = "grid_x" in rows
        self._factor: int = rows.get("factor", 1)

    def set_rows(self, rows: int) -> None:
        """For a launch that was planned for a range of rows."""
        rows *= self._factor
        for field in self._row_fields:
            field.value = rows
        for tensor_map in self._row_maps:
            tensor_map.set_rows(rows)
        if self._rows_in_grid:
            self._config.grid[0] = rows

    def __call__(self, addresses: Mapping[str, int], stream: int) -> None:
        for field, operand, offset in self._pointers:
            field.value = addresses[operand] + offset
        for tensor_map in self._maps:
            tensor_map.point_to(addresses[tensor_map.operand])
        self._config.stream = stream
        check(self._launch(*self._arguments))


class Work:
    """Launches that go in order to the current stream, and the workspaces that they need."""

    def __init__(self, device: torch.device, planned: dict[str, Any]) -> None:
        self._gpu = gpu_of(device)
        self._launches = [Launch(self._gpu, call) for call in planned["calls"]]
        self._workspaces = [
            (name, allocator((size,), torch.uint8, device))
            for name, size in planned.get("workspaces", {}).items()
        ]
        self._rows = 0
        self._lock = threading.Lock()  # threads share the launches' parameter buffers
        self._current = c_void_p()
        self._ask_current = functools.partial(driver().cuCtxGetCurrent, byref(self._current))

    def run(self, addresses: dict[str, int], rows: int = 0) -> None:
        # Freeing the workspaces on return is safe: the caching allocator reuses memory in stream order.
        held = []
        for name, allocate in self._workspaces:
            held.append(allocate())
            addresses[name] = held[-1].data_ptr()
        stream = self._gpu.stream()
        with self._lock:
            if rows != self._rows:
                for launch in self._launches:
                    launch.set_rows(rows)
                self._rows = rows
            self._ask_current()
            switches = self._current.value != self._gpu.context.value
            if switches:
                check(driver().cuCtxPushCurrent_v2(self._gpu.context))
            try:
                for launch in self._launches:
                    launch(addresses, stream)
            finally:
                if switches:
                    driver().cuCtxPopCurrent_v2(None)


@functools.lru_cache(maxsize=4096)
def tuned_pass(device: torch.device, workload: str, flags: str, **sizes: int) -> Work:
    """The launches of the workload's tuned variant for one case. `flags` is JSON, and `sizes` adds to it."""
    every_flag = json.loads(flags) | {name.replace("_", "-"): str(size) for name, size in sizes.items()}
    return Work(device, ask("plan", workload=workload, flags=every_flag, gpu=gpu_of(device).facts))


def ranged_passes(
    device: torch.device, workload: str, flags: dict[str, str], **options: bool
) -> Callable[[int], Work]:
    """Plans a layer for every range of rows, and loads its kernels. Gives the Work for a count of rows."""
    ranges = ask("ranges", None, workload=workload, flags=flags, gpu=gpu_of(device).facts, **options)[
        "ranges"
    ]
    ends, works = [each["most"] for each in ranges], [Work(device, each) for each in ranges]
    return lambda rows: works[bisect.bisect_left(ends, rows)]


@functools.lru_cache(maxsize=256)
def linear_passes(device: torch.device, flags: str, bias: bool, gated: bool) -> Callable[[int], Work]:
    every_flag = json.loads(flags) | {"batch": str(MOST_ROWS)}
    chained = os.environ.get("FP4BENCH_PDL") != "0"
    return ranged_passes(device, "gemv", every_flag, bias=bias, gated=gated, chained=chained)


def most_tokens(top_k: int) -> int:
    """In one pass of experts. It leaves the next pass's rows aligned."""
    return min(MOST_ROWS, MOST_ASSIGNMENTS // top_k // VECTOR_BYTES * VECTOR_BYTES)


@functools.lru_cache(maxsize=256)
def experts_passes(device: torch.device, flags: str, top_k: int) -> Callable[[int], Work]:
    sizes = {"tokens": str(most_tokens(top_k)), "top-k": str(top_k)}
    return ranged_passes(device, "moe", json.loads(flags) | sizes)
