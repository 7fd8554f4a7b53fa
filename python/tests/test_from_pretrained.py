"""Loading whole models. It runs on a GPU if there is one."""

import copy
import hashlib
import json
import shutil
import weakref
from pathlib import Path

import on_cpu
import pytest
import torch
from safetensors.torch import load_file, save_file

from fp4bench.torch import Experts, Linear, convert, from_pretrained

transformers = pytest.importorskip("transformers")
from tiny_models import error, packed_layers, small_model, tokens

CHECKPOINTS = Path(__file__).parents[2] / "internal/model/checkpoint/testdata"
EXPECTED = json.loads((CHECKPOINTS / "expected.json").read_text())
K_PROJ = "model.layers.0.self_attn.k_proj"
QUANTISED = [
    "awq", "gptq", "gptq-actorder", "gptq-v2", "ct-w4a16", "ct-w4a16-asym", "ct-nvfp4", "ct-mxfp4",
    "modelopt-nvfp4", "fp8-block", "gpt-oss-mxfp4", "qwen3-moe-awq",
]  # fmt: skip


def blank_model(folder):
    config = transformers.AutoConfig.from_pretrained(folder)
    vars(config).pop("quantization_config", None)
    return transformers.AutoModelForCausalLM.from_config(config).eval()


def whole(name, tmp_path):
    """Most samples keep only a few layers. This gives the others random 16-bit weights."""
    folder = shutil.copytree(CHECKPOINTS / name, tmp_path / name)
    stored = load_file(folder / "model.safetensors")
    if "model.norm.weight" not in stored:
        modules = {key.rpartition(".")[0] for key in stored}
        blank = blank_model(folder).state_dict()
        stored |= {key: tensor for key, tensor in blank.items() if key.rpartition(".")[0] not in modules}
        save_file({key: tensor.clone() for key, tensor in stored.items()}, folder / "model.safetensors")
    return folder


def edited(folder, edit):
    tensors = {key: tensor.clone() for key, tensor in load_file(folder / "model.safetensors").items()}
    edit(tensors)
    save_file(tensors, folder / "model.safetensors")
    return folder


def exact_weights(layer):
    buffers = dict(zip(layer.weight_names, layer.weight_list(), strict=True))
    stacks = on_cpu.matrices(layer.WORKLOAD, layer.flags, buffers)
    if "order" in buffers:
        stacks[""] = stacks[""][..., buffers["order"].view(torch.int32).argsort()]
    return stacks


def twin_of(model, folder):
    """An f32 model of transformers alone, and its dequantised matrices by their stored names."""
    twin, matrices = blank_model(folder).float().to(model.device), {}
    stored, own = load_file(folder / "model.safetensors"), twin.state_dict()
    for key in own.keys() & stored.keys():
        if stored[key].shape == own[key].shape:
            own[key].copy_(stored[key])
    for path, layer in packed_layers(model).items():
        stacks, module = exact_weights(layer), twin.get_submodule(path)
        if isinstance(layer, Linear):
            matrices[path] = module.weight.copy_(stacks[""][0])
            if f"{path}.weight_global_scale" in stored:  # the library divides, where the kernels multiply
                scales = stored[f"{path}.weight_scale"].float() / stored[f"{path}.weight_global_scale"]
                scales = scales.repeat_interleave(16, 1).to(model.device)
                module.weight.copy_((2 * module.weight / scales).round() / 2 * scales)
            continue
        gate_up, down = torch.cat([stacks["gate_"], stacks["up_"]], 1), stacks["down_"]
        if twin.config.model_type == "gpt_oss":
            gate_up = torch.stack([stacks["gate_"], stacks["up_"]], 2).flatten(1, 2)
        for name, stack in (stacks | {"gate_up_": gate_up}).items():
            matrices |= {f"{path}.{i}.{name}proj": matrix for i, matrix in enumerate(stack)}
        module.gate_up_proj.copy_(gate_up.mT if module.is_transposed else gate_up)
        module.down_proj.copy_(down.mT if module.is_transposed else down)
    return twin, matrices


