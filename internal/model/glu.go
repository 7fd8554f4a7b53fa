package model

import (
	"cmp"
	"fmt"
	"math"
	"regexp"
	"slices"
	"strings"

	"github.com/fp4bench/fp4bench/internal/model/activation"
)

// AnyLayer is the layer index that stands for all of a model's layers.
const AnyLayer = -1

// activationNames maps transformers' names to ours.
var activationNames = map[string]string{
	"silu": activation.SiLU, "swish": activation.SiLU, "swigluoai": activation.SwiGLUOAI, "gelu": activation.GELU, "gelu_python": activation.GELU,
	"gelu_pytorch_tanh": activation.TanhGELU, "gelu_python_tanh": activation.TanhGELU, "gelu_new": activation.TanhGELU,
	"gelu_fast": activation.TanhGELU, "gelu_accurate": activation.TanhGELU,
}

// builtInGLUs holds the model types whose code overrides hidden_act, or clamps where the config gives no limit.
var builtInGLUs = map[string]activation.GLU{
	"gpt_oss": activation.Named(activation.GPTOSS), "openai_privacy_filter": activation.Named(activation.GPTOSS),
	"minimax_m3": activation.Named(activation.SwiGLUOAI), "minimax_m3_vl": activation.Named(activation.SwiGLUOAI),
	"deepseek_v4": clampedAtTen, "glm5_next": clampedAtTen, "hy_v4": clampedAtTen, "hy_v4_vl": clampedAtTen,
}

var clampedAtTen = activation.GLU{Name: activation.SiLU, Limit: 10, Alpha: 1}

// GLU is how the gated FFNs of a layer combine gate and up. It fails for a form that no workload computes.
func (c *Config) GLU(layer int64) (glu activation.GLU, err error) {
	if strings.HasPrefix(c.Type(), "inkling2") {
		return glu, fmt.Errorf("%s soft-caps gate and up (mlp_gate_softcap, mlp_up_softcap), a form that fp4bench does not compute", c.Type())
	}
	glu, isBuiltIn := builtInGLUs[c.Type()]
	if !isBuiltIn {
		name, err := c.activationName()
		if err != nil {
			return glu, err
		}
		// Every model that scales its sigmoid also adds 1 to up.
		if name == activation.SiLU && !slices.Contains([]string{"", "1"}, c.text.word("swiglu_alpha")) || c.text.word("swiglu_beta") == "1" {
			name = activation.SwiGLUOAI
		}
		glu = activation.Named(name)
	}
	err = c.applyFields(&glu, layer)
	return glu, err
}

func (c *Config) applyFields(glu *activation.GLU, layer int64) error {
	for _, field := range sortedKeys(c.text.fields) {
		if err := c.applyToGLU(glu, field, layer); err != nil {
			return err
		}
	}
	return nil
}

// ExpertGLU is GLU for routed experts. It also refuses a model that applies the routing weight to an expert's input
// instead of its output. Experts with no gate must have a squared ReLU.
func (c *Config) ExpertGLU(layer int64, hasGate bool) (activation.GLU, error) {
	if c.Type() == "llama4" || c.text.word("apply_router_weight_on_input") == "true" {
		return activation.GLU{}, fmt.Errorf("%s multiplies an expert's input by its routing weight, and moe multiplies its output", cmp.Or(c.Type(), "the model"))
	}
	if hasGate {
		return c.GLU(layer)
	}
	if field := c.activationField(); c.text.word(field) != activation.SquaredReLU {
		return activation.GLU{}, fmt.Errorf("the experts have no gate, and %s is not %s", c.text.path(field), activation.SquaredReLU)
	}
	glu := activation.Named(activation.SquaredReLU)
	err := c.applyFields(&glu, layer)
	return glu, err
}

func (c *Config) activationField() string {
	return c.text.firstOf("moe_hidden_act", "mlp_hidden_act", "hidden_activation", "activation_function", "hidden_act")
}

func (c *Config) activationName() (string, error) {
	field := c.activationField()
	if !c.text.has(field) {
		usual := cmp.Or(c.family().activation, activation.SiLU)
		c.Note("%s is absent, so the activation is %s.", c.text.path(field), usual)
		return usual, nil
	}
	name, known := activationNames[c.text.word(field)]
	if !known {
		return "", fmt.Errorf("%s is %.40q, which is neither SiLU nor GELU", c.text.path(field), c.text.word(field))
	}
	if name == activation.GELU { // the first Gemma's configs say gelu, and the model was trained with the tanh form
		return cmp.Or(c.family().activation, name), nil
	}
	return name, nil
}

var gluField = regexp.MustCompile(`swiglu_|^(mlp|ffn|experts?|activation)_\w*(cap|capping|clamp|clip|limit|sparsity_pattern)$`)

// applyToGLU applies swiglu_limit and swiglu_alpha. It refuses any other field that alters the GLU, such as Step 3.5's
// clamp after the activation.
func (c *Config) applyToGLU(glu *activation.GLU, field string, layer int64) error {
	value, neutral := c.text.fields[field], 0.0
	number, isNumber := value.(float64)
	switch {
	case isEmpty(value):
		return nil
	case field == "swiglu_limit" && isNumber && number <= math.MaxFloat32 && glu.HasLimit():
		glu.Limit = float32(max(number, 0))
		return nil
	case field == "swiglu_alpha" && isNumber && number > 0 && number <= math.MaxFloat32 && glu.HasAlpha():
		glu.Alpha = float32(number)
		return nil
	case field == "swiglu_alpha" && !glu.HasAlpha(), field == "swiglu_beta" && glu.HasAlpha(), field == "mlp_multipliers":
		neutral, layer = 1, AnyLayer
	case !gluField.MatchString(field):
		return nil
	}
	values, isList := value.([]any)
	if !isList {
		values = []any{value}
	} else if layer != AnyLayer && layer < int64(len(values)) {
		values = values[layer : layer+1]
	}
	if slices.ContainsFunc(values, func(v any) bool { return v != nil && v != neutral }) {
		return fmt.Errorf("%s is %.40s, which gives the FFN a form that fp4bench does not compute", c.text.path(field), fmt.Sprint(value))
	}
	return nil
}

// InterleavesGateUp reports whether a fused matrix has the gate in its even rows, instead of its first half.
// transformers de-interleaves Inkling's w13 on load, and renames it gate_up_proj.
func (c *Config) InterleavesGateUp(module string) bool {
	return c.Type() == "gpt_oss" || strings.HasPrefix(c.Type(), "inkling") && strings.Contains(leafOf(module), "w13")
}
