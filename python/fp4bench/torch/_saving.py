"""save_pretrained. The tensors and the config are made here, and transformers writes them."""

import contextlib
import copy
import json
import os
import re
import shutil
import tempfile
import warnings
from collections import defaultdict
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from torch import Tensor, nn
from transformers import PreTrainedModel
from transformers.core_model_loading import revert_weight_conversion
from transformers.modeling_utils import remove_tied_weights_from_state_dict

from fp4bench.torch._compressed import GLOBAL_SCALES, compressed, save_global_scales
from fp4bench.torch._convert import may_be_experts, naming
from fp4bench.torch._experts import PROJECTIONS
from fp4bench.torch._layer import PackedLayer
from fp4bench.torch._linear import Linear
from fp4bench.torch._names import StoredNames
from fp4bench.torch._stored import SIDE_CONFIGS
from fp4bench.torch._transformers import is_transformers_class, output_heads

# What an earlier model in the folder may have left, and a loader would mix with the new one.
WEIGHT_FILES = re.compile(r"model(-\d+-of-\d+)?\.safetensors(\.index\.json)?")
UNDECODED_EXPERTS = (
    "transformers 5.17 on its own fails on these experts or decodes them wrongly, whichever tool wrote them: "
    "load with fp4bench.torch.from_pretrained, or quantise to symmetric integers, mxfp4 or fp8-channel"
)


def save(model: nn.Module, folder: str | os.PathLike[str], max_shard_size: int | str) -> None:
    modules = model.named_modules(remove_duplicate=False)
    layers = {path: module for path, module in modules if isinstance(module, PackedLayer)}
    if not isinstance(model, PreTrainedModel) or not layers:
        raise TypeError("save_pretrained takes a transformers model with fp4bench's layers")
    if getattr(model.base_model, "layers_are_rescaled", False) and model.config.rescale_every > 0:
        raise ValueError(
            "RWKV has rescaled its weights for inference, and a loaded copy would rescale them again: "
            "save it before its first call"
        )
    names = StoredNames(model)
    tensors: dict[str, Tensor] = {}
    targets: dict[str, list[str]] = defaultdict(list)
    for path, layer in layers.items():
        with naming(f"{path} cannot be saved"):
            stored, patterns = stored_names(names, path, layer)
            scheme, matrices = compressed(layer)
        if not isinstance(layer, Linear) and not transformers_decodes_experts(scheme):
            warnings.warn(UNDECODED_EXPERTS, stacklevel=3)
        targets[json.dumps(scheme)] += patterns
        for name, own in zip(stored, matrices, strict=True):
            tensors |= {f"{name}.{kind}": tensor for kind, tensor in own.items()}

    # A shallow copy takes the checkpoint's config, so that the model keeps its own.
    writer = copy.copy(model)
    writer.config, writer._weight_conversions = copy.deepcopy(model.config), names.loading
    writer.config.quantization_config = quantization_config(targets, ignored(model, names))
    if any(isinstance(head, PackedLayer) for head in output_heads(model)):
        for config in writer.config, writer.config.get_text_config(decoder=True):
            config.tie_word_embeddings = False
    tensors |= other_tensors(writer)
    with replacing(Path(folder)) as new:
        PreTrainedModel.save_pretrained(
            writer, new, state_dict=tensors, max_shard_size=max_shard_size, save_original_format=False
        )
        save_global_scales(new, layers)


def transformers_decodes_experts(scheme: Mapping[str, Any]) -> bool:
    """It applies no zero point or global scale to them, and to FP8 only a scale for each row."""
    weights = scheme["weights"]
    strategies = (
        ("channel", "group") if (weights["type"], weights["num_bits"]) != ("float", 8) else ("channel",)
    )
    return bool(weights["symmetric"]) and weights["strategy"] in strategies


