"""from_pretrained. transformers loads all but the quantised layers, and calls Loader as its quantiser."""

import copy
import dataclasses
import os
import re
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

import torch
import transformers
from torch import Tensor, nn
from transformers.core_model_loading import ConversionOps
from transformers.modeling_utils import local_torch_dtype
from transformers.quantizers import HfQuantizer, register_quantizer
from transformers.utils import cached_file
from transformers.utils.quantization_config import QuantizationConfigMixin

from fp4bench.torch import _weights
from fp4bench.torch._compressed import GLOBAL_SCALES, restore_global_scales
from fp4bench.torch._convert import chosen_modules, finish, naming, replacement
from fp4bench.torch._layer import InputScale, PackedLayer
from fp4bench.torch._linear import Linear
from fp4bench.torch._stored import SIDE_CONFIGS, StoredLayer, quantised_layers
from fp4bench.torch._transformers import is_linear

HUB_KEYWORDS = (
    "cache_dir",
    "force_download",
    "local_files_only",
    "proxies",
    "revision",
    "subfolder",
    "token",
)
# These load other weights than the folder's, or spread them over devices.
REFUSED_KEYWORDS = {
    "distributed_config", "gguf_file", "ignore_mismatched_sizes", "key_mapping", "max_memory",
    "offload_folder", "output_loading_info", "quantization_config", "state_dict", "tp_plan", "variant",
}  # fmt: skip


@dataclasses.dataclass
class Request:
    weights: str | None
    group_size: int | None
    symmetric: bool
    act_quant: str | None
    input_scales: Mapping[str, InputScale]
    skip: Collection[str]
    include: Collection[str]
    fuse: bool


def load(name: str, request: Request, device: _weights.Device | None, kwargs: dict[str, Any]) -> nn.Module:
    if refused := REFUSED_KEYWORDS & kwargs.keys():
        raise TypeError(f"fp4bench's from_pretrained does not take {min(refused)}")
    place = _weights.packing_device(one_device(device, kwargs.pop("device_map", None)))
    dtype = kwargs.pop("dtype", None) or kwargs.pop("torch_dtype", None) or "auto"
    hub = {keyword: kwargs.pop(keyword) for keyword in HUB_KEYWORDS if keyword in kwargs}
    remote = {"trust_remote_code": kwargs.pop("trust_remote_code", None)}
    if (config := kwargs.pop("config", None)) is None:
        config, kwargs = transformers.AutoConfig.from_pretrained(
            name, return_unused_kwargs=True, **hub, **remote, **kwargs
        )
        kwargs.pop("name_or_path", None)
    config, claims_quantisation = without_quantisation(config)
    for file in (*SIDE_CONFIGS, GLOBAL_SCALES):  # which transformers would not download
        cached_file(name, file, _raise_exceptions_for_missing_entries=False, **hub)

    settings = Settings(request, place, dtype != "auto", claims_quantisation)
    try:
        model, report = model_class(config).from_pretrained(
            name,
            config=config,
            dtype=dtype,
            quantization_config=settings,
            output_loading_info=True,
            **hub,
            **remote,
            **kwargs,
        )
    except Escape as escape:
        raise escape.args[0] from None
    if report["missing_keys"]:
        raise ValueError(f"{name} has no weights for {min(report['missing_keys'])}")
    loader: Loader = model.hf_quantizer
    return loader.finish(model)


def one_device(device: _weights.Device | None, device_map: object) -> Any:  # noqa: ANN401
    places = set(device_map.values()) if isinstance(device_map, dict) else {device_map}
    places = (places | {device}) - {None, "auto"}
    if len(places) > 1:
        raise ValueError("a model is loaded onto one GPU: give that as device=")
    return places.pop() if places else "cuda"


def without_quantisation(config: Any) -> tuple[Any, bool]:  # noqa: ANN401
    """A copy for which transformers looks for no quantisation library, and whether it named one."""
    config = copy.deepcopy(config)
    named = [
        vars(part).pop("quantization_config", None) for part in (config, config.get_text_config(decoder=True))
    ]
    return config, any(named)


def model_class(config: Any) -> Any:  # noqa: ANN401
    is_remote = not type(config).__module__.startswith("transformers.")
    named = None if is_remote else getattr(transformers, (config.architectures or [""])[0], None)
    return named or transformers.AutoModelForCausalLM


class Settings(QuantizationConfigMixin):
    """What transformers takes for a quantisation config, and hands to Loader."""

    quant_method = "fp4bench"

    def __init__(
        self, request: Request, device: torch.device, has_dtype: bool, claims_quantisation: bool
    ) -> None:
        self.request, self.device = request, device
        self.has_dtype, self.claims_quantisation = has_dtype, claims_quantisation

    def to_dict(self) -> dict[str, str]:
        return {"quant_method": self.quant_method}


class Escape(BaseException):
    """Carries an error past transformers, which would log an Exception and load the rest in 16 bits."""


