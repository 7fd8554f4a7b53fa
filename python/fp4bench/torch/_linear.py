"""The layer of the gemv workload."""

import json
import os
from collections.abc import Callable

import torch
from torch import Tensor, nn

from fp4bench.torch._launches import linear_passes
from fp4bench.torch._layer import InputScale, PackedLayer, format_flags, format_of, layer_flags, target_of
from fp4bench.torch._lazy import LazyWeight
from fp4bench.torch._operators import dtype_flag, linear
from fp4bench.torch._transformers import is_conv1d
from fp4bench.torch._weights import Device, read_layer

# dequantize multiplies an identity matrix, in slices of this many elements.
IDENTITY_ELEMENTS = 2**23


@torch.compiler.assume_constant_result
def weight_only(flags: str) -> str:
    """A layer's flags with 16-bit activations, which take the same packed weights."""
    return json.dumps({name: value for name, value in json.loads(flags).items() if name != "act-quant"})


class Linear(PackedLayer):
    """x · W + bias, for any leading dimensions of x.

    Make one with from_checkpoint or quantize. The constructor makes an empty one, for load_state_dict or
    load_tensors.
    """

    WORKLOAD = "gemv"
    INPUT_SCALES = ("a_global_scale",)
    # True if the layer replaces a Conv1D, whose `weight` is [in_features, out_features].
    weight_is_transposed = False
    # The dequantised `weight`, cached on first use, and its version counter at that time.
    _dense: Tensor | None = None
    _dense_version = 0

    def __init__(
        self,
        in_features: int,
        out_features: int,
        weights: str = "int4",
        *,
        group_size: int | None = None,
        symmetric: bool = False,
        act_quant: str | None = None,
        act_order: bool = False,
        bias: bool = False,
        dtype: torch.dtype = torch.bfloat16,
        device: Device | None = None,
    ) -> None:
        flags = {
            "k": in_features,
            "n": out_features,
            "dtype": dtype_flag(dtype),
            "act-order": "yes" if act_order else None,
        }
        super().__init__(flags | format_flags(weights, group_size, symmetric, act_quant), device)
        self.in_features, self.out_features = in_features, out_features
        self.register_buffer("bias", torch.zeros(out_features, dtype=dtype, device=device) if bias else None)
        self._plan()

    @classmethod
    def from_checkpoint(
        cls,
        folder: str | os.PathLike[str],
        layer: str,
        weights: str | None = None,
        *,
        group_size: int | None = None,
        symmetric: bool = False,
        act_quant: str | None = None,
        input_scale: InputScale | None = None,
        dtype: torch.dtype | None = None,
        device: Device = "cuda",
    ) -> "Linear":
        """Reads a layer as `fp4bench gemv --checkpoint` does. `weights` quantises a 16-bit layer."""
        flags = layer_flags(folder, layer, weights, group_size, dtype, symmetric, act_quant)
        return cls._read(flags, input_scale, device)

    @classmethod
    def _read(
        cls,
        flags: dict[str, object],
        input_scale: InputScale | None,
        device: Device,
        bias_dtype: torch.dtype | None = None,
    ) -> "Linear":
        params, tensors = read_layer(cls.WORKLOAD, flags, device)
        made = cls(
            int(params["k"]),
            int(params["n"]),
            act_order="act-order" in params,
            device="meta",
            **format_of(params),
        )
        if "bias" in tensors:
            made.bias = tensors.pop("bias").view(torch.float32).to(bias_dtype or made.dtype)
        made._load_read(tensors, input_scale)
        return made

    @classmethod
    def quantize(
        cls,
        module: nn.Linear,
        weights: str = "int4",
        *,
        group_size: int | None = None,
        symmetric: bool = False,
        act_quant: str | None = None,
        input_scale: InputScale | None = None,
        dtype: torch.dtype | None = None,
        device: Device | None = None,
    ) -> "Linear":
        """Rounds to nearest on the GPU, to the bytes whose error `fp4bench accuracy` measures."""
        transposed = is_conv1d(module)
        weight = module.weight.T if transposed else module.weight
        dtype, device = target_of(weight, dtype, device)
        made = cls(
            weight.shape[1],
            weight.shape[0],
            weights,
            group_size=group_size,
            symmetric=symmetric,
            act_quant=act_quant,
            dtype=dtype,
            device="meta",
        )
        if module.bias is not None:
            made.bias = module.bias.detach().to(device, dtype, copy=True)
        made._load_read(made._quantised(weight.detach().to(device)[None]), input_scale)
        made.weight_is_transposed = transposed
        return made

    def forward(self, x: Tensor) -> Tensor:
        return self.project(x, self.weight_list(), self.flags, self._buffers["bias"])

    def project(
        self, x: Tensor, weights: list[Tensor], flags: str, bias: Tensor | None, gated: bool = False
    ) -> Tensor:
        """The operator, between this layer's casts."""
        if bias is not None and bias.dtype != self.kernel_dtype:
            if not gated:  # the epilogue would need it rounded to 16 bits
                return self.project(x, weights, flags, None).add_(bias)
            bias = bias.to(self.kernel_dtype)
        if x.dtype == self.kernel_dtype and not torch.is_autocast_enabled():
            return linear(x, weights, flags, bias, gated)
        dtype = torch.get_autocast_dtype("cuda") if torch.is_autocast_enabled() else x.dtype
        return linear(self.for_kernel(x), weights, flags, bias, gated).to(dtype)

    @property
    def device(self) -> torch.device:
        return self._buffers["packed"].device

    def _plan(self) -> None:
        """Plans every count of rows now, so that no call waits for the helper process."""
        packed, bias = self._buffers.get("packed"), self._buffers["bias"]
        if type(packed) is Tensor and packed.is_cuda:
            linear_passes(
                packed.device, self.flags, bias is not None and bias.dtype == self.kernel_dtype, False
            )

    def dequantize(self) -> Tensor:
        """The weights as [out_features, in_features], each rounded to the layer's dtype."""
        weights, inputs = self.weight_list(), self.in_features
        weights = [
            each
            for name, each in zip(self.weight_names, weights, strict=True)
            if name not in self.INPUT_SCALES
        ]
        dense = weights[0].new_empty((self.out_features, inputs), dtype=self.dtype)
        rows = max(IDENTITY_ELEMENTS // inputs, 1)
        for first in range(0, inputs, rows):
            identity = dense.new_zeros((min(rows, inputs - first), inputs), dtype=self.kernel_dtype)
            identity.diagonal(first).fill_(1)
            dense[:, first : first + rows] = linear(identity, weights, weight_only(self.flags)).T
        return dense

    @property
    def weight(self) -> Tensor:
        """For code written for nn.Linear. Reading dtype or shape is free. Using the values dequantises."""
        if torch.compiler.is_compiling():  # torch.compile eliminates it if the values are unused
            return self._oriented(self.dequantize() if self._dense is None else self._dense)
        shape = self.out_features, self.in_features
        if self.weight_is_transposed:
            shape = self.in_features, self.out_features
        return LazyWeight.of(self._values, shape, self.dtype, self.device)

    def _oriented(self, dense: Tensor) -> Tensor:
        return dense.T if self.weight_is_transposed else dense

    def _values(self) -> Tensor:
        dense = self._dense
        if dense is None:
            with torch.inference_mode(False):  # an inference tensor has no version counter
                dense = self.dequantize()
            if dense.is_cuda and torch.cuda.is_current_stream_capturing():  # not computed until replay
                return self._oriented(dense)
            self._dense, self._dense_version = dense, dense._version
        return self._oriented(dense)

    def weight_list(self) -> list[Tensor]:
        self.take_writes()
        return [self._buffers[name] for name in self.weight_names]

    def take_writes(self) -> None:
        """Requantises if `weight` was modified in place, as RWKV does to rescale its layers."""
        dense = self._dense
        if dense is not None and not torch.compiler.is_compiling() and dense._version != self._dense_version:
            flags = json.loads(self.flags)
            if "act-order" in flags:
                raise RuntimeError("the weight of a layer with act-order cannot be written")
            written = nn.Linear(self.in_features, self.out_features, bias=False, device="meta")
            written.weight = nn.Parameter(dense, requires_grad=False)
            again = Linear.quantize(
                written,
                flags["weights"],
                group_size=flags.get("group-size"),
                symmetric="symmetric" in flags,
                dtype=self.kernel_dtype,
            )
            self._dense = None
            for name, tensor in zip(again.weight_names, again.weight_list(), strict=True):
                setattr(self, name, tensor)

    def load_tensors(self, **tensors: Tensor) -> None:
        super().load_tensors(**tensors)
        self._dense = None
        self._plan()

    def _apply(self, fn: Callable[[Tensor], Tensor], recurse: bool = True) -> "Linear":
        super()._apply(fn, recurse)
        self._dense = None
        self._plan()
        return self

    def __getstate__(self) -> dict[str, object]:
        """Leaves out the dense copy, whose version counter would not survive a copy or a pickle."""
        self.take_writes()
        return {**super().__getstate__(), "_dense": None}

    def _save_to_state_dict(self, state: dict[str, Tensor], prefix: str, *rest: object) -> None:
        self.take_writes()
        super()._save_to_state_dict(state, prefix, *rest)

    def _load_from_state_dict(self, state: dict[str, Tensor], prefix: str, *rest: object) -> None:
        super()._load_from_state_dict(state, prefix, *rest)
        if prefix + "packed" in state:
            self._dense = None
