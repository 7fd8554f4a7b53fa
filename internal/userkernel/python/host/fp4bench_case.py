"""One case of a custom workload: its shapes, its inputs, and the answers to them."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import torch
from fp4bench_definition import Definition, Sizes, Tensors, is_real, widened
from fp4bench_devices import Refusal
from fp4bench_errors import ROUNDING_NOISE, Truth, Typical, compare_codes, compare_values
from fp4bench_tensors import DTYPE_NAMES, bytes_of

Json = dict[str, Any]

# A tiny case may repeat itself by chance, and needs many draws to show its typical error.
MOST_DRAWS, TYPICAL_VALUES = 64, 1024
# A reference with a larger relative error would let any output pass.
MOST_ERROR = 0.5
# How many times the reference's error a kernel may have, in an output and in decode's values.
MARGIN, DECODED_MARGIN = 2.0, 1.15


def specs_of(tensors: Tensors) -> list[Json]:
    return [{"Name": name, "DType": DTYPE_NAMES[t.dtype], "Shape": [*t.shape]} for name, t in tensors.items()]


def same_bytes(a: Tensors, b: Tensors) -> bool:
    return all(torch.equal(bytes_of(a[name]), bytes_of(b[name])) for name in a)


def stack(tensors: list[torch.Tensor]) -> torch.Tensor:
    if len(tensors) == 1:
        return tensors[0][None]
    # Not every PyTorch concatenates FP8.
    return torch.stack([t.float() if t.is_floating_point() and not is_real(t) else t for t in tensors])


@dataclass
class Answer:
    """What one pass's outputs are compared with."""

    outputs: Tensors
    # The outputs that decode does not take, from the reference on widened inputs.
    wide: Tensors
    # exact's values, and decode's of the reference's outputs.
    exact: Tensors
    decoded: Tensors


