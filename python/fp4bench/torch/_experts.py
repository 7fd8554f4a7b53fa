"""The layer of the moe workload."""

import os

import torch
from torch import Tensor, nn

from fp4bench.torch._layer import PackedLayer, format_flags, format_of, layer_flags, target_of
from fp4bench.torch._operators import dtype_flag, refuse_gradients
from fp4bench.torch._transformers import config_of, why_not_experts
from fp4bench.torch._weights import Device, as_checkpoint, read_layer


class Experts(PackedLayer):
    """A whole layer of gated experts: for each token, the sum of its experts' results, times their weights.

    Make one with from_checkpoint or quantize. The constructor makes an empty one, for load_state_dict or
    load_tensors.
    """

    WORKLOAD = "moe"

    def __init__(
        self,
        experts: int,
        hidden: int,
        inter: int,
        weights: str = "int4",
        *,
        group_size: int = 128,
        activation: str = "silu",
        dtype: torch.dtype = torch.bfloat16,
        device: Device | None = None,
    ) -> None:
        flags = {
            "experts": experts,
            "hidden": hidden,
            "inter": inter,
            "activation": activation,
            "dtype": dtype_flag(dtype),
        }
        super().__init__(flags | format_flags(weights, group_size), device)

    @classmethod
    def from_checkpoint(
        cls,
        folder: str | os.PathLike[str],
        layer: str,
        weights: str | None = None,
        *,
        group_size: int | None = None,
        dtype: torch.dtype | None = None,
        device: Device = "cuda",
    ) -> "Experts":
        """Reads a layer as `fp4bench moe --checkpoint` does. `weights` is for one in 16 bits."""
        # Each call brings its own top-k.
        flags = layer_flags(folder, layer, weights, group_size, dtype) | {"top-k": 1}
        params, tensors = read_layer(cls.WORKLOAD, flags, device)
        made = cls(
            int(params["experts"]),
            int(params["hidden"]),
            int(params["inter"]),
            activation=params["activation"],
            device="meta",
            **format_of(params),
        )
        made.load_tensors(**tensors)
        return made

    @classmethod
    def quantize(
        cls,
        experts: nn.Module,
        weights: str = "int4",
        *,
        group_size: int | None = None,
        dtype: torch.dtype | None = None,
        device: Device | None = None,
    ) -> "Experts":
        """Takes a module of transformers 5, whose experts are stacked in gate_up_proj and down_proj."""
        reason = why_not_experts(experts)
        if reason:
            raise ValueError(f"{type(experts).__name__} cannot be converted: {reason}")
        layer = "layers.0.mlp.experts"  # the reader knows experts by such a name
        tensors = {f"{layer}.{name}": tensor for name, tensor in experts.named_parameters()}
        dtype, device = target_of(experts.down_proj, dtype, device)
        with as_checkpoint(tensors, config_of(experts)) as folder:
            return cls.from_checkpoint(
                folder, layer, weights, group_size=group_size, dtype=dtype, device=device
            )

    def forward(self, x: Tensor, expert_ids: Tensor, expert_weights: Tensor) -> Tensor:
        """The last two are [..., top-k]. An id that is no expert's adds nothing."""
        refuse_gradients(x)
        refuse_gradients(expert_weights)
        return torch.ops.fp4bench.experts.default(
            x, expert_ids, expert_weights, self.weight_list(), self.flags
        )
