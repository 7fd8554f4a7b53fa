package gemv

import (
	"fmt"
	"strings"

	"github.com/fp4bench/fp4bench/internal/tensor"
	"github.com/fp4bench/fp4bench/internal/variants"
)

// shape is a case's parameters as numbers.
type shape struct {
	k, n, batch int64
	weights     string
	// group is the weights to a scale: a group of integers, or a block of FP4.
	bits, group int64
	dtype       tensor.DType
}

func shapeOf(c variants.Case) shape {
	s := shape{
		k: c.Int("k"), n: c.Int("n"), batch: c.Int("batch"), weights: c.Text("weights"),
		bits: 4, group: c.Int("group-size"), dtype: tensor.FromFlag(c.Text("dtype")),
	}
	switch s.weights {
	case "int2":
		s.bits = 2
	case "int8":
		s.bits = 8
	case "nvfp4":
		s.group = 16
	case "mxfp4":
		s.group = 32
	}
	if s.group < 0 {
		s.group = s.k
	}
	return s
}

func (s shape) validate() error {
	switch {
	case max(s.k, s.n) > maxExtent:
		return fmt.Errorf("the shape %dx%d is too large: K and N go up to %d", s.k, s.n, maxExtent)
	case s.batch > maxBatch:
		return fmt.Errorf("--batch %d is too large: the limit is %d", s.batch, maxBatch)
	case s.isFP4() && s.k%s.group != 0:
		return fmt.Errorf("%s weights need K to be a multiple of their block, %d, and it is %d", s.weights, s.group, s.k)
	}
	return nil
}

func (s shape) isFP4() bool    { return strings.HasSuffix(s.weights, "fp4") }
func (s shape) perWord() int64 { return 32 / s.bits }
func (s shape) groups() int64  { return tensor.CeilDiv(s.k, s.group) }

// spansTiles reports whether every aligned stretch of so many weights along K has one scale.
func (s shape) spansTiles(tileK int64) bool { return s.group%tileK == 0 || s.groups() == 1 }

func (s shape) activations() tensor.Spec { return tensor.New("a", s.dtype, s.batch, s.k) }
func (s shape) output() tensor.Spec      { return tensor.New("output", s.dtype, s.batch, s.n) }

// weightTensors lists the codes, the scales, and then the zero points or the global scale, if any.
func (s shape) weightTensors() []tensor.Spec {
	if !s.isFP4() {
		return []tensor.Spec{
			tensor.New("qweight", tensor.I32, tensor.CeilDiv(s.k, s.perWord()), s.n),
			tensor.New("scales", s.dtype, s.groups(), s.n),
			tensor.New("qzeros", tensor.I32, tensor.CeilDiv(s.groups(), s.perWord()), s.n),
		}
	}
	specs := []tensor.Spec{tensor.New("codes", tensor.U8, s.n, s.k/2), tensor.New("scales", tensor.U8, s.n, s.groups())}
	if s.weights == "nvfp4" {
		specs = append(specs, tensor.New("global_scale", tensor.F32, 1))
	}
	return specs
}