class Case:
    """It keeps no tensor, which would count as a kernel's memory."""

    def __init__(self, definition: Definition, sizes: Sizes, seed: int) -> None:
        self.definition, self.sizes, self.seed = definition, sizes, seed
        self.typical: dict[tuple[str, bool], Typical] = {}
        weights = self.weights()
        activations = definition.activations(sizes, weights, seed + 1)
        outputs = definition.make("reference", {**sizes, **weights, **activations})
        self.specs = {
            "weights": specs_of(weights),
            "activations": specs_of(activations),
            "reference": specs_of(outputs),
        }
        self.names = {*sizes, *weights, *activations}

    def weights(self) -> Tensors:
        return self.definition.weights(self.sizes, self.seed)

    def steady(self, function: str, made: Tensors) -> Tensors:
        if specs_of(made) != self.specs[function]:
            raise self.definition.refusal(function, "returns other names, types or shapes for the same sizes")
        return made

    def activations(self, weights: Tensors, seed: int) -> Tensors:
        return self.steady("activations", self.definition.activations(self.sizes, weights, seed))

    def decode(self, inputs: Tensors, outputs: Tensors) -> Tensors:
        decoded = self.definition.call("decode", {**self.sizes, **inputs, **outputs})
        return {name: tensor if is_real(tensor) else tensor.double() for name, tensor in decoded.items()}

    def answer(self, inputs: Tensors, wide_inputs: Tensors) -> Answer:
        d, wide_inputs = self.definition, {**self.sizes, **wide_inputs}
        outputs = self.steady("reference", d.make("reference", {**self.sizes, **inputs}))
        exact = d.call("exact", wide_inputs) if "exact" in d.functions else {}
        decoded = self.decode(inputs, outputs) if "decode" in d.functions else {}
        plain = [name for name in outputs if not (decoded and name in d.signatures["decode"]["names"])]
        if decoded and len(plain) == len(outputs):
            raise d.refusal("decode", f"names none of the outputs, which are {', '.join(outputs)}")
        for name, values in decoded.items():
            if name not in exact or exact[name].shape != values.shape:
                raise d.refusal(
                    "decode", f"returns {name} {[*values.shape]}, and exact returns no such tensor"
                )
        wide = {name: tensor for name, tensor in exact.items() if name not in decoded}
        for name, values in wide.items():
            if name not in plain or not is_real(outputs[name]) or values.shape != outputs[name].shape:
                raise d.refusal(
                    "exact", f"returns {name} {[*values.shape]}, which no real output or decode has"
                )
        if any(name not in wide for name in plain):
            wide = self.widened_reference(wide_inputs, outputs) | wide
        return Answer(outputs, {name: wide[name] for name in plain}, exact, decoded)

    def widened_reference(self, wide_inputs: Mapping[str, Any], outputs: Tensors) -> Tensors:
        try:
            wide = self.definition.call("reference", wide_inputs)
        except Refusal as refusal:
            raise Refusal(
                f"{refusal}, with its inputs widened to f64: allow those, or define exact"
            ) from None
        for name, tensor in outputs.items():
            other = wide.get(name)
            if (
                other is None
                or other.shape != tensor.shape
                or other.dtype != tensor.dtype
                and not is_real(other)
            ):
                raise self.definition.refusal(
                    "reference", f"returns another {name} for f64 inputs: define exact"
                )
        return wide

    def truths(self, answers: list[Answer]) -> dict[tuple[str, bool], Truth]:
        """Has each real output, and each of decode's values. The key's flag marks the latter."""
        pairs = {
            (name, True): [(a.exact[name], a.decoded[name]) for a in answers] for name in answers[0].decoded
        }
        for name in answers[0].wide:
            if is_real(answers[0].outputs[name]):
                pairs[name, False] = [(a.wide[name], a.outputs[name]) for a in answers]
        truths = {}
        for (name, decoded), each in pairs.items():
            exact, reference = (stack([*side]) for side in zip(*each, strict=True))
            rounding = ROUNDING_NOISE * torch.finfo(exact.dtype).eps if exact.element_size() == 2 else 0.0
            for function, values in (
                ("decode" if decoded else "reference", reference),
                ("exact" if name in answers[0].exact else "reference", exact),
            ):
                if not values.isfinite().all():
                    raise self.definition.refusal(function, f"returns NaN or infinity in {name}")
            truths[name, decoded] = Truth(exact.double(), reference.double(), rounding)
        return truths

    def vet(self) -> None:
        """Refuses a definition under which a wrong kernel could pass, and measures its typical error."""
        d, weights = self.definition, self.weights()
        wide_weights = widened(weights)
        first: tuple[Tensors, Tensors] | None = None
        inputs_vary = outputs_vary = False
        for draw in range(MOST_DRAWS):
            activations = self.activations(weights, self.seed + 1 + draw)
            answer = self.answer(weights | activations, wide_weights | widened(activations))
            for name, tensor in answer.outputs.items():
                if tensor.is_floating_point() and not tensor.float().isfinite().all():
                    raise d.refusal("reference", f"returns NaN or infinity in {name}")
            for key, truth in self.truths([answer]).items():
                self.typical.setdefault(key, Typical()).add(truth)
            first = first or (activations, answer.outputs)
            inputs_vary = inputs_vary or not same_bytes(first[0], activations)
            outputs_vary = outputs_vary or not same_bytes(first[1], answer.outputs)
            if inputs_vary and outputs_vary and all(t.count >= TYPICAL_VALUES for t in self.typical.values()):
                break
        if not inputs_vary:
            raise d.refusal(
                "activations", "gives the same values twice: use torch's generator, and set no seed"
            )
        if not outputs_vary:
            raise d.refusal("reference", "is constant: it gives the same outputs for other activations")
        for (name, decoded), typical in self.typical.items():
            if typical.relative > MOST_ERROR or typical.signal_power == 0 < typical.error_power:
                fault = f"gives {name} so far from its exact values that any kernel would pass"
                raise d.refusal("decode" if decoded else "reference", fault)

    def compare(
        self, weights: Tensors, activations: Tensors, got: Tensors, tolerance: float
    ) -> Iterator[Json]:
        """activations and got have the passes as their first axis."""
        wide_weights, answers, decoded = widened(weights), [], []
        for i in range(len(next(iter(got.values())))):
            own = {name: tensor[i] for name, tensor in activations.items()}
            answers.append(self.answer(weights | own, wide_weights | widened(own)))
            if answers[i].decoded:
                decoded.append(self.decode(weights | own, {name: tensor[i] for name, tensor in got.items()}))
        for (name, is_decoded), truth in self.truths(answers).items():
            values = stack([each[name] for each in decoded]) if is_decoded else got[name]
            typical, margin = self.typical[name, is_decoded], DECODED_MARGIN if is_decoded else MARGIN
            for measured in compare_values(values, truth, typical, margin, tolerance):
                yield {"name": name, "decoded": is_decoded, "typical": typical.relative, **measured}
        for name in answers[0].wide:
            if not is_real(got[name]):
                right = stack([a.outputs[name] for a in answers]), stack([a.wide[name] for a in answers])
                yield {"name": name, **compare_codes(got[name], *right)}
