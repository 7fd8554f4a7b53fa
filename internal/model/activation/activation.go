// Package activation defines the activation functions of a gated FFN. kernels/common/activation.cuh and
// kernels/moe/glu.cuh are the CUDA counterparts.
package activation

import (
	"cmp"
	"math"

	"github.com/fp4bench/fp4bench/kernels"
)

// The activations, as --activation spells them.
const (
	SiLU     = "silu"
	GELU     = "gelu"
	TanhGELU = "gelu-tanh"
	// SwiGLUOAI is (up + 1) * gate * sigmoid(alpha * gate), under vLLM's name for it.
	SwiGLUOAI = "swigluoai"
	// GPTOSS is SwiGLUOAI on projections that have biases.
	GPTOSS = "gpt-oss"
	// SquaredReLU is max(up, 0)², for an FFN with no gate, as in Nemotron-H.
	SquaredReLU = "relu2"
)

// Codes maps each activation to the kernels' constant for it.
var Codes = map[string]int32{
	SiLU: kernels.SiLU, GELU: kernels.GELU, TanhGELU: kernels.TanhGELU, SwiGLUOAI: kernels.ClampedSiLU, GPTOSS: kernels.ClampedSiLU,
	SquaredReLU: kernels.SquaredReLU,
}

// GLU is how a gated FFN combines gate and up.
type GLU struct {
	Name string
	// Limit clamps gate from above and up on both sides, before the activation. 0 means no clamp.
	Limit float32
	// Alpha scales the argument of the sigmoid. It is 1 unless HasAlpha.
	Alpha float32
}

// Named returns an activation with its default limit and alpha.
func Named(name string) GLU {
	if name == SwiGLUOAI || name == GPTOSS {
		return GLU{name, 7, 1.702}
	}
	return GLU{name, 0, 1}
}

// HasGate is false for an activation that ignores its gate argument.
func (g GLU) HasGate() bool { return g.Name != SquaredReLU }

// HasAlpha reports whether the activation scales its sigmoid's argument. These activations also add 1 to up.
func (g GLU) HasAlpha() bool { return g.Name == SwiGLUOAI || g.Name == GPTOSS }

// HasLimit reports whether the activation is a SwiGLU, the only kind that may clamp.
func (g GLU) HasLimit() bool { return g.HasAlpha() || g.Name == SiLU }

// Bound is Limit, or infinity where there is no clamp.
func (g GLU) Bound() float32 { return cmp.Or(g.Limit, float32(math.Inf(1))) }

// Reference applies an activation without an alpha to the gate, in f64.
func Reference(name string, x float64) float64 {
	switch name {
	case GELU:
		return x * math.Erfc(-x/math.Sqrt2) / 2
	case TanhGELU:
		// (1 + tanh(y)) / 2 is the sigmoid of 2y, which does not cancel for a negative x.
		return x / (1 + math.Exp(-2*math.Sqrt(2/math.Pi)*(x+0.044715*x*x*x)))
	}
	return x / (1 + math.Exp(-x))
}

// ReferenceProduct is the down projection's input, in f64.
func (g GLU) ReferenceProduct(gate, up float64) float64 {
	if !g.HasGate() {
		return max(up, 0) * max(up, 0)
	}
	bound := float64(g.Bound())
	gate, up = min(gate, bound), min(max(up, -bound), bound)
	if !g.HasAlpha() {
		return Reference(g.Name, gate) * up
	}
	return (up + 1) * gate / (1 + math.Exp(-float64(g.Alpha)*gate))
}

// Product is ReferenceProduct in f32, as the kernels compute it.
func (g GLU) Product(gate, up float32) float32 {
	bound := g.Bound()
	gate, up = min(gate, bound), min(max(up, -bound), bound)
	logit := g.Alpha * gate
	switch g.Name {
	case SquaredReLU:
		return max(up, 0) * max(up, 0)
	case GELU:
		return 0.5 * gate * float32(math.Erfc(float64(-gate/math.Sqrt2))) * up
	case TanhGELU:
		logit = 1.59576912 * (gate + 0.044715*gate*gate*gate)
	case SwiGLUOAI, GPTOSS:
		up++
	}
	return gate / (1 + float32(math.Exp(float64(-logit)))) * up
}
