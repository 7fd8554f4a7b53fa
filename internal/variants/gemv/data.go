package gemv

import (
	"math"

	"github.com/fp4bench/fp4bench/internal/quant"
	"github.com/fp4bench/fp4bench/internal/tensor"
	"github.com/fp4bench/fp4bench/internal/tensor/minifloat"
	"github.com/fp4bench/fp4bench/internal/workload/hard"
	"github.com/fp4bench/fp4bench/internal/workload/synth"
)

// The data of verify's exact cases, where rounding noise can hide nothing.
const (
	// oneHot makes each row of the output one row of the weights. The rows spread over every group.
	oneHot = "one-hot"
	// extremeScales is oneHot with E4M3 subnormals, or with MX scales far outside f16's range.
	extremeScales = "extreme-scales"
	// codesAtZero has every code equal to its zero point, which alternates between the lowest and the highest.
	codesAtZero = "codes-at-zero"
	// cancelling has weights of 1, and activations of +2048 and then -2048. Its partial sums overflow f16.
	cancelling = "cancelling"
)

func (p *problem) hasExactAnswers() bool { return p.data != "" && !hard.Is(p.data) }

func (p *problem) synthesiseWeights() tensor.Host {
	host := tensor.NewHost(p.Tensors()...)
	p.Synthesise(host, func(name string) quant.Random { return synth.New(p.seed, name) })
	if p.Symmetric {
		p.CentreZeroPoints(host)
	}
	switch {
	case hard.Is(p.data):
		hard.Scales(p.Shape, host, p.data)
	case p.Format.IsInteger():
		p.adjustIntegers(host)
	case p.data == "":
	case p.Format.IsFP8():
		p.makeFP8Exact(host)
	default:
		p.makeFP4Exact(host)
	}
	if p.actOrder {
		host[order] = tensor.View[byte](p.synthesiseOrder())
	}
	p.addStaticScale(host)
	return host
}

// addStaticScale calibrates one for the case's activations, if the format needs it.
func (p *problem) addStaticScale(host tensor.Host) {
	if p.ActQuant.HasGlobalScale() {
		host[staticScale.Name] = tensor.View[byte]([]float32{p.rows().Calibrate(p.data)})
	}
}

func (p *problem) specialActivations() tensor.Host {
	host := tensor.NewHost(p.activations())
	for i := range p.batch * p.K {
		p.DType.SetValue(host["a"], i, p.specialActivation(i/p.K, i%p.K))
	}
	return host
}

func (p *problem) specialActivation(row, k int64) float32 {
	switch {
	case p.data == cancelling:
		return []float32{2048, -2048}[2*k/p.K]
	case k != row*p.K/p.batch:
		return 0
	case p.data == extremeScales && p.Format == quant.MXFP4:
		return []float32{0x1p-12, 0x1p12}[k/p.Group%2] // brings the products back toward f16's range
	}
	return 1
}

func (p *problem) setIntegerScales(host tensor.Host, scale float32) {
	for i := range p.Groups() * p.N {
		p.DType.SetValue(host["scales"], i, scale)
	}
}

func (p *problem) adjustIntegers(host tensor.Host) {
	if p.unquantised {
		p.setIntegerScales(host, 0x1p-11) // a power of two, so that every weight is exact in 16 bits
	}
	words, zeros := tensor.View[uint32](host["qweight"]), tensor.View[uint32](host["qzeros"])
	switch p.data {
	case codesAtZero:
		for i := range zeros {
			zeros[i] = 0xf0f0f0f0
		}
		for i := range int64(len(words)) {
			words[i] = uint32(i/p.N*p.PerWord()/p.Group%2) * math.MaxUint32
		}
	case cancelling:
		clear(zeros)
		for i := range words {
			words[i] = 0x11111111
		}
		p.setIntegerScales(host, 1)
	}
}

// makeFP8Exact uses every code but NaN, with power-of-two scales that add no rounding.
func (p *problem) makeFP8Exact(host tensor.Host) {
	codes := host["codes"]
	synth.New(p.seed, "codes").FillBits(codes)
	for i, code := range codes {
		if minifloat.IsNaNE4M3(code) {
			codes[i] = 0
		}
	}
	if p.Format == quant.MXFP8 {
		return
	}
	scales := tensor.View[float32](host["scales"])
	for i := range scales {
		scales[i] = 0x1p-9 * float32(int(1)<<(i%7))
	}
}

func (p *problem) makeFP4Exact(host tensor.Host) {
	if p.Format == quant.NVFP4 {
		tensor.F32.SetValue(host["global_scale"], 0, 0x1p-3) // a power of two adds no rounding
	}
	if p.data != extremeScales {
		return
	}
	scales, random := host["scales"], synth.New(p.seed, "scales")
	for i := range int64(len(scales)) {
		switch bits := random.Bits(i); {
		case p.Format == quant.NVFP4:
			scales[i] = []byte{byte(bits % 8), byte(bits % 0x7f)}[bits>>63]
		case i%p.Groups()%2 == 0:
			scales[i] = byte(127 + 17 + bits%8)
		default:
			scales[i] = []byte{byte(127 - 26 - bits%8), byte(bits % 2)}[bits>>63]
		}
	}
}
