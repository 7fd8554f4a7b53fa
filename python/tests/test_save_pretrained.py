"""Saving whole models. It runs on a GPU if there is one."""

import copy
import json
import os
import pickle

import on_cpu
import pytest
import torch
from safetensors.torch import load_file

from fp4bench.torch import Linear, convert, from_pretrained, save_pretrained

transformers = pytest.importorskip("transformers")
from test_from_pretrained import whole
from tiny_models import error, packed_layers, small_model, tokens

pytestmark = pytest.mark.filterwarnings("ignore:transformers 5.17 on its own")

DENSE = [
    *({"weights": name} for name in ("int4", "nvfp4", "mxfp4", "fp8", "fp8-channel", "mxfp8")),
    {"weights": "int2", "group_size": 32, "include": "lm_head"},
    {"weights": "int8", "group_size": -1, "symmetric": True, "act_quant": "int8-token"},
    {"weights": "fp8", "act_quant": "fp8-block"},
    {"weights": "fp8-channel", "act_quant": "fp8-tensor"},
    {"weights": "nvfp4", "act_quant": "nvfp4"},
]
EXPERTS = [
    {"weights": "int4", "symmetric": True},
    {"weights": "int8", "symmetric": True},
    {"weights": "mxfp4"},
    {"weights": "fp8-channel"},
    {"weights": "int4", "skip": "experts"},
]
# transformers hands compressed-tensors only the codes and scales of experts, so it cannot open these.
OTHER_EXPERTS = [{"weights": name} for name in ("int4", "nvfp4", "fp8", "mxfp8")]
CASES = [("llama", each) for each in DENSE] + [("mixtral", each) for each in EXPERTS]


def named(value):
    return "-".join(map(str, value.values())) if isinstance(value, dict) else value


def converted(model_type, options, device):
    model = small_model(model_type, tie_word_embeddings=True, attention_bias=True).to(device)
    if top := {"fp8-tensor": 448, "nvfp4": 448 * 6}.get(options.get("act_quant")):
        scales = {path: (9 + i) / top for i, (path, _) in enumerate(model.named_modules())}
        options = options | {"input_scales": scales}
    return convert(model, **options)


def assert_same(loaded, model, device):
    assert packed_layers(loaded).keys() == packed_layers(model).keys()
    for path, layer in packed_layers(model).items():
        again = loaded.get_submodule(path)
        assert again.description().get("act-quant") == layer.description().get("act-quant")
        assert all(map(torch.equal, again.weight_list(), layer.weight_list())), path
    ids = tokens(device)
    assert torch.equal(loaded(ids).logits, model(ids).logits)


@pytest.mark.parametrize(
    ("model_type", "options"), CASES + [("qwen3_moe", each) for each in OTHER_EXPERTS], ids=named
)
def test_a_saved_model_loads_with_the_same_bits(model_type, options, device, tmp_path):
    model = converted(model_type, options, device)
    model.save_pretrained(tmp_path, max_shard_size="300KB")
    assert not hasattr(model.config, "quantization_config")
    assert_same(from_pretrained(tmp_path), model, device)


@pytest.mark.parametrize(("model_type", "options"), CASES, ids=named)
def test_transformers_opens_a_saved_model(model_type, options, device, tmp_path):
    pytest.importorskip("compressed_tensors")
    model, ids = converted(model_type, options, device), tokens(device)
    model.save_pretrained(tmp_path)
    plain, report = transformers.AutoModelForCausalLM.from_pretrained(tmp_path, output_loading_info=True)
    assert not any(report.values())
    if "act_quant" in options:  # which the stand-ins leave out, so that its noise is the difference
        assert error(plain(ids.cpu()).logits, model(ids).logits.cpu()) < (
            0.4 if "fp4" in named(options) else 0.1
        )
        model = from_pretrained(tmp_path, act_quant="none")
        for module in plain.modules():
            module.quantization_enabled = False
    assert error(plain(ids.cpu()).logits, model(ids).logits.cpu()) < 0.02


@pytest.mark.parametrize("options", OTHER_EXPERTS, ids=named)
def test_compressed_tensors_decodes_the_experts_that_transformers_does_not(options, device, tmp_path):
    library = pytest.importorskip("compressed_tensors")
    model, path = converted("qwen3_moe", options, device), "model.layers.0.mlp.experts"
    with pytest.warns(UserWarning, match="on its own"):
        model.save_pretrained(tmp_path)
    config = json.loads((tmp_path / "config.json").read_text())["quantization_config"]
    scheme = library.QuantizationConfig.model_validate(config).config_groups["group_0"]
    compressor = library.BaseCompressor.get_value_from_registry(config["format"])
    stored, experts = load_file(tmp_path / "model.safetensors"), model.get_submodule(path)
    for projection, stack in on_cpu.matrices("moe", experts.flags, experts._buffers).items():
        prefix = f"{path}.3.{projection}proj."
        own = {key.removeprefix(prefix): tensor for key, tensor in stored.items() if key.startswith(prefix)}
        assert error(compressor.decompress(own, scheme)["weight"], stack[3].cpu()) < 2**-7