@pytest.mark.parametrize("name", QUANTISED)
def test_a_checkpoint_gives_the_logits_of_its_librarys_weights(name, device, tmp_path):
    folder = whole(name, tmp_path)
    model = from_pretrained(folder, act_quant="none")
    twin, matrices = twin_of(model, folder)
    for layer, digest in EXPECTED[name].items():
        matrix = matrices[layer].half().float() if name == "qwen3-moe-awq" else matrices[layer]
        assert hashlib.sha256((matrix + 0.0).cpu().contiguous().numpy()).hexdigest() == digest
    ids = torch.arange(8, device=device)[None]
    assert error(model(ids).logits, twin(ids).logits) < 0.02
    assert model.generate(ids, max_new_tokens=2, min_new_tokens=2).shape == (1, 10)


@pytest.mark.parametrize(
    ("name", "act_quant"), [("fp8-block", "fp8-block"), ("modelopt-nvfp4", "nvfp4"), ("awq", None)]
)
def test_layers_have_the_checkpoints_activation_format(name, act_quant, device, tmp_path):
    layers = packed_layers(from_pretrained(whole(name, tmp_path)))
    assert {layer.description().get("act-quant") for layer in layers.values()} == {act_quant}


def test_integer_scales_are_rounded_only_for_a_given_dtype(device, tmp_path):
    folder = whole("awq", tmp_path)
    config = transformers.AutoConfig.from_pretrained(folder, dtype="bfloat16")
    for options, kernels in ({"config": config}, torch.float16), ({"dtype": "bfloat16"}, torch.bfloat16):
        model = from_pretrained(folder, **options)
        assert {layer.kernel_dtype for layer in packed_layers(model).values()} == {kernels}
        assert model(torch.arange(8, device=device)[None]).logits.dtype == torch.bfloat16


@pytest.mark.parametrize("model_type", ["llama", "mixtral", "gpt_oss", "gpt2"])
def test_quantising_on_load_is_convert_with_one_layer_in_16_bits(model_type, device, tmp_path, monkeypatch):
    model = small_model(model_type, tie_word_embeddings=True)
    model.save_pretrained(tmp_path, max_shard_size="300KB")
    want = convert(model.to(device), "nvfp4", include="lm_head")(ids := tokens(device)).logits

    seen, held = [], []
    for kind in Linear, Experts:

        def watching(module, *args, quantize=kind.quantize, **options):
            held.append(sum(parameter() is not None for parameter in seen))
            seen.extend(map(weakref.ref, module.parameters()))
            return quantize(module, *args, **options)

        monkeypatch.setattr(kind, "quantize", watching)
    loaded = from_pretrained(tmp_path, weights="nvfp4", include="lm_head", device_map=device, use_cache=True)
    assert len(held) > 4 and not any(held)
    assert torch.equal(loaded(ids).logits, want)
    assert loaded.config.use_cache and loaded.state_dict().keys() == model.state_dict().keys()


def test_a_quantised_router_keeps_its_module(device, tmp_path):
    folder, layer = whole("qwen3-moe-awq", tmp_path), "model.layers.0.mlp.gate"

    def as_fp8(tensors):
        tensors[f"{layer}.weight"] = (tensors[f"{layer}.weight"] * 64).to(torch.float8_e4m3fn)
        tensors[f"{layer}.weight_scale"] = torch.full((4, 1), 1 / 64)

    convert(small_model("qwen3_moe").to(device), "fp8-channel").save_pretrained(folder)
    stored = load_file(edited(folder, as_fp8) / "model.safetensors")[f"{layer}.weight"]
    router = from_pretrained(folder).get_submodule(layer)
    assert not isinstance(router, Linear)
    assert torch.equal(router.weight.float().cpu(), stored.float() / 64)


