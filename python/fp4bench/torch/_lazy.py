"""A packed layer's `weight`, for model code that reads one."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.utils._pytree import tree_map_only

# Most model code only reads weight.dtype, which must not dequantise the weights.
PROPERTIES = ("dtype", "device", "shape", "ndim", "is_cuda", "is_meta", "requires_grad")
METADATA = {getattr(Tensor, name).__get__ for name in PROPERTIES}
METADATA |= {Tensor.size, Tensor.dim, Tensor.numel, Tensor.is_floating_point, Tensor.element_size}

Keywords = dict[str, Any] | None


class LazyWeight(Tensor):
    """A tensor subclass without storage. Operations on its values run on the tensor from `values_of`."""

    values_of: Callable[[], Tensor]

    @classmethod
    def of(
        cls, values: Callable[[], Tensor], shape: tuple[int, int], dtype: torch.dtype, device: torch.device
    ) -> "LazyWeight":
        weight: LazyWeight = Tensor._make_wrapper_subclass(cls, shape, dtype=dtype, device=device)
        weight.values_of = values
        return weight

    @classmethod
    def __torch_function__(
        cls, func: Callable[..., object], types: object, args: tuple[Any, ...] = (), kwargs: Keywords = None
    ) -> object:
        if func in METADATA:
            with torch._C.DisableTorchFunctionSubclass():
                return func(*args, **(kwargs or {}))
        if func == Tensor.data.__set__:
            func = Tensor.copy_
        elif func == Tensor.data.__get__:
            func = Tensor.detach  # shares the version counter, so that the layer sees in-place writes
        return on_values(func, args, kwargs)

    @classmethod
    def __torch_dispatch__(
        cls, func: Callable[..., object], types: object, args: tuple[Any, ...] = (), kwargs: Keywords = None
    ) -> object:
        return on_values(func, args, kwargs)


def on_values(func: Callable[..., object], args: object, kwargs: object) -> object:
    positional, named = tree_map_only(LazyWeight, lambda weight: weight.values_of(), (args, kwargs or {}))
    return func(*positional, **named)
