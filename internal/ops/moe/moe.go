// Package moe plans the kernels of kernels/moe: a whole layer of experts.
package moe

import (
	"github.com/fp4bench/fp4bench/internal/gpu/launch"
	"github.com/fp4bench/fp4bench/internal/model/activation"
	"github.com/fp4bench/fp4bench/internal/ops"
	"github.com/fp4bench/fp4bench/internal/ops/pack"
	"github.com/fp4bench/fp4bench/internal/quant"
	"github.com/fp4bench/fp4bench/internal/tensor"
	"github.com/fp4bench/fp4bench/kernels"
)

// The operands beside those of Weights.
const (
	Input         = "x"
	ExpertIDs     = "expert_ids"
	ExpertWeights = "expert_weights"
	Output        = "output"
	// Table lists the groups of a grouped GEMM: for each, its expert and its assignments.
	Table = "table"
	// Gated is the down GEMM's input, before it is quantised.
	Gated = "gated"
)

// Bias is the name of an expert's bias among its tensors.
const Bias = "bias"

// Problem is a layer of experts, and the tokens of one pass.
type Problem struct {
	Tokens, Experts, TopK, Hidden, Inter int64

	DType tensor.DType
	GLU   activation.GLU
	// Gate has Up's shape. Its tensors exist only if the GLU has a gate.
	Gate, Up, Down Projection
	ActOrder       bool
}

// Assignments counts the pairs of a token and one of its experts.
func (p Problem) Assignments() int64 { return p.Tokens * p.TopK }

// ActQuant applies before both GEMMs.
func (p Problem) ActQuant() quant.ActQuant { return p.Gate.ActQuant }

// Projections lists any gate, up and down.
func (p Problem) Projections() []Projection {
	if !p.GLU.HasGate() {
		return []Projection{p.Up, p.Down}
	}
	return []Projection{p.Gate, p.Up, p.Down}
}

// MaxGroups bounds the groups of that many rows under any routing. Each expert may leave one partly filled.
func (p Problem) MaxGroups(assignments, rows int64) int64 {
	return (assignments + min(p.Experts, assignments)*(rows-1)) / rows
}

// Weights lists the operands that do not change between passes. They do not depend on Tokens or TopK.
func (p Problem) Weights() (weights []ops.Weight) {
	for _, w := range p.Projections() {
		weights = append(weights, ops.Weight{
			Name: w.packedName(), Bytes: w.Experts * w.packedBytes(), Repack: w.repack, DTypeDependent: pack.Of(w.Shape).DTypeDependent(),
		})
		for _, one := range w.OfOne() {
			if one.Name == Bias || one.Name == quant.GlobalScale.Name {
				weights = append(weights, ops.Unpacked(w.Stack(one)))
			}
		}
	}
	for _, order := range p.Orders() {
		weights = append(weights, ops.Unpacked(order))
	}
	if p.ActQuant().HasGlobalScale() {
		weights = append(weights, ops.Unpacked(quant.ActGlobalScale(Input)), ops.Unpacked(quant.ActGlobalScale(Gated)))
	}
	return weights
}

// Projection is one matrix of every expert. Each of its tensors is a stack, with the experts as the first axis.
type Projection struct {
	// Shape is one expert's.
	quant.Shape
	Name    string
	Experts int64
	Biased  bool
}

// OfOne lists one expert's tensors, by the names that its format gives them.
func (p Projection) OfOne() []tensor.Spec {
	if p.Biased {
		return append(p.Tensors(), tensor.New(Bias, p.DType, p.N))
	}
	return p.Tensors()
}

// StackName names a stacked tensor, such as gate_scales.
func (p Projection) StackName(tensorName string) string { return p.Name + "_" + tensorName }

// Stack is a tensor of OfOne, for all the experts.
func (p Projection) Stack(one tensor.Spec) tensor.Spec {
	return tensor.New(p.StackName(one.Name), one.DType, append([]int64{p.Experts}, one.Shape...)...)
}

// Stacks lists the projection's stacked tensors.
func (p Projection) Stacks() (all []tensor.Spec) {
	for _, one := range p.OfOne() {
		all = append(all, p.Stack(one))
	}
	return all
}

// Biases points to the stacked biases, or is null.
func (p Projection) Biases() kernels.Pointer {
	if !p.Biased {
		return kernels.Null
	}
	return kernels.At(p.StackName(Bias))
}

func (p Projection) packedName() string { return p.StackName(pack.Packed) }

// packedBytes is one expert's, rounded up so that each starts on a 128-byte line, as TMA needs.
func (p Projection) packedBytes() int64 {
	return tensor.RoundUp(pack.Of(p.Shape).Bytes(), kernels.LineBytes)
}

func (p Projection) repack() (launches []launch.Launch) {
	layout := pack.Of(p.Shape)
	for expert := range p.Experts {
		from := p.SourceAt(func(one tensor.Spec) kernels.Pointer {
			return kernels.At(p.StackName(one.Name)).Plus(expert * one.Bytes())
		})
		launches = append(launches, layout.Repack(from, kernels.At(p.packedName()).Plus(expert*p.packedBytes())))
	}
	return launches
}

func (p Projection) params() kernels.Projection {
	globalScales := kernels.Null
	if p.Format.HasGlobalScale() {
		globalScales = kernels.At(p.StackName(quant.GlobalScale.Name))
	}
	return kernels.Projection{
		Weights: pack.Of(p.Shape).At(kernels.At(p.packedName())), ExpertBytes: p.packedBytes(), GlobalScales: globalScales, Biases: p.Biases(),
	}
}