def test_a_saved_model_has_the_names_of_its_family(device, tmp_path):
    def modules(model):
        model.save_pretrained(tmp_path)
        return {key.rpartition(".")[0] for key in load_file(tmp_path / "model.safetensors")}

    model = small_model("mixtral").to(device)
    before = modules(model)
    assert "model.layers.0.block_sparse_moe.experts.3.w2" in before
    assert modules(convert(model, "mxfp4")) == before


def test_layers_of_several_formats_are_saved(device, tmp_path):
    model = convert(small_model("mixtral").to(device), "int8", skip="experts")
    convert(model, "mxfp4").save_pretrained(tmp_path)
    assert_same(from_pretrained(tmp_path), model, device)
    pytest.importorskip("compressed_tensors")
    plain, ids = transformers.AutoModelForCausalLM.from_pretrained(tmp_path), tokens(device)
    assert error(plain(ids.cpu()).logits, model(ids).logits.cpu()) < 0.02


@pytest.mark.filterwarnings("ignore:.* stays as it is")
def test_llama_4s_experts_are_saved_and_loaded_as_linear_layers(device, tmp_path):
    model, ids = convert(small_model("llama4_text", intermediate_size_mlp=128).to(device)), tokens(device)
    model.save_pretrained(tmp_path)
    loaded = from_pretrained(tmp_path)
    assert error(loaded(ids).logits, model(ids).logits) < 0.02
    convert(loaded).save_pretrained(tmp_path)
    assert "model.layers.0.feed_forward.experts.3.up_proj" in packed_layers(loaded)
    assert_same(from_pretrained(tmp_path), loaded, device)


@pytest.mark.parametrize("name", ["gptq", "modelopt-nvfp4", "qwen3-moe-awq"])
def test_a_loaded_model_is_saved_over_its_own_folder(name, device, tmp_path):
    folder = whole(name, tmp_path)
    (folder / "tokenizer.json").write_text("{}")
    model, ids = from_pretrained(folder), torch.arange(8, device=device)[None]
    model.save_pretrained(folder)
    assert torch.equal(from_pretrained(folder)(ids).logits, model(ids).logits)
    files = {"config.json", "generation_config.json", "model.safetensors", "tokenizer.json"}
    assert set(os.listdir(folder)) - {"global_scales.json"} == files


def test_rwkv_is_saved_only_before_it_rescales_its_weights(device, tmp_path):
    model = convert(small_model("rwkv", num_hidden_layers=2).to(device))
    model.save_pretrained(tmp_path / "early")
    assert_same(from_pretrained(tmp_path / "early"), model, device)
    with pytest.raises(ValueError, match="before its first call"):
        model.save_pretrained(tmp_path / "late")
    assert not (tmp_path / "late").exists()


def test_a_layer_that_the_format_cannot_hold_is_refused_before_writing(device, tmp_path):
    models = {
        "no act-order": from_pretrained(whole("gptq-actorder", tmp_path)),
        "no Conv1D": convert(small_model("gpt2").to(device)),
        "checkpoints stack them": convert(small_model("gpt_oss").to(device)),
        "192 inputs are not whole groups": convert(small_model("llama", intermediate_size=192).to(device)),
    }
    for message, model in models.items():
        with pytest.raises(ValueError, match=message):
            model.save_pretrained(tmp_path / "out")
        assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(("function", "call"), [("safe_save_file", 2), ("replace", 2), ("replace", 5)])
def test_a_failed_save_leaves_the_older_folder_whole(function, call, device, tmp_path, monkeypatch):
    model = small_model("llama").to(device)
    model.save_pretrained(tmp_path)
    before = {file.name: file.read_bytes() for file in tmp_path.iterdir()}
    home, calls = os if function == "replace" else transformers.modeling_utils, []
    real = getattr(home, function)

    def failing(*args, **options):
        calls.append(args)
        if len(calls) == call:
            raise OSError("the disk is full")
        return real(*args, **options)

    monkeypatch.setattr(home, function, failing)
    with pytest.raises(OSError, match="is full"):
        convert(model).save_pretrained(tmp_path, max_shard_size="100KB")
    assert {file.name: file.read_bytes() for file in tmp_path.iterdir()} == before


def test_a_copy_saves_itself_and_a_parent_names_the_function(device, tmp_path):
    model = convert(small_model("llama").to(device))
    for copied in copy.deepcopy(model), pickle.loads(pickle.dumps(model)):
        copied.model.norm.weight.mul_(2)
        copied.save_pretrained(tmp_path)
        assert_same(from_pretrained(tmp_path), copied, device)

    outer = small_model("llama").to(device)
    outer.model.layers[0].mlp.up_proj = Linear.quantize(outer.model.layers[0].mlp.up_proj)
    with pytest.raises(NotImplementedError, match="fp4bench.torch.save_pretrained"):
        outer.save_pretrained(tmp_path / "part")
    save_pretrained(outer, tmp_path / "part")
    assert_same(from_pretrained(tmp_path / "part"), outer, device)
