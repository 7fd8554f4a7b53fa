"""The CUDA driver API, in the primary context, which PyTorch uses too."""

import contextlib
import ctypes
import functools
import threading
from collections.abc import Iterator
from ctypes import byref, c_int, c_size_t, c_uint, c_void_p
from typing import Any

import torch

from fp4bench.torch._helper import Piece, ask

HOPPER = 900
# The fields of the binary's launch.GPU that are device attributes, with their CUdevice_attribute values.
ATTRIBUTES = {
    "sms": 16,
    "cache_bytes": 38,
    "threads_per_sm": 39,
    "shared_bytes_per_sm": 81,
    "shared_bytes_per_block": 97,
    "blocks_per_sm": 106,
    "reserved_shared_bytes": 111,
}
CAPABILITY_MAJOR, CAPABILITY_MINOR = 75, 76
CLUSTER_DIMENSION, PROGRAMMATIC_SERIALIZATION = 4, 6
MAX_DYNAMIC_SHARED = 8
RELAXED_CAPTURE = 2
NON_BLOCKING = 1

LOADING = threading.Lock()


class LaunchAttribute(ctypes.Structure):
    _fields_ = (("id", c_uint), ("padding", c_uint), ("value", c_uint * 16))


class LaunchConfig(ctypes.Structure):
    _fields_ = (
        ("grid", c_uint * 3),
        ("block", c_uint * 3),
        ("shared_bytes", c_uint),
        ("stream", c_void_p),
        ("attributes", ctypes.POINTER(LaunchAttribute)),
        ("count", c_uint),
    )


def launch_config(call: dict[str, Any]) -> LaunchConfig:
    def extents(name: str) -> tuple[int, ...]:
        return tuple(call.get(name, {}).get(axis, 1) for axis in "xyz")

    attributes = []
    if "cluster" in call:
        attributes.append(LaunchAttribute(CLUSTER_DIMENSION, 0, extents("cluster")))
    if call.get("overlap"):
        attributes.append(LaunchAttribute(PROGRAMMATIC_SERIALIZATION, 0, (1,)))
    array = (LaunchAttribute * len(attributes))(*attributes)
    return LaunchConfig(
        extents("grid"), extents("block"), call.get("shared_bytes", 0), None, array, len(array)
    )


@functools.cache
def driver() -> ctypes.CDLL:
    return ctypes.CDLL("libcuda.so.1")


def check(status: int) -> None:
    if status != 0:
        meaning = ctypes.c_char_p(b"unknown error")
        driver().cuGetErrorString(status, byref(meaning))
        raise RuntimeError(f"CUDA: {(meaning.value or b'unknown error').decode()} (error {status})")


class GPU:
    """A device's context, its loaded kernels, and the device properties that the planners need."""

    def __init__(self, index: int) -> None:
        self.index = index
        self.context = c_void_p()
        self._modules: dict[str, c_void_p] = {}
        self._functions: dict[tuple[str, str], c_void_p] = {}
        self._shared_bytes: dict[tuple[str, str], int] = {}
        check(driver().cuDevicePrimaryCtxRetain(byref(self.context), index))
        self.facts: dict[str, object] = {name: self._attribute(number) for name, number in ATTRIBUTES.items()}
        self.facts["capability"] = 100 * self._attribute(CAPABILITY_MAJOR) + 10 * self._attribute(
            CAPABILITY_MINOR
        )

        probes = ask("probes", gpu=self.facts)["calls"]
        self.facts["arch"] = arch = self._arch(probes[0]["module"])
        if arch >= HOPPER:
            self.facts["cluster_sms"] = [0, 0, *(self._cluster_sms(probe) for probe in probes)]

    def stream(self) -> int:
        # torch.cuda.current_stream() builds an object on each call, which costs as much as the launch.
        return int(torch._C._cuda_getCurrentRawStream(self.index))

    def function(self, call: dict[str, Any]) -> c_void_p:
        """Loads a call's kernel, and raises its dynamic shared memory limit to what the call needs."""
        function, key = c_void_p(), (call["module"], call["symbol"])
        if key in self._functions and call.get("shared_bytes", 0) <= self._shared_bytes.get(key, 0):
            return self._functions[key]
        with self._loading():
            module = self._module(call["module"])
            check(driver().cuModuleGetFunction(byref(function), module, call["symbol"].encode()))
            if call.get("shared_bytes", 0) > self._shared_bytes.get(key, 0):
                check(driver().cuFuncSetAttribute(function, MAX_DYNAMIC_SHARED, call["shared_bytes"]))
                self._shared_bytes[key] = call["shared_bytes"]
            self._functions[key] = function
        return function

    @contextlib.contextmanager
    def _loading(self) -> Iterator[None]:
        """Makes the context current, in relaxed capture mode so that CUDA graph capture allows loading."""
        mode = c_int(RELAXED_CAPTURE)
        with LOADING:
            check(driver().cuCtxPushCurrent_v2(self.context))
            driver().cuThreadExchangeStreamCaptureMode(byref(mode))
            try:
                yield
            finally:
                driver().cuThreadExchangeStreamCaptureMode(byref(mode))
                driver().cuCtxPopCurrent_v2(None)

    def _module(self, name: str) -> c_void_p:
        if name not in self._modules:
            pieces: list[Piece] = []
            ask("module", pieces.append, module=name)
            module = c_void_p()
            check(driver().cuModuleLoadData(byref(module), bytes(pieces[0].data)))
            self._modules[name] = module
        return self._modules[name]

    def _attribute(self, number: int) -> int:
        value = c_int()
        check(driver().cuDeviceGetAttribute(byref(value), number, self.index))
        return value.value

    def _arch(self, module: str) -> int:
        """The architecture of the build that the driver loaded. Copies on a new stream, outside capture."""
        address, stream, arch = c_void_p(), c_void_p(), c_int()
        with self._loading():
            check(driver().cuModuleGetGlobal_v2(byref(address), None, self._module(module), b"module_arch"))
            check(driver().cuStreamCreate(byref(stream), NON_BLOCKING))
            check(driver().cuMemcpyDtoHAsync_v2(byref(arch), address, c_size_t(ctypes.sizeof(arch)), stream))
            check(driver().cuStreamSynchronize(stream))
            check(driver().cuStreamDestroy_v2(stream))
        return arch.value

    def _cluster_sms(self, probe: dict[str, Any]) -> int:
        clusters, function = c_int(), self.function(probe)
        with self._loading():
            # The count stays 0 for a cluster size that the driver refuses.
            driver().cuOccupancyMaxActiveClusters(byref(clusters), function, byref(launch_config(probe)))
        return clusters.value * int(probe["cluster"]["x"])


@functools.cache
def gpu_of(device: torch.device) -> GPU:
    if device.type != "cuda":
        raise ValueError(f"fp4bench's kernels need tensors on a CUDA device, and this one is on {device}")
    return GPU(device.index)
