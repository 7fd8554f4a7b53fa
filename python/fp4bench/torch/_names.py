"""Translates between a transformers model's module paths and the tensor names in its checkpoints."""

import re
from collections.abc import Collection, Iterable

from torch import nn
from transformers.conversion_mapping import get_model_conversion_mapping
from transformers.core_model_loading import (
    Chunk,
    PrefixChange,
    SplitModulelist,
    WeightConverter,
    WeightRenaming,
    rename_source_key,
)


class Transforms:
    def __init__(self, transforms: Collection[object]) -> None:
        self.renamings = [each for each in transforms if isinstance(each, WeightRenaming)]
        self.converters = [each for each in transforms if isinstance(each, WeightConverter)]


class Paths(Transforms):
    """Finds where transformers would load a stored tensor."""

    def __init__(self, model: nn.Module) -> None:
        super().__init__(get_model_conversion_mapping(model))
        self.state, self.prefix = model.state_dict(), model.base_model_prefix

    def of_tensor(self, name: str) -> tuple[str | None, bool]:
        """Its key in the model, if any, and whether it is merged, split or permuted on the way."""
        for renamings, converters in (self.renamings, self.converters), ([], []):
            key, pattern = rename_source_key(name, renamings, converters, self.prefix, self.state)
            if key in self.state:
                return key, pattern is not None
        return None, False

    def of_layer(self, name: str) -> tuple[str, str] | None:
        """A stored module's path, and its name for the checkpoint reader. A layer's experts share both."""
        experts = re.sub(r"(?<=experts)(\.\d+)?\.\w+$", "", name)
        key, is_converted = self.of_tensor(f"{name}.weight")
        if key is None:
            key, is_converted = self.of_tensor(f"{experts}.down_proj")
        if key is None:
            return None
        path, _, parameter = key.rpartition(".")
        if parameter in ("gate_up_proj", "up_proj", "down_proj"):
            return path, experts
        if is_converted or parameter != "weight":
            raise ValueError(f"{name} is quantised, and transformers rearranges its weights into {key}")
        return path, name


class StoredNames(Transforms):
    """Finds the name under which transformers would save a module."""

    def __init__(self, model: nn.Module) -> None:
        loading = get_model_conversion_mapping(model, add_legacy=False)
        self.loading = [each for each in loading if not isinstance(each, PrefixChange)]
        super().__init__([each.reverse_transform() for each in reversed(self.loading)])

    def _renamed(self, key: str) -> str:
        return str(rename_source_key(key, self.renamings, [], reverse=True)[0]).removesuffix(".weight")

    def of_linear(self, path: str) -> str | None:
        """None if the family's checkpoints have the weights merged, split or permuted."""
        _, pattern = rename_source_key(f"{path}.weight", [], self.converters, reverse=True)
        return self._renamed(f"{path}.weight") if pattern is None else None

    def of_experts(self, path: str, count: int) -> list[list[str]] | None:
        """The names of each expert's gate, up and down, or None if the family's checkpoints stack them."""
        gate_up = self._split(f"{path}.gate_up_proj", (Chunk, SplitModulelist))
        patterns = gate_up + self._split(f"{path}.down_proj", (SplitModulelist,))
        if len(patterns) != 3:
            return None
        return [[self._renamed(each.replace("*", str(i))) for each in patterns] for i in range(count)]

    def _split(self, key: str, operations: Iterable[type]) -> list[str]:
        for converter in self.converters:
            first, pattern = converter.rename_source_key(key)
            if pattern is not None and list(map(type, converter.operations)) == list(operations):
                return [
                    first.replace(converter.target_patterns[0], each) for each in converter.target_patterns
                ]
        return []
