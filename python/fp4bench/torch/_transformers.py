"""What the package knows of transformers' layers."""

import contextlib
import itertools
import math
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional


def is_transformers_class(module: nn.Module, name: str) -> bool:
    return type(module).__name__ == name and type(module).__module__.startswith("transformers")


def is_conv1d(module: nn.Module) -> bool:
    """GPT-2's linear layer, whose weight is [in_features, out_features]."""
    return is_transformers_class(module, "Conv1D")


def is_linear(module: nn.Module) -> bool:
    """Accepts only known classes without extra tensors, as any other may compute something else."""
    is_known = type(module) is nn.Linear or is_conv1d(module) or is_transformers_class(module, "FalconLinear")
    if not is_known:
        return False
    tensors = {name for name, _ in itertools.chain(module.named_parameters(), module.named_buffers())}
    return tensors - {"bias"} == {"weight"}


def output_heads(model: nn.Module) -> list[nn.Module]:
    """The layers that give logits over the vocabulary, whatever their names."""
    heads: list[nn.Module] = []
    for module in model.modules():
        # A model that has no head may lack the attribute that the method reads.
        with contextlib.suppress(AttributeError, NotImplementedError):
            found = module.get_output_embeddings()
            heads += found.modules() if isinstance(found, nn.Module) else []
    return heads


class NotExperts(ValueError):
    """A module that does not compute what the moe workload does."""


GATE_FUNCTIONS = {
    "silu": functional.silu,
    "gelu": functional.gelu,
    "gelu-tanh": lambda gate: functional.gelu(gate, approximate="tanh"),
}


class GLU(NamedTuple):
    """How experts combine gate and up, in moe's terms."""

    activation: str
    limit: float
    alpha: float | None
    interleaved: bool

    def split(self, gate_up: Tensor, axis: int) -> tuple[Tensor, ...]:
        if self.interleaved:
            return tuple(gate_up.unflatten(axis, (-1, 2)).unbind(axis % gate_up.dim() + 1))
        return tuple(gate_up.chunk(2, axis))

    def __call__(self, gate_up: Tensor) -> Tensor:
        gate, up = self.split(gate_up, -1)
        if self.limit:
            gate, up = gate.clamp(max=self.limit), up.clamp(-self.limit, self.limit)
        if self.alpha is None:
            return GATE_FUNCTIONS[self.activation](gate) * up
        return (up + 1) * gate * torch.sigmoid(self.alpha * gate)

    @property
    def swiglu_limit(self) -> float | None:
        return None if self.activation.startswith("gelu") else self.limit

    def flags(self) -> dict[str, object]:
        return {"activation": self.activation, "swiglu-limit": self.swiglu_limit, "swiglu-alpha": self.alpha}


BIASES = {"gate_up_proj_bias", "down_proj_bias"}


def glu_of(experts: nn.Module) -> GLU:
    """Identifies the module's GLU by running it against each that moe supports, or raises NotExperts."""
    parameters = {name for name, _ in experts.named_parameters()}
    if not hasattr(experts, "_apply_gate") or not parameters >= {"gate_up_proj", "down_proj"}:
        raise NotExperts("it is not a layer of gated experts from transformers 5")
    others = parameters - {"gate_up_proj", "down_proj"}
    if others and others != BIASES:
        raise NotExperts(f"it has the parameter {min(others - BIASES or others)}, which moe does not apply")
    gate_up, down = matrices_of(experts)
    if gate_up.shape != (down.shape[0], 2 * down.shape[2], down.shape[1]):
        raise NotExperts("the shapes of gate_up_proj and down_proj do not suit each other")
    with torch.no_grad():
        glu = match_gate(experts, gate_up.shape[1], biased=bool(others))
        if not gate_up.is_meta:
            check_forward(experts, glu)
    return glu


def activation_flags(experts: nn.Module) -> dict[str, object]:
    """moe's flags for the module's GLU, or for squared ReLU with no gate."""
    if {name for name, _ in experts.named_parameters()} == {"up_proj", "down_proj"} and hasattr(
        experts, "act_fn"
    ):
        probe = torch.linspace(-100, 100, 64, device="cpu")
        if torch.allclose(experts.act_fn(probe.clone()), probe.relu().square()):
            return {"activation": "relu2"}
    return glu_of(experts).flags()


def matrices_of(experts: nn.Module) -> tuple[Tensor, Tensor]:
    """gate_up_proj and down_proj, each as [experts, outputs, inputs]."""
    if getattr(experts, "is_transposed", False):
        return experts.gate_up_proj.mT, experts.down_proj.mT
    return experts.gate_up_proj, experts.down_proj


def setting(experts: nn.Module, name: str) -> float | None:
    value = getattr(experts, name, getattr(experts, "swiglu_" + name, None))
    return float(value) if isinstance(value, int | float) and 0 < value < math.inf else None


def match_gate(experts: nn.Module, width: int, biased: bool) -> GLU:
    limit, alpha = setting(experts, "limit") or 0.0, setting(experts, "alpha")
    forms: list[tuple[str, float, float | None]] = []
    if alpha is not None:
        forms.append(("gpt-oss" if biased else "swigluoai", limit, alpha))
    if not biased:
        forms += [("silu", limit, None), *((name, 0.0, None) for name in GATE_FUNCTIONS)]
    # The probe's magnitudes lie on both sides of any clamp.
    probe = torch.randn(64, width, generator=torch.Generator().manual_seed(0), device="cpu")
    probe *= torch.logspace(-1, 4, 64, device="cpu")[:, None]
    wanted = experts._apply_gate(probe.clone())
    for form, interleaved in itertools.product(forms, (False, True)):
        glu = GLU(*form, interleaved)
        got = glu(probe)
        if got.shape == wanted.shape and ((got - wanted).abs() <= 1e-5 * got.abs().amax(1, True)).all():
            return glu
    raise NotExperts("its activation, its clamp or its biases are of a form that moe does not compute")


def check_forward(experts: nn.Module, glu: GLU) -> None:
    """Runs forward to catch other differences, such as a routing weight applied to the input."""
    gate_up, down = matrices_of(experts)
    x = torch.randn(4, down.shape[1], generator=torch.Generator().manual_seed(0), device="cpu").to(down)
    ids = torch.zeros((4, 1), dtype=torch.int64, device=x.device)
    shares = torch.tensor([[0.25], [0.5], [1], [2]], device=x.device).to(x)
    biases = [getattr(experts, name, None) for name in ("gate_up_proj_bias", "down_proj_bias")]

    def project(rows: Tensor, matrix: Tensor, bias: Tensor | None) -> Tensor:
        return functional.linear(rows, matrix[0].float(), None if bias is None else bias[0].float())

    wanted = shares * project(glu(project(x.float(), gate_up, biases[0])), down, biases[1])
    try:
        # The eager implementation runs on any device. The configured one may need a GPU or a download.
        forward = getattr(type(experts).forward, "__wrapped__", type(experts).forward)
        error = (forward(experts, x, ids, shares).float() - wanted).norm()
    except (TypeError, RuntimeError, IndexError) as failure:
        raise NotExperts(f"its forward does not take tokens, expert ids and weights: {failure}") from None
    if error > 0.05 * wanted.norm():
        raise NotExperts("its output is not the sum of its experts' results, times their routing weights")