def stored_names(names: StoredNames, path: str, layer: PackedLayer) -> tuple[list[str], list[str]]:
    """The name of each of the layer's matrices, and config targets that match them and the module."""
    if isinstance(layer, Linear):
        if (name := names.of_linear(path)) is None:
            raise ValueError("this family's checkpoints rearrange its weights")
        return [name], sorted({name, path})
    experts = names.of_experts(path, int(json.loads(layer.flags)["experts"]))
    if experts is None or "down_bias" in layer.weight_names:
        raise ValueError(
            "compressed-tensors holds experts one by one, and this family's checkpoints stack them"
        )
    stem = experts[0][0].rsplit(".", 2)[0]
    return [name for expert in experts for name in expert], [rf"re:{re.escape(stem)}\.\d+\.\w+$"]


def ignored(model: nn.Module, names: StoredNames) -> list[str]:
    """The matrices that stay in 16 bits. Another tool may make a linear layer of any, such as of a router."""
    paths = set()
    for path, module in model.named_modules(remove_duplicate=False):
        weight = module._parameters.get("weight")
        if weight is not None and weight.dim() == 2 and not isinstance(module, nn.Embedding):
            paths |= {path, names.of_linear(path) or path}
        elif may_be_experts(path, module):
            paths.add(rf"re:{re.escape(path)}\..*")
    return sorted(paths)


def quantization_config(targets: Mapping[str, list[str]], ignore: list[str]) -> dict[str, Any]:
    groups = [
        json.loads(scheme) | {"targets": ["Linear"] if len(targets) == 1 else own}
        for scheme, own in targets.items()
    ]
    layouts = {group["format"] for group in groups}
    return {
        "quant_method": "compressed-tensors",
        "quantization_status": "compressed",
        "format": layouts.pop() if len(layouts) == 1 else "mixed-precision",
        "config_groups": {f"group_{i}": group for i, group in enumerate(groups)},
        "ignore": ignore,
    }


def other_tensors(model: nn.Module) -> dict[str, Tensor]:
    """What is not quantised, under its stored names."""
    state: dict[str, Tensor] = {}
    # Beside a quantization_config, transformers takes separate experts for packed ones. These stay stacked.
    stacks: dict[str, Tensor] = {}
    for path, module in model.named_modules(remove_duplicate=False):
        if is_transformers_class(module, "Llama4TextExperts"):  # but Llama 4's it makes into linear layers
            for name, stack in zip(
                PROJECTIONS, (*module.gate_up_proj.chunk(2, -1), module.down_proj), strict=True
            ):
                stacks |= {
                    f"{path}.{i}.{name}_proj.weight": each.T.cpu().contiguous()
                    for i, each in enumerate(stack.detach())
                }
        elif not isinstance(module, PackedLayer):
            module._save_to_state_dict(
                stacks if may_be_experts(path, module) else state, path and f"{path}.", False
            )
    for key in model._keys_to_ignore_on_save or ():
        state.pop(key, None)
    return dict(revert_weight_conversion(model, remove_tied_weights_from_state_dict(state, model)), **stacks)


@contextlib.contextmanager
def replacing(folder: Path) -> Iterator[Path]:
    """Gives an empty folder, whose files then replace the model in `folder`. A tokenizer's files stay."""
    is_new = not folder.exists()
    folder.mkdir(parents=True, exist_ok=True)
    staging = Path(tempfile.mkdtemp(prefix=".saving-", dir=folder))
    new, old = staging / "new", staging / "old"
    moves: list[tuple[Path, Path]] = []
    try:
        old.mkdir()
        yield new
        written = sorted(os.listdir(new))
        stale = {*written, *SIDE_CONFIGS, GLOBAL_SCALES}
        moves += [
            (file, old / file.name)
            for file in folder.iterdir()
            if file.name in stale or WEIGHT_FILES.fullmatch(file.name)
        ]
        moves += [(new / name, folder / name) for name in written]
        for source, target in moves:
            os.replace(source, target)
    except BaseException:
        for source, target in reversed(moves):
            if not os.path.lexists(source):
                os.replace(target, source)
        shutil.rmtree(staging)  # not reached if an old file could not be put back
        if is_new:
            folder.rmdir()
        raise
    shutil.rmtree(staging)
