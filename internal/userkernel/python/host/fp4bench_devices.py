"""What differs between the CPU and a GPU: addresses, memory counts and graphs."""

import ctypes
import gc
import os
from collections.abc import Callable
from itertools import accumulate
from types import ModuleType, SimpleNamespace

import torch
from fp4bench_tensors import is_plain


class Refusal(Exception):
    """A user's mistake, reported as a message with no traceback."""


class Cpu:
    def __init__(self) -> None:
        self.device = torch.device("cpu")
        os.environ.setdefault("TRITON_INTERPRET", "1")  # Triton has no other way to run here
        os.environ.setdefault("KINETO_LOG_LEVEL", "6")  # the profiler would announce each start and stop

    def start_triton(self, triton: ModuleType) -> None:
        """@autotune's timer needs a GPU. With all times equal, it takes the first configuration."""

        def no_time(_call: object, quantiles: tuple[float, ...], **_options: object) -> list[float]:
            return [0.0] * len(quantiles)

        triton.runtime.Autotuner.do_bench = staticmethod(no_time)

    def bytes_at(self, address: int, count: int) -> torch.Tensor:
        return torch.frombuffer((ctypes.c_uint8 * count).from_address(address), dtype=torch.uint8)

    def select_stream(self) -> None:
        """The CPU has no streams."""

    def wait(self) -> None:
        """CPU operators are synchronous."""

    def free_cached_memory(self) -> None:
        """The CPU allocator caches nothing."""

    def kept_bytes(self) -> int:
        """The CPU allocator has no statistics, so this adds up the live tensors' storages."""
        alive = [each for each in gc.get_objects() if is_plain(each) and each.device == self.device]
        storages = [tensor.untyped_storage() for tensor in alive]
        return sum({storage.data_ptr(): storage.nbytes() for storage in storages}.values())

    def peak_bytes_of(self, work: Callable[[], None]) -> int:
        with torch.autograd.profiler.profile(profile_memory=True) as profile:
            work()
        changes = [event for event in profile.kineto_results.events() if event.name() == "[memory]"]
        changes.sort(key=lambda event: event.start_ns())
        return int(max(accumulate((event.nbytes() for event in changes), initial=0)))


class Gpu:
    def __init__(self, index: int, stream: int) -> None:
        if not torch.cuda.is_available():
            raise Refusal(
                f"PyTorch {torch.__version__} cannot use the GPU: install a CUDA build that suits the driver"
            )
        if torch.__version__ < (2, 8):
            raise Refusal(f"PyTorch {torch.__version__} cannot hand over a CUDA graph: install 2.8 or later")
        self.device = torch.device("cuda", index)
        torch.cuda.set_device(self.device)
        self.stream = torch.cuda.ExternalStream(stream, device=self.device)

    def start_triton(self, triton: ModuleType) -> None:
        """Triton needs no setup on a GPU."""

    def bytes_at(self, address: int, count: int) -> torch.Tensor:
        interface = {"shape": (count,), "typestr": "|u1", "data": (address, False), "version": 2}
        return torch.as_tensor(SimpleNamespace(__cuda_array_interface__=interface), device=self.device)

    def select_stream(self) -> None:
        torch.cuda.set_stream(self.stream)

    def wait(self) -> None:
        torch.cuda.synchronize(self.device)

    def free_cached_memory(self) -> None:
        """Returns the caching allocator's free blocks to the driver, for the harness to allocate."""
        torch.cuda.empty_cache()

    def kept_bytes(self) -> int:
        # cuBLAS's workspace holds no weights. The next pass allocates it again, as a temporary.
        torch._C._cuda_clearCublasWorkspaces()
        return int(torch.cuda.memory_allocated(self.device))

    def peak_bytes_of(self, work: Callable[[], None]) -> int:
        before = torch.cuda.memory_allocated(self.device)
        torch.cuda.reset_peak_memory_stats(self.device)
        work()
        return int(torch.cuda.max_memory_allocated(self.device) - before)


def allocator_segments() -> list[dict[str, int]]:
    """The GPU memory that PyTorch manages."""
    return [
        {"address": each["address"], "bytes": each["total_size"]} for each in torch.cuda.memory_snapshot()
    ]


Device = Cpu | Gpu
