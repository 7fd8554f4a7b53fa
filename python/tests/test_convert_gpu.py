"""What fp4bench.torch.convert does to whole models, on a GPU."""

import copy

import pytest
import torch
from torch import nn

from fp4bench.torch import Experts, Linear, convert

transformers = pytest.importorskip("transformers")
from tiny_models import error, tiny_config
from transformers.models.auto.modeling_auto import MODEL_FOR_CAUSAL_LM_MAPPING_NAMES

DEVICE = "cuda"
MOST_PARAMETERS = 50e6

pytestmark = pytest.mark.usefixtures("gpu")


def rounded(weight, weights):
    linear = nn.Linear(*reversed(weight.shape), False, "meta")
    linear.weight = nn.Parameter(weight)
    return Linear.quantize(linear, weights, dtype=torch.bfloat16).dequantize()


def convert_beside_twin(model, weights="int4", **options):
    """The twin has the converted model's weights in 16 bits. Experts' matrices are rounded as a layer's are."""
    twin = copy.deepcopy(model)
    convert(model, weights, **options)
    for name, module in model.named_modules():
        own = twin.get_submodule(name)
        if isinstance(module, Linear):
            dense = module.dequantize()  # in a new parameter, as the old one may be tied to the embeddings
            own.weight = nn.Parameter((dense.T if module.weight_is_transposed else dense).to(own.weight))
        if isinstance(module, Experts):
            for matrix in [*own.gate_up_proj, *own.down_proj]:
                oriented = matrix.T if getattr(own, "is_transposed", False) else matrix
                oriented.copy_(rounded(oriented, weights))
    return twin


def tiny(model_type, auto=transformers.AutoModelForCausalLM, dtype=torch.bfloat16):
    with torch.device("meta"):
        parameters = auto.from_config(tiny_config(model_type)).num_parameters()
    if parameters > MOST_PARAMETERS:
        raise ValueError(f"it still has {parameters} parameters")
    return auto.from_config(tiny_config(model_type), dtype=dtype).eval()


def tokens(length=16):
    return torch.randint(3, 256, (2, length), device=DEVICE)


def converted_names(model):
    return {name for name, module in model.named_modules() if isinstance(module, Linear | Experts)}


# These must be built and converted. Any other type may also be refused.
MUST_CONVERT = {
    "llama", "gpt2", "falcon", "jamba", "mamba", "rwkv", "glm_moe_dsa", "deepseek_v32", "gemma4_text", "llama4_text",
}  # fmt: skip
MUST_CONVERT_EXPERTS = {"qwen3_moe", "gpt_oss", "deepseek_v4", "minimax_m3_vl_text"}


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("model_type", MODEL_FOR_CAUSAL_LM_MAPPING_NAMES)
def test_a_converted_model_gives_the_logits_of_its_twin(model_type):
    required = model_type in MUST_CONVERT | MUST_CONVERT_EXPERTS
    try:
        model = tiny(model_type)
        # On the CPU first: an index out of range there is an exception, and on a GPU it ends the context.
        copy.deepcopy(model)(tokens().cpu())
        original = copy.deepcopy(model.to(DEVICE))(tokens()).logits
        assert original.isfinite().all()
    except Exception as failure:
        if required:
            raise
        pytest.skip(f"transformers cannot run it at this size: {failure!r:.200}")
    modules = list(model.modules())
    try:
        twin = convert_beside_twin(model)
    except ValueError:
        assert not required
        assert list(model.modules()) == modules
        return
    if model_type in MUST_CONVERT_EXPERTS:
        assert any(isinstance(module, Experts) for module in model.modules())
    ids = tokens()
    want = twin(ids).logits
    # Some tiny models amplify roundings, so the bound follows the twin's own distance from f32.
    noise = error(want, twin.float()(ids).logits)
    assert error(model(ids).logits, want) < max(0.02, 3 * noise)


