# PyTorch's grouped GEMMs, with the sort, the activation and the sum under torch.compile. It has FP8 ones with a
# scale for each row and column, and bf16 ones, for which any other weights are dequantised beforehand.
#
# fp4bench workload: moe
# fp4bench requires: compute_capability == 90, dtype == "bf16", activation != "relu2", act_quant == "none" || act_quant == "fp8-token" && weights == "fp8-channel", hidden % 16 == 0 && inter % 16 == 0, experts < 1024, FAST_ACCUM == "False" || act_quant != "none"
# fp4bench sweep: FAST_ACCUM=False,True
import torch

from unpacking import unpack

E2M1 = [sign * value for sign in (1, -1) for value in (0, 0.5, 1, 1.5, 2, 3, 4, 6)]


def dequantise(given: dict[str, torch.Tensor], weights: str, k: int, group: int) -> torch.Tensor:
    """One expert's projection, as bf16 [N, K]."""
    if weights == "16bit":
        return given["w"]
    scales = given["scales"]
    if weights in ("int4", "int8"):
        bits = int(weights.removeprefix("int"))
        zeros = unpack(given["qzeros"], bits, len(scales)).repeat_interleave(group, 1)[:, :k]
        values, scales = unpack(given["qweight"], bits, k).float() - zeros, scales.T
    elif weights in ("mxfp4", "nvfp4"):
        codes = torch.stack([given["codes"] & 15, given["codes"] >> 4], dim=2).flatten(1)
        values = torch.tensor(E2M1, device=codes.device)[codes.int()]
    else:
        values = given["codes"].float()
    if weights == "nvfp4":
        scales = scales.view(torch.float8_e4m3fn).float() * given["global_scale"]
    elif weights in ("mxfp4", "mxfp8"):
        scales = scales.view(torch.float8_e8m0fnu).float()
    elif weights == "fp8":
        scales = scales.repeat_interleave(128, 0)[: len(values)]
    if scales.shape[1] > 1:
        scales = scales.repeat_interleave(group, 1)[:, :k]
    return (values * scales).bfloat16()


def prepare(
    weights: str, act_quant: str, experts: int, hidden: int, inter: int, group: int, **given: torch.Tensor
) -> dict[str, torch.Tensor | None]:
    def expert(projection: str, index: int, k: int) -> torch.Tensor:
        own = {n.removeprefix(projection): t[index] for n, t in given.items() if n.startswith(projection)}
        return dequantise(own, weights, k, group)

    made = {"bias_1": None, "bias_2": given.get("down_bias"), "scale_1": None, "scale_2": None}
    if "gate_bias" in given:
        made["bias_1"] = torch.cat([given["gate_bias"], given["up_bias"]], dim=1)
    if act_quant == "none":
        both = [torch.cat([expert("gate_", e, hidden), expert("up_", e, hidden)]) for e in range(experts)]
        down = [expert("down_", e, inter) for e in range(experts)]
        return made | {"weight_1": torch.stack(both), "weight_2": torch.stack(down)}
    return made | {
        "weight_1": torch.cat([given["gate_codes"], given["up_codes"]], dim=1),
        "scale_1": torch.cat([given["gate_scales"], given["up_scales"]], dim=1).squeeze(2),
        "weight_2": given["down_codes"],
        "scale_2": given["down_scales"].squeeze(2),
    }


def operand(rows: torch.Tensor, fp8: bool) -> tuple[torch.Tensor, torch.Tensor | None]:
    if not fp8:
        return rows.bfloat16(), None
    scales = (rows.abs().amax(1).float() / 448).clamp(min=1e-12)
    return (rows / scales[:, None]).to(torch.float8_e4m3fn), scales


@torch.compile(fullgraph=True)
def route(x: torch.Tensor, expert_ids: torch.Tensor, experts: int, fp8: bool) -> tuple[torch.Tensor, ...]:
    """Ids of -1 sort last, past the end of every group."""
    ids = torch.where(expert_ids < 0, experts, expert_ids).flatten()
    owners, order = ids.sort()
    ends = (ids <= torch.arange(experts, device=x.device)[:, None]).sum(1, dtype=torch.int32)
    places = torch.empty_like(order).scatter(0, order, torch.arange(len(order), device=x.device))
    rows = operand(x[order // expert_ids.shape[1]], fp8)
    return rows, ends, owners.clamp(max=experts - 1), places.view_as(expert_ids)


@torch.compile(fullgraph=True)
def glu(
    both: torch.Tensor,
    bias: torch.Tensor | None,
    owners: torch.Tensor,
    activation: str,
    limit: float,
    alpha: float,
    fp8: bool,
) -> tuple[torch.Tensor, torch.Tensor | None]:
    gate, up = (both.float() if bias is None else both.float() + bias[owners]).chunk(2, dim=1)
    if limit:
        gate, up = gate.clamp(max=limit), up.clamp(-limit, limit)
    if activation == "silu":
        return operand(torch.nn.functional.silu(gate) * up, fp8)
    if activation in ("gelu", "gelu-tanh"):
        approximate = "none" if activation == "gelu" else "tanh"
        return operand(torch.nn.functional.gelu(gate, approximate=approximate) * up, fp8)
    return operand(gate * torch.sigmoid(alpha * gate) * (up + 1), fp8)


@torch.compile(fullgraph=True)
def combine(
    down: torch.Tensor,
    bias: torch.Tensor | None,
    places: torch.Tensor,
    ids: torch.Tensor,
    shares: torch.Tensor,
) -> torch.Tensor:
    rows = down[places].float() if bias is None else down[places].float() + bias[ids]
    return torch.where(ids[..., None] < 0, 0, rows * shares[..., None]).sum(1).bfloat16()


def run(
    x: torch.Tensor,
    expert_ids: torch.Tensor,
    expert_weights: torch.Tensor,
    weight_1: torch.Tensor,
    weight_2: torch.Tensor,
    scale_1: torch.Tensor | None,
    scale_2: torch.Tensor | None,
    bias_1: torch.Tensor | None,
    bias_2: torch.Tensor | None,
    activation: str,
    swiglu_limit: float,
    swiglu_alpha: float,
    FAST_ACCUM: bool,
) -> torch.Tensor:
    fp8 = scale_1 is not None
    rows, ends, owners, places = route(x, expert_ids, len(weight_1), fp8)

    def multiply(
        a: torch.Tensor, a_scales: torch.Tensor, w: torch.Tensor, scale: torch.Tensor
    ) -> torch.Tensor:
        if not fp8:
            return torch._grouped_mm(a, w.mT, ends)
        return torch._scaled_grouped_mm(
            a, w.mT, a_scales, scale, ends, out_dtype=x.dtype, use_fast_accum=FAST_ACCUM
        )

    both = multiply(rows[0], rows[1], weight_1, scale_1)
    gated, scales = glu(both, bias_1, owners, activation, swiglu_limit, swiglu_alpha, fp8)
    return combine(multiply(gated, scales, weight_2, scale_2), bias_2, places, expert_ids, expert_weights)
