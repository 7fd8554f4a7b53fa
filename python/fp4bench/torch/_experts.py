"""The layer of the moe workload."""

import json
import os

import torch
from torch import Tensor, nn

from fp4bench.torch._layer import InputScale, PackedLayer, format_flags, format_of, layer_flags, target_of
from fp4bench.torch._operators import dtype_flag, refuse_gradients, shape_of
from fp4bench.torch._transformers import NotExperts, glu_of, matrices_of
from fp4bench.torch._weights import Device, as_text, read_layer

PROJECTIONS = ("gate", "up", "down")
GLU_FLAGS = ("swiglu-limit", "swiglu-alpha")


class Experts(PackedLayer):
    """The experts of an MoE layer: each token gets the routing-weighted sum of its experts' outputs.

    Make one with from_checkpoint or quantize. The constructor makes an empty one, for load_state_dict or
    load_tensors.
    """

    WORKLOAD = "moe"
    INPUT_SCALES = ("x_global_scale", "gated_global_scale")

    def __init__(
        self,
        experts: int,
        hidden: int,
        inter: int,
        weights: str = "int4",
        *,
        group_size: int | None = None,
        symmetric: bool = False,
        act_quant: str | None = None,
        act_order: bool = False,
        activation: str = "silu",
        swiglu_limit: float | None = None,
        swiglu_alpha: float | None = None,
        dtype: torch.dtype = torch.bfloat16,
        device: Device | None = None,
    ) -> None:
        flags: dict[str, object] = {
            "experts": experts,
            "hidden": hidden,
            "inter": inter,
            "act-order": "yes" if act_order else None,
            "activation": activation,
            "dtype": dtype_flag(dtype),
        }
        flags |= format_flags(weights, group_size, symmetric, act_quant)
        if swiglu_limit is not None or swiglu_alpha is not None:
            # Default values are dropped, so that equal layers can load each other's state dicts.
            given = flags | dict(zip(GLU_FLAGS, (swiglu_limit, swiglu_alpha), strict=True))
            params = shape_of(self.WORKLOAD, json.dumps(as_text(given))).params
            flags |= {name: params.get(name) for name in GLU_FLAGS}
        super().__init__(flags, device)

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
    ) -> "Experts":
        """Reads a layer as `fp4bench moe --checkpoint` does. `weights` quantises a 16-bit layer."""
        flags = layer_flags(folder, layer, weights, group_size, dtype, symmetric, act_quant)
        return cls._read(flags, input_scale, device)

    @classmethod
    def _read(cls, flags: dict[str, object], input_scale: InputScale | None, device: Device) -> "Experts":
        params, tensors = read_layer(cls.WORKLOAD, flags | {"top-k": 1}, device)  # set on each call
        limit, alpha = (float(params[name]) if name in params else None for name in GLU_FLAGS)
        made = cls(
            int(params["experts"]),
            int(params["hidden"]),
            int(params["inter"]),
            act_order="act-order" in params,
            activation=params["activation"],
            swiglu_limit=limit,
            swiglu_alpha=alpha,
            device="meta",
            **format_of(params),
        )
        made._load_read(tensors, input_scale)
        return made

    @classmethod
    def quantize(
        cls,
        experts: nn.Module,
        weights: str = "int4",
        *,
        group_size: int | None = None,
        symmetric: bool = False,
        act_quant: str | None = None,
        input_scale: InputScale | None = None,
        dtype: torch.dtype | None = None,
        device: Device | None = None,
    ) -> "Experts":
        """Quantises a transformers 5 module whose experts are stacked in gate_up_proj and down_proj."""
        try:
            glu = glu_of(experts)
        except NotExperts as reason:
            raise NotExperts(f"{type(experts).__name__} cannot be converted: {reason}") from None
        dtype, device = target_of(experts.down_proj, dtype, device)
        gate_up, down = matrices_of(experts)
        count, hidden, inter = down.shape
        made = cls(
            count,
            hidden,
            inter,
            weights,
            group_size=group_size,
            symmetric=symmetric,
            act_quant=act_quant,
            activation=glu.activation,
            swiglu_limit=glu.swiglu_limit,
            swiglu_alpha=glu.alpha,
            dtype=dtype,
            device="meta",
        )
        tensors: dict[str, Tensor] = {}
        for name, stack in zip(PROJECTIONS, (*glu.split(gate_up, 1), down), strict=True):
            own = made._quantised(stack.detach().to(device))
            tensors |= {f"{name}_{kind}": tensor for kind, tensor in own.items()}
        if "down_bias" in made.weight_names:
            biases = (*glu.split(experts.gate_up_proj_bias, 1), experts.down_proj_bias)
            for name, bias in zip(PROJECTIONS, biases, strict=True):
                tensors[f"{name}_bias"] = bias.to(device, dtype)
        made._load_read(tensors, input_scale)
        return made

    def forward(self, x: Tensor, expert_ids: Tensor, expert_weights: Tensor) -> Tensor:
        """expert_ids and expert_weights are [..., top-k]. An id that is out of range contributes nothing."""
        refuse_gradients(x)
        refuse_gradients(expert_weights)
        if x.dtype != self.kernel_dtype and (cast := self.for_kernel(x)).dtype == self.kernel_dtype:
            return self.forward(cast, expert_ids, expert_weights).to(x.dtype)
        return torch.ops.fp4bench.experts.default(
            x, expert_ids, expert_weights, self.weight_list(), self.flags
        )
