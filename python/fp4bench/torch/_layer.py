"""The base class of the packed layers, and helpers for their constructors."""

import json
import os
import traceback
from collections.abc import Callable, Sequence
from typing import Any, ClassVar, NoReturn, TypeAlias

import torch
from torch import Tensor, nn

from fp4bench.torch._formats import BLOCKS, Format
from fp4bench.torch._migrate import FIRST_LAYOUT, migrated
from fp4bench.torch._operators import DTYPES, dtype_flag, shape_of
from fp4bench.torch._repack import dtype_dependent_spans, repacked
from fp4bench.torch._rounding import quantised
from fp4bench.torch._weights import Device, as_text, check_int4_scales, pack, packing_device

SIXTEEN_BITS = (torch.bfloat16, torch.float16)

# A static scale, which multiplies the codes of a layer's input. Experts have one for each of their two GEMMs.
InputScale: TypeAlias = float | Tensor | Sequence[float | Tensor]


def format_flags(
    weights: str, group_size: int | None, symmetric: bool, act_quant: str | None
) -> dict[str, object]:
    """Only integers have a group size. Defaults are left out, as they are in what earlier releases saved."""
    weights = weights.lower()
    if weights in BLOCKS and group_size not in (None, BLOCKS[weights]):
        raise ValueError(
            f"{weights} has its own blocks, and not groups of {group_size}: leave out group_size"
        )
    return {
        "weights": weights,
        "group-size": (128 if group_size is None else group_size) if weights.startswith("int") else None,
        "symmetric": "yes" if symmetric else None,
        "act-quant": None if act_quant == "none" else act_quant,
    }


def refuse_to_save(*_args: object, **_kwargs: object) -> NoReturn:
    raise NotImplementedError(
        "this save_pretrained cannot write fp4bench's layers, which would load with random weights: "
        "call fp4bench.torch.save_pretrained(model, folder)"
    )


class PackedLayer(nn.Module):
    """A layer whose packed weights are uint8 buffers.

    Inputs may be in `dtype`, which .to(dtype) sets, or in `kernel_dtype`, which is always f16 or bf16.
    """

    WORKLOAD: ClassVar[str]
    # The tensors that hold the static scale of each GEMM's input, in the formats that have one.
    INPUT_SCALES: ClassVar[tuple[str, ...]]

    def __init__(self, flags: dict[str, object], device: Device | None) -> None:
        super().__init__()
        self.flags = json.dumps(as_text(flags), sort_keys=True)
        shape = shape_of(self.WORKLOAD, self.flags)
        self.dtype = self.kernel_dtype = shape.dtype
        self.weight_names = tuple(shape.weights)
        for name, size in shape.weights.items():
            self.register_buffer(name, torch.zeros(size, dtype=torch.uint8, device=device))

    def weight_list(self) -> list[Tensor]:
        return [self._buffers[name] for name in self.weight_names]

    def load_tensors(self, **tensors: Tensor) -> None:
        """Packs the weights from the workload's input tensors, on the GPU that holds them."""
        for name, packed in pack(self.WORKLOAD, self.flags, tensors).items():
            setattr(self, name, packed)

    def _quantised(self, matrices: Tensor) -> dict[str, Tensor]:
        """Rounds [count, N, K] to the layer's format, as the tensors of load_tensors."""
        form = Format.of(shape_of(self.WORKLOAD, self.flags).params)
        return quantised(matrices, form).inputs(form.bits)

    def _load_read(self, tensors: dict[str, Tensor], input_scale: InputScale | None) -> None:
        """load_tensors with the static scales of `input_scale`, or else those among the tensors."""
        act_quant = json.loads(self.flags).get("act-quant", "none")
        weights = {name: tensor for name, tensor in tensors.items() if name not in self.INPUT_SCALES}
        if self.INPUT_SCALES[0] not in self.weight_names:
            if input_scale is not None:
                raise ValueError(f"act_quant={act_quant} has no static scale: leave out input_scale")
            tensors = weights
        elif input_scale is not None:
            device = next(iter(weights.values())).device
            scales = static_scales(input_scale, len(self.INPUT_SCALES)).to(device)
            tensors = weights | dict(zip(self.INPUT_SCALES, scales.split(1), strict=True))
        elif not tensors.keys() >= set(self.INPUT_SCALES):
            raise ValueError(
                f"act_quant={act_quant} needs a calibrated scale: give input_scale, or convert's input_scales"
            )
        self.load_tensors(**tensors)

    def for_kernel(self, x: Tensor) -> Tensor:
        """Casts an input to `kernel_dtype`. An input in a wrong dtype is left for the operator to refuse."""
        is_taken = x.dtype == self.dtype or x.is_floating_point() and torch.is_autocast_enabled()
        return x.to(self.kernel_dtype) if is_taken else x

    def _apply(self, fn: Callable[[Tensor], Tensor], recurse: bool = True) -> "PackedLayer":
        """Tracks casts such as .half() and .to(dtype), which skip uint8 buffers."""
        dtype = fn(self.weight_list()[0].new_empty(0, dtype=self.dtype)).dtype
        if dtype != self.dtype and dtype != self.kernel_dtype and dtype in SIXTEEN_BITS:
            self._switch_kernels(dtype)
        self.dtype = dtype
        super()._apply(fn, recurse)
        return self

    def _switch_kernels(self, dtype: torch.dtype) -> None:
        shape = shape_of(self.WORKLOAD, self.flags)
        for name in self.weight_names:
            self._buffers[name] = repacked(self._buffers[name], name, shape, dtype)
        self.flags = json.dumps(json.loads(self.flags) | {"dtype": dtype_flag(dtype)}, sort_keys=True)
        self.kernel_dtype = dtype

    def description(self) -> dict[str, object]:
        return {
            "layout-version": shape_of(self.WORKLOAD, self.flags).layout_version,
            **json.loads(self.flags),
        }

    def extra_repr(self) -> str:
        return ", ".join(f"{name}={value}" for name, value in json.loads(self.flags).items())

    def get_extra_state(self) -> Tensor:
        """The layer's description as JSON in a uint8 tensor, so that safetensors can store it."""
        # convert replaces save_pretrained on the model that it converts. This check covers a parent of
        # that model, and layers that were swapped in by hand.
        if any(frame.f_code.co_name == "save_pretrained" for frame, _ in traceback.walk_stack(None)):
            refuse_to_save()
        return torch.tensor(list(json.dumps(self.description()).encode()), dtype=torch.uint8, device="cpu")

    def _load_from_state_dict(self, state: dict[str, Tensor], prefix: str, *rest: object) -> None:
        """Refuses a state dict saved with other flags, whose sizes may still match, before loading it."""
        layer, keys = prefix.rstrip(".") or "the layer", {prefix + name: name for name in self.weight_names}
        if prefix + "_extra_state" in state:
            saved, own = json.loads(bytes(state[prefix + "_extra_state"].tolist())), self.description()
            is_older = saved.get("layout-version") == FIRST_LAYOUT
            for name in sorted((saved.keys() | own.keys()) - ({"layout-version"} if is_older else set())):
                theirs, ours = saved.get(name), own.get(name)
                if theirs != ours:
                    raise ValueError(f"{layer} was saved with {name}={theirs}, and this one has {ours}")
            if is_older:
                shape = shape_of(self.WORKLOAD, self.flags)
                state = state | {key: migrated(state[key], keys[key], shape) for key in keys.keys() & state}
        elif keys.keys() & state:  # which strict=False would load
            raise ValueError(
                f"{layer} has no _extra_state, which gives its weights' shape, format and layout"
            )
        self._check_saved_scales(state, prefix)
        super()._load_from_state_dict(state, prefix, *rest)

    def _check_saved_scales(self, saved: dict[str, Tensor], prefix: str = "") -> None:
        """Leaves a missing or misshapen tensor for load_state_dict to report."""
        shape = shape_of(self.WORKLOAD, self.flags)
        scales = (
            (key, spans)
            for name in shape.dtype_dependent
            if (key := prefix + name) in saved and saved[key].shape == (shape.weights[name],)
            for spans in dtype_dependent_spans(saved[key], name, shape)
        )
        check_int4_scales(scales, shape.params)

    def __getstate__(self) -> dict[str, object]:
        return {**super().__getstate__(), "_layout_version": self.description()["layout-version"]}

    def __setstate__(self, state: dict[str, object]) -> None:
        """Migrates a layer that was pickled whole, as by torch.save(model)."""
        version = state.pop("_layout_version", FIRST_LAYOUT)
        super().__setstate__(state)
        shape = shape_of(self.WORKLOAD, self.flags)
        self.__dict__.setdefault("kernel_dtype", shape.dtype)
        self.__dict__.setdefault("dtype", shape.dtype)
        if version == FIRST_LAYOUT:
            for name in self.weight_names:
                self._buffers[name] = migrated(self._buffers[name], name, shape)
            self._check_saved_scales(self._buffers)  # later layouts were checked when they were packed
        elif version != shape.layout_version:
            raise ValueError(
                f"the layer was saved with layout-version={version}, and this one has {shape.layout_version}"
            )

    def set_extra_state(self, state: Tensor) -> None:
        """Does nothing: _load_from_state_dict has checked the extra state."""


