package gemv

import (
	"errors"
	"fmt"

	"github.com/fp4bench/fp4bench/internal/model"
	"github.com/fp4bench/fp4bench/internal/quant"
	"github.com/fp4bench/fp4bench/internal/tensor"
	"github.com/fp4bench/fp4bench/internal/workload/source"
	"github.com/fp4bench/fp4bench/internal/workload/sweep"
)

// shape is a case's parameters as numbers.
type shape struct {
	quant.Shape
	batch    int64
	actOrder bool
	// gemmOnly is --stage gemm.
	gemmOnly bool
	// unquantised weights are drawn as int8 values that are exact in 16 bits, so that the reference can read them as int8.
	unquantised bool
}

func shapeOf(c sweep.Case) shape {
	format, group := quant.Format(c.Text("weights")), c.Int("group-size")
	isUnquantised := format == unquantised
	if isUnquantised {
		format, group = quant.Int8, model.UsualGroup
	}
	s := quant.Scheme{
		Weights: format, Group: group, Activations: tensor.FromFlag(c.Text("dtype")), ActQuant: source.ActQuantOf(c), Symmetric: source.IsSymmetric(c),
	}.Shape(c.Int("k"), c.Int("n"))
	return shape{
		Shape: s, batch: c.Int("batch"), actOrder: source.HasActOrder(c), gemmOnly: c.Text(gemmStage.Name) == gemmStage.Value,
		unquantised: isUnquantised,
	}
}

func (s shape) validate() error {
	switch {
	case max(s.K, s.N) > maxExtent:
		return fmt.Errorf("the shape %dx%d is too large: K and N go up to %d", s.K, s.N, maxExtent)
	case s.batch > maxBatch:
		return fmt.Errorf("--batch %d is too large: the limit is %d", s.batch, maxBatch)
	case !s.FitsBlocks():
		return fmt.Errorf("%s weights need K to be a multiple of their block, %d, and it is %d", s.Format, s.Group, s.K)
	case s.unquantised && s.quantisesActivations():
		return errors.New("--act-quant needs quantised weights, and 16bit is not")
	}
	return source.CheckActBlocks(s.ActQuant, "K", s.K)
}

func (s shape) activations() tensor.Spec { return tensor.New("a", s.DType, s.batch, s.K) }
func (s shape) output() tensor.Spec      { return tensor.New("output", s.DType, s.batch, s.N) }

// denseWeights is the input of a case whose weights are not quantised.
func (s shape) denseWeights() tensor.Spec { return tensor.New("w", s.DType, s.N, s.K) }