def test_t5_and_an_image_embedder_run():
    model, ids = tiny("t5", transformers.AutoModelForSeq2SeqLM).to(DEVICE), tokens()
    twin = convert_beside_twin(model)
    assert error(model(ids, decoder_input_ids=ids).logits, twin(ids, decoder_input_ids=ids).logits) < 0.05

    gemma = transformers.models.gemma4.modeling_gemma4
    embedder = gemma.Gemma4VisionPatchEmbedder(gemma.Gemma4VisionConfig()).to(DEVICE, torch.bfloat16)
    twin = convert_beside_twin(embedder)
    pixels = torch.rand(1, 4, embedder.input_proj.in_features, device=DEVICE)
    places = torch.zeros(1, 4, 2, dtype=torch.int64, device=DEVICE)
    inputs = pixels, places, places[..., 0].bool()
    assert error(embedder(*inputs), twin(*inputs)) < 0.02


def test_an_encoder_layer_of_pytorch_runs():
    layer = nn.TransformerEncoderLayer(
        128, 4, 256, batch_first=True, device=DEVICE, dtype=torch.bfloat16
    ).eval()
    twin, x = convert_beside_twin(layer), torch.randn(2, 5, 128, device=DEVICE).bfloat16()
    assert converted_names(layer) == {"linear1", "linear2"}
    assert error(layer(x), twin(x)) < 0.02


@pytest.mark.parametrize(("limit", "converts"), [(float("inf"), True), (1.0, False)])
def test_experts_that_clamp_after_the_activation_stay(limit, converts, recwarn):
    step = transformers.models.step3p7.modeling_step3p7
    experts = step.Step3p7Experts(tiny_config("step3p7").get_text_config(), 1)
    experts.limit = limit
    model = nn.ModuleDict({"experts": experts, "other": nn.Linear(128, 128)}).to(DEVICE, torch.bfloat16)
    for parameter in model.parameters():
        parameter.normal_(std=0.1)
    assert isinstance(convert(model).experts, Experts) == converts
    assert any("experts stays as it is" in str(warning.message) for warning in recwarn) != converts


def test_a_converted_model_generates_compiles_and_follows_half():
    model, ids = tiny("qwen3_moe").to(DEVICE), tokens()
    twin = convert_beside_twin(model, "mxfp4")
    want = twin(ids).logits
    assert model.generate(ids, max_new_tokens=3, min_new_tokens=3, use_cache=True).shape == (2, 19)
    with torch.enable_grad():
        assert error(model(ids).logits, want) < 0.03
    assert error(torch.compile(model, backend="aot_eager", fullgraph=True)(ids).logits, want) < 0.03
    with torch.autocast("cuda", torch.bfloat16):
        assert error(model(ids).logits, want) < 0.03
    assert error(model.half()(ids).logits, want) < 0.03


def test_skip_adds_to_the_defaults_and_include_overrides_them():
    def names(**options):
        layers = {name: nn.Linear(128, 16) for name in ("a", "b", "gate", "lm_head")}
        return converted_names(convert(nn.ModuleDict(layers).to(DEVICE, torch.bfloat16), **options))

    assert names(skip=["a"]) == {"b"}
    assert names(include=["lm_head"]) == {"a", "b", "lm_head"}
    assert names(skip="b", include="*") == {"a", "gate", "lm_head"}


def test_hooks_and_sharing_are_kept():
    shared, calls = nn.Linear(128, 128, device=DEVICE, dtype=torch.bfloat16), []
    shared.register_forward_pre_hook(lambda *_: calls.append("before"))
    after = shared.register_forward_hook(lambda *_: calls.append("after"), with_kwargs=True)
    model, x = convert(nn.Sequential(shared, nn.ReLU(), shared)), shared.weight[:2]
    assert isinstance(model[0], Linear)
    assert model[0] is model[2]
    model(x)
    after.remove()
    model(x)
    assert calls == ["before", "after"] * 2 + ["before"] * 2


def test_f32_layers_need_a_dtype_and_still_take_f32():
    model, ids = tiny("llama", dtype=torch.float32).to(DEVICE), tokens()
    with pytest.raises(TypeError, match="give dtype="):
        convert(model)
    twin = convert_beside_twin(model, dtype=torch.bfloat16)
    assert error(model(ids).logits, twin(ids).logits) < 0.03
    mixed = nn.ModuleDict({"a": nn.Linear(128, 16).bfloat16(), "b": nn.Linear(128, 16)})
    assert converted_names(convert(mixed)) == {"a"}