def test_experts_with_no_gate_are_loaded(device, tmp_path):
    config = transformers.AutoConfig.from_pretrained(CHECKPOINTS / "nemotron-h")
    twin = transformers.AutoModelForCausalLM.from_config(config).eval()
    for stack in twin.model.layers[0].mixer.experts.parameters():
        stack.copy_(stack.to(torch.float8_e4m3fn))
    twin.save_pretrained(tmp_path)

    def as_fp8(tensors):
        for key in [key for key in tensors if ".experts." in key]:
            tensors[key] = (tensors[key] * 4).to(torch.float8_e4m3fn)
            tensors[f"{key}_scale"] = torch.full((len(tensors[key]), 1), 1 / 4)

    model, ids = from_pretrained(edited(tmp_path, as_fp8)), torch.arange(8, device=device)[None]
    assert [layer.description()["activation"] for layer in packed_layers(model).values()] == ["relu2"]
    assert error(model(ids, use_cache=False).logits, twin.to(device)(ids, use_cache=False).logits) < 0.02


def without(key):
    return lambda tensors: tensors.pop(key)


def changed(key, change):
    return lambda tensors: tensors.update({key: change(tensors[key]).contiguous()})


@pytest.mark.parametrize(
    ("name", "edit", "options", "message"),
    [
        ("awq", len, {"weights": "int4"}, "leave out weights="),
        ("awq", len, {"skip": ["mlp"]}, "for quantising with weights="),
        ("awq", len, {"device_map": {"model": 0, "lm_head": 1}}, "one GPU"),
        ("awq", len, {"num_key_value_heads": 1}, "k_proj: it is .* by the config"),
        ("awq", len, {"attention_bias": True}, "whether it has a bias"),
        ("awq", without("model.norm.weight"), {}, "no weights for model.norm.weight"),
        ("awq", without(f"{K_PROJ}.qzeros"), {}, "qzeros is missing"),
        ("awq", lambda tensors: tensors.update({"lm_head.weight_scale": torch.ones(1)}), {}, "weight_scale"),
        ("awq", changed("lm_head.weight", lambda x: x[:3]), {}, r"lm_head.weight is \[3, 256\]"),
        ("awq", changed("model.norm.weight", lambda x: x.char()), {}, "model.norm"),
        (
            "awq",
            lambda tensors: tensors.update({f"{K_PROJ}.pre_quant_scale": torch.ones(256)}),
            {},
            "pre_quant",
        ),
    ],
)
def test_what_is_not_understood_is_refused(name, edit, options, message, device, tmp_path):
    with pytest.raises(ValueError, match=message):
        from_pretrained(edited(whole(name, tmp_path), edit), **options)


def test_a_16_bit_checkpoint_needs_a_format_and_finite_weights(device, tmp_path):
    model = small_model("llama")
    model.model.layers[0].mlp.up_proj.weight[0, 0] = torch.nan
    model.save_pretrained(tmp_path)
    with pytest.raises(ValueError, match="give a format as weights="):
        from_pretrained(tmp_path)
    with pytest.raises(ValueError, match="up_proj: .* NaN"):
        from_pretrained(tmp_path, weights="int4")


@pytest.mark.parametrize("model_type", ["gpt_neox", "biogpt"])
def test_a_head_of_any_name_stays_unless_it_is_included(model_type, device):
    model = small_model(model_type).to(device)
    assert isinstance(convert(copy.deepcopy(model), include="*").get_output_embeddings(), Linear)
    assert not isinstance(convert(model).get_output_embeddings(), Linear)


def test_trained_weights_from_the_hub_give_the_logits_of_their_twin(device):
    name, size = "HuggingFaceTB/SmolLM2-135M-Instruct", {"num_hidden_layers": 2}
    try:  # a machine with a GPU may have no network, and would wait long to find that out
        twin = transformers.AutoModelForCausalLM.from_pretrained(
            name, local_files_only=device == "cuda", **size
        )
    except OSError:
        pytest.skip(f"{name} cannot be downloaded")
    model = from_pretrained(name, weights="int4", group_size=64, local_files_only=device == "cuda", **size)
    ids = tokens(device)
    original = twin.to(device, torch.float32)(ids).logits
    for path, layer in packed_layers(model).items():
        twin.get_submodule(path).weight.copy_(exact_weights(layer)[""][0])
    assert error(model(ids).logits, twin(ids).logits) < 0.02 < error(original, twin(ids).logits) < 0.3