@register_quantizer(Settings.quant_method)
class Loader(HfQuantizer):
    is_trainable = False

    def __init__(self, settings: Settings, **kwargs: object) -> None:
        super().__init__(settings, **kwargs)
        self.settings, self.request = settings, settings.request
        self.swaps: dict[nn.Module, PackedLayer | None] = {}
        # The 16-bit modules that are still to be quantised, with their paths.
        self.waiting: dict[nn.Module, list[str]] = {}
        # A quantised router or embedding keeps its module, which is given the dequantised weights.
        self.dense: dict[nn.Module, Linear] = {}
        self.watcher = Watcher(self)

    def is_serializable(self) -> bool:
        return False

    def _process_model_before_weight_loading(
        self, model: nn.Module, checkpoint_files: list[str], **_kwargs: object
    ) -> None:
        self.folder = Path(os.path.abspath(checkpoint_files[0])).parent
        stored = quantised_layers(model, checkpoint_files)
        self.shapes = {key: tensor.shape for key, tensor in model.state_dict().items()}
        self.tied = {owner(model, key) for pair in model.all_tied_weights_keys.items() for key in pair}
        if stored and self.request.weights:
            raise ValueError("the checkpoint is quantised, and keeps its own values: leave out weights=")
        if stored:
            # transformers has made the meta device and the model's dtype the defaults.
            with torch.device("cpu"), local_torch_dtype(torch.float32):
                self.read(model, stored)
        elif self.settings.claims_quantisation:
            raise ValueError("the config has a quantization_config, but no layer's tensors are quantised")
        elif self.request.weights:
            self.waiting = chosen_modules(model, self.request.skip, self.request.include, None)
        else:
            raise ValueError("the checkpoint is not quantised: give a format as weights=")

    def read(self, model: nn.Module, stored: Mapping[str, StoredLayer]) -> None:
        layers = {}
        for path, layer in stored.items():
            with naming(path):
                layers[path] = layer.read(
                    model.get_submodule(path),
                    self.request.act_quant,
                    self.request.input_scales.get(path),
                    self.settings.device,
                    self.settings.has_dtype,
                )
        restore_global_scales(self.folder, layers)
        self.swaps |= {model.get_submodule(path): layer for path, layer in layers.items()}
        for target, source in list(model.all_tied_weights_keys.items()):
            follower, leader = owner(model, target), owner(model, source)
            if leader in self.swaps and is_linear(leader) and is_linear(follower):
                self.swaps.setdefault(follower, self.swaps[leader])
            if follower in self.swaps or leader in self.swaps:
                del model.all_tied_weights_keys[target]
        self.dense = {
            module: packed
            for module, packed in self.swaps.items()
            if isinstance(packed, Linear) and not is_linear(module)
        }
        for module in self.swaps:
            hollow(module)
        # transformers would report the tensors that were just read as unexpected.
        prefix = f"{model.base_model_prefix}."
        names = {name.removeprefix(prefix) for path in stored for name in (path, stored[path].name)}
        read = rf"^({re.escape(prefix)})?({'|'.join(map(re.escape, names))})\."
        model._keys_to_ignore_on_load_unexpected = {read, *(model._keys_to_ignore_on_load_unexpected or ())}

    def param_needs_quantization(self, *_args: object, **_kwargs: object) -> bool:
        return bool(self.waiting)

    def get_quantize_ops(self) -> ConversionOps:
        return self.watcher

    def quantise(self, module: nn.Module) -> None:
        paths, request = self.waiting.pop(module), self.request
        self.check_shapes(module, f"{paths[0]}.")
        options = {
            "group_size": request.group_size,
            "symmetric": request.symmetric,
            "act_quant": request.act_quant,
            "device": self.settings.device,
        }
        self.swaps[module] = replacement(module, paths, str(request.weights), request.input_scales, options)
        if self.swaps[module]:
            hollow(module)

    def check_shapes(self, module: nn.Module, prefix: str) -> None:
        """transformers checks none when it has a quantiser."""
        for key, tensor in module.state_dict(prefix=prefix).items():
            if tensor.shape != self.shapes.get(key, tensor.shape):
                raise ValueError(f"{key} is {list(tensor.shape)}, and {list(self.shapes[key])} by the config")

    def postprocess_model(self, model: nn.Module, **_kwargs: object) -> None:
        """Leaves all to `finish`, which follows the check for missing weights."""

    def finish(self, model: nn.Module) -> nn.Module:
        self.check_shapes(model, "")
        for module in list(self.waiting):
            self.quantise(module)
        for module, packed in self.dense.items():
            del self.swaps[module]
            module.weight = nn.Parameter(packed.dequantize().to(module.weight.dtype))
            if packed.bias is not None:
                module.bias = nn.Parameter(packed.bias)
        for module in filter(self.swaps.get, self.swaps):
            for name in [
                name for name, value in vars(module).items() if isinstance(value, Tensor) and value.is_meta
            ]:
                delattr(module, name)
        # The model is now as convert leaves one, and transformers need not treat it as quantised.
        self.remove_quantization_config(model)
        del self.watcher  # a cycle, which would keep the layers alive
        return finish(model.to(self.settings.device), self.swaps, self.request.fuse)


class Watcher(ConversionOps):
    """Sees each tensor before the model takes it, and quantises the modules that earlier ones completed."""

    def __init__(self, loader: Loader) -> None:
        self.loader, self.latest = loader, list[nn.Module]()

    def convert(self, tensors: dict[str, Any], model: nn.Module, **_kwargs: object) -> dict[str, Any]:
        try:
            for module in self.latest:
                is_loaded = not any(parameter.is_meta for parameter in module.parameters())
                if is_loaded and module in self.loader.waiting and module not in self.loader.tied:
                    self.loader.quantise(module)
        except Exception as error:
            raise Escape(error) from error
        self.latest = [owner(model, key) for key in tensors]
        return tensors


def owner(model: nn.Module, key: str) -> nn.Module:
    return model.get_submodule(key.rpartition(".")[0])


def hollow(module: nn.Module) -> None:
    """Frees a module's parameters. Meta tensors stay as attributes, for transformers' initialisers."""
    for name, parameter in list(module.named_parameters(recurse=False)):
        if name in ("weight", "bias") or name.startswith(("gate_up_proj", "up_proj", "down_proj")):
            delattr(module, name)
            setattr(module, name, torch.empty_like(parameter, device="meta"))
