package checkpoint

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/fp4bench/fp4bench/internal/model"
	"github.com/fp4bench/fp4bench/internal/quant"
)

// findActivations takes a quantised layer's activation format from the config. Where that says nothing of the layer, a static
// scale shows the format.
func (d *describer) findActivations() {
	if !d.IsQuantised() {
		return
	}
	d.inputScale = d.optional(".input_scale", ".input_global_scale", ".activation_scale", "_input_scale", "_input_global_scale", "_activation_scale")
	d.ActQuant, d.Symmetric = d.stated.ActQuant, d.IsSymmetric()
	switch {
	case !d.inputScale.exists():
		// ModelOpt writes no scale for an input quantiser that is off, and its quant_algo need not say so.
		if d.c.quantization.Method == model.ModelOpt && d.ActQuant.HasGlobalScale() {
			d.ActQuant, d.LacksInputScale = quant.ActNone, true
		}
	case d.stated.IsQuantised():
	case d.Kind == model.NVFP4:
		d.ActQuant = quant.ActNVFP4
	case quant.Format(d.Kind).IsFP8():
		d.ActQuant = quant.ActFP8Tensor
	default:
		d.ActQuant = "a static scale implies, in a format that the config does not give"
	}
	d.inputZeros = d.optional(".input_zero_point")
	if d.ActQuant != quant.ActNone && d.CheckActivations() == nil && d.optional(".input_scale_ub").exists() {
		d.ActQuant += " with input_scale_ub"
	}
}

// scalesChannels holds for an input scale that is a vector, as in smoothing, where the config has no use for one. A scalar may be left
// from calibration.
func (l *Layer) scalesChannels() bool {
	return l.inputScale.exists() && l.inputScale.Elements() > 2 && l.CheckActivations() == nil && !l.ActQuant.HasGlobalScale()
}

// InputScale is the static scale of a layer whose ActQuant has one. It multiplies the activations' codes.
func (l *Layer) InputScale() (float32, error) {
	s := l.inputScale
	if !s.exists() {
		return 0, fmt.Errorf("%s: %w", l.Name, contradiction(string(l.ActQuant)+" activations", "no static scale for them"))
	}
	name := s.Name[strings.LastIndexByte(s.Name, '.')+1:]
	// A stacked gate and up may have one each.
	if !s.DType.IsFloat() || s.Elements() != 1 && (l.stack == 0 || s.Elements() != 2) {
		return 0, fmt.Errorf("%s: its tensor %s is %s %v, where %s activations need one float", l.Name, name, s.DType, s.Shape, l.ActQuant)
	}
	if l.inputZeros.exists() {
		if zeros, err := l.inputZeros.read(); err != nil || slices.ContainsFunc(zeros, func(b byte) bool { return b != 0 }) {
			return 0, cmp.Or(err, fmt.Errorf("%s: its input_zero_point is not 0, and %s activations have none", l.Name, l.ActQuant))
		}
	}
	values, err := s.readFloats()
	if err != nil {
		return 0, err
	}
	var largest float32
	for _, value := range values {
		if !(value > 0) || !isFinite(value, 1/value) {
			return 0, fmt.Errorf("%s: its %s is %g, and must be positive and finite", l.Name, name, value)
		}
		if strings.HasSuffix(name, "global_scale") { // compressed-tensors' name
			value = 1 / value
		}
		largest = max(largest, value)
	}
	return largest, nil
}