def static_scales(input_scale: InputScale, count: int) -> Tensor:
    values = input_scale if isinstance(input_scale, Sequence) else [input_scale]
    scales = torch.cat(
        [torch.as_tensor(value).detach().to("cpu", torch.float32).view(-1) for value in values]
    )
    if len(scales) != count or not (scales.isfinite() & (scales > 0)).all():
        wanted = "a positive number" if count == 1 else "two positive numbers, for gate and up and for down"
        raise ValueError(f"input_scale must be {wanted}")
    return scales


def layer_flags(
    folder: str | os.PathLike[str],
    layer: str,
    weights: str | None,
    group_size: int | None,
    dtype: torch.dtype | None,
    symmetric: bool,
    act_quant: str | None,
) -> dict[str, object]:
    # The path is absolute because the helper process does not follow os.chdir.
    flags = {
        "checkpoint": os.path.abspath(folder),
        "layer": layer,
        "weights": weights,
        "group-size": group_size,
        "symmetric": "yes" if symmetric else None,
        "act-quant": act_quant or "none",
    }
    return {**flags, "dtype": dtype and dtype_flag(dtype)}


def format_of(params: dict[str, str]) -> dict[str, Any]:
    """A case's parameters as a constructor's keywords."""
    return {
        "weights": params["weights"],
        "group_size": int(params["group-size"]) if "group-size" in params else None,
        "symmetric": "symmetric" in params,
        "act_quant": params.get("act-quant"),
        "dtype": DTYPES[params["dtype"]],
    }


def target_of(
    weight: Tensor, dtype: torch.dtype | None, device: Device | None
) -> tuple[torch.dtype, torch.device]:
    """The quantised layer's dtype and device. Both default to the weight's, but the device to a GPU."""
    if (dtype or weight.dtype) not in SIXTEEN_BITS:
        raise TypeError(
            f"a layer works in bfloat16 or float16, and not in {dtype or weight.dtype}: give dtype="
        )
    if weight.is_meta:
        raise ValueError("its weights are on the meta device, and hold no values to quantise")
    if device is None:
        device = weight.device if weight.is_cuda else "cuda"
    return dtype or weight.dtype, packing_device(device)
