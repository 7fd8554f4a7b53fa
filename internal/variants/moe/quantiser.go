package moe

import (
	"math"

	"github.com/fp4bench/fp4bench/internal/gpu/device"
	moeop "github.com/fp4bench/fp4bench/internal/ops/moe"
	"github.com/fp4bench/fp4bench/internal/quant"
	"github.com/fp4bench/fp4bench/internal/tensor"
	"github.com/fp4bench/fp4bench/internal/workload"
	"github.com/fp4bench/fp4bench/internal/workload/hard"
)

// The static scales of the two GEMMs' inputs, in a format that has them. Each is one for the whole layer.
var inputScale, gatedScale = quant.ActGlobalScale(input), quant.ActGlobalScale(moeop.Gated)

func (s shape) quantisesActivations() bool { return s.ActQuant() != quant.ActNone }

func (s shape) staticScales() []tensor.Spec {
	if !s.ActQuant().HasGlobalScale() {
		return nil
	}
	return []tensor.Spec{inputScale, gatedScale}
}

// ordinaryRows gives gate and up their gateDeviation.
func (s shape) ordinaryRows() hard.Rows {
	deviation := gateDeviation / quant.SyntheticDeviation / math.Sqrt(float64(s.Hidden))
	return hard.Rows{DType: s.DType, Count: s.Tokens, Width: s.Hidden, Deviation: float32(deviation), Normalised: true, ActQuant: s.ActQuant()}
}

// gatedPeak bounds the GLU's result, for inputs of that many times the ordinary size.
func (s shape) gatedPeak(size float32) float32 {
	const deviations = 5
	peak := deviations * gateDeviation * size
	if s.Gate.Biased {
		peak += deviations * biasDeviation
	}
	return s.GLU.Product(peak, peak)
}

// sendStaticScales sends scales whose ranges hold the case's synthetic activations, if the format has any.
func (p *problem) sendStaticScales(send workload.Sender) error {
	if p.staticScales() == nil {
		return nil
	}
	rows, size := p.ordinaryRows(), float32(1)
	if p.data == hard.Small || p.data == hard.Huge {
		size = rows.Calibrate(p.data) / rows.Calibrate("")
	}
	scales := []float32{rows.Calibrate(p.data), hard.StaticScaleFor(p.ActQuant(), p.gatedPeak(size))}
	for i, spec := range p.staticScales() {
		if err := send(spec.Name, 0, tensor.View[byte](scales[i:i+1])); err != nil {
			return err
		}
	}
	return nil
}

// readStaticScales learns the ranges that Draw must fit.
func (p *problem) readStaticScales(sources device.Buffers) error {
	for i, spec := range p.staticScales() {
		data, err := device.Download(p.dev, sources[spec.Name])
		if err != nil {
			return err
		}
		*[]*float32{&p.inputScale, &p.gatedScale}[i] = tensor.F32.Value(data, 0)
	}
	return nil
}

// rows describes that kind of input, within the ranges of any static scales.
func (p *problem) rows(kind string) hard.Rows {
	rows := p.ordinaryRows()
	rows.GlobalScale = p.inputScale
	if hard.QuantisesExactly(kind) {
		// These are far larger than ordinary values, and the GLU would square that.
		rows.Deviation, rows.GlobalScale = rows.Deviation/32, rows.GlobalScale/8
		return rows
	}
	// A checkpoint's range may be narrow. No input shrinks a bias, so the search ends.
	const leastSize = 0x1p-5
	size := float32(1)
	for p.checkpoint != "" && size > leastSize && p.gatedPeak(size) > p.ActQuant().StaticRange(p.gatedScale) {
		size /= 2
	}
	rows.Deviation *= size
	return rows.Fitted(kind)
}
