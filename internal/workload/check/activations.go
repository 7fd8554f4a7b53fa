package check

import (
	"cmp"
	"math"

	"github.com/fp4bench/fp4bench/internal/gpu/device"
	"github.com/fp4bench/fp4bench/internal/gpu/launch"
	"github.com/fp4bench/fp4bench/internal/quant"
	"github.com/fp4bench/fp4bench/internal/tensor"
	"github.com/fp4bench/fp4bench/kernels"
)

// Part is what Quantiser.Replace leaves in place of each activation x.
type Part int32

// The parts.
const (
	// Unquantised is x.
	Unquantised Part = -1
	// QuantisedValues is code * scale.
	QuantisedValues Part = kernels.QuantisedValues
	// QuantiserErrors is code * scale - x.
	QuantiserErrors Part = kernels.QuantiserErrors
	// QuantiserErrorBounds is half the spacing of the codes around x, or the error where x saturates.
	QuantiserErrorBounds Part = kernels.QuantiserErrorBounds
)

// Quantiser is the reference's activation quantiser, for one GEMM.
type Quantiser struct {
	// Shape gives the format, K and the 16-bit dtype.
	quant.Shape
	// Name is that of the activations, and so of their static scale among the sources.
	Name string
}

// grid is a float format with subnormals, which saturates.
type grid struct {
	leastNormal, largest float64
	mantissaBits         int32
}

var e2m1, e4m3, int8Grid = grid{1, 6, 1}, grid{0x1p-6, 448, 3}, grid{64, 127, 6}

// nearest also gives the spacing there.
func (g grid) nearest(x float32) (value, step float64) {
	magnitude := min(math.Abs(float64(x)), g.largest)
	if math.IsNaN(magnitude) {
		magnitude = g.largest
	}
	step = math.Ldexp(1, math.Ilogb(max(magnitude, g.leastNormal))-int(g.mantissaBits))
	return math.Copysign(math.RoundToEven(magnitude/step)*step, float64(x)), step
}

var activationRules = map[quant.ActQuant]struct {
	grid
	scaling int32
}{
	quant.ActFP8Block:      {e4m3, kernels.AmaxScaling},
	quant.ActFP8BlockUE8M0: {e4m3, kernels.UE8M0Scaling},
	quant.ActFP8Token:      {e4m3, kernels.AmaxScaling},
	quant.ActFP8Tensor:     {e4m3, kernels.StaticScaling},
	quant.ActInt8Token:     {int8Grid, kernels.AmaxScaling},
	quant.ActNVFP4:         {e2m1, kernels.NVFP4Scaling},
	quant.ActMXFP4:         {e2m1, kernels.MXScaling},
	quant.ActMXFP8:         {e4m3, kernels.MXScaling},
}

// Replace rounds rows of float64 values to the 16-bit dtype, quantises them, and leaves that part in their place. It does
// nothing for a shape whose activations are not quantised.
func (q Quantiser) Replace(dev device.Device, sources device.Buffers, values string, rows int64, part Part) error {
	if q.ActQuant == quant.ActNone || part == Unquantised {
		return nil
	}
	rule, block, globalScale := activationRules[q.ActQuant], cmp.Or(q.ActQuant.Block(), q.K), quant.ActGlobalScale(q.Name).Name
	if gpu, onGPU := dev.(device.Launcher); onGPU {
		static := kernels.Null
		if q.ActQuant.HasGlobalScale() {
			static = kernels.At(globalScale)
		}
		const lanes = 32
		return gpu.Launch(sources, launch.Launch{
			Kernel: kernels.ReferenceActivations(launch.TypeOf(q.DType)), Config: gpu.Facts().StridedEach(rows*tensor.CeilDiv(q.K, block)*lanes, 1),
			Params: kernels.ReferenceActivationsParams{
				Values: kernels.At(values), GlobalScale: static, Rows: rows, K: q.K, Block: block,
				LeastNormal: rule.leastNormal, Largest: rule.largest, MantissaBits: rule.mantissaBits, Scaling: rule.scaling, Part: int32(part),
			},
		})
	}
	var global float32
	if q.ActQuant.HasGlobalScale() {
		global = tensor.F32.Value(sources[globalScale].Bytes(), 0)
	}
	all := tensor.View[float64](sources[values].Bytes())
	for row := range rows {
		for first := int64(0); first < q.K; first += block {
			q.replaceBlock(all[row*q.K:][first:min(first+block, q.K)], global, part)
		}
	}
	return nil
}

func (q Quantiser) replaceBlock(values []float64, global float32, part Part) {
	var amax float32
	for i, x := range values {
		if values[i] = float64(q.DType.Round(float32(x))); math.Abs(values[i]) > float64(amax) {
			amax = float32(math.Abs(values[i]))
		}
	}
	rule := activationRules[q.ActQuant]
	scale := max(amax/float32(rule.largest), 1e-12)
	switch rule.scaling {
	case kernels.StaticScaling:
		scale = global
	case kernels.UE8M0Scaling:
		scale = float32(math.Exp2(math.Ceil(math.Log2(float64(scale)))))
	case kernels.MXScaling:
		scale = float32(math.Ldexp(1, max(math.Ilogb(min(max(float64(amax), 0x1p-140), 0x1p128))-math.Ilogb(rule.largest), -127)))
	}
	unit, scaled := float64(scale), func(x float32) float32 { return x / scale }
	if rule.scaling == kernels.NVFP4Scaling {
		s, _ := e4m3.nearest(max(amax/6/global, 0x1p-6))
		unit, scaled = s*float64(global), func(x float32) float32 { return x * (1 / global / float32(s)) }
	}
	for i, x := range values {
		code, step := rule.nearest(scaled(float32(x)))
		switch value := code * unit; part {
		case QuantisedValues:
			values[i] = value
		case QuantiserErrors:
			values[i] = value - x
		default:
			values[i] = max(math.Abs(value-x), step/2*unit)
		}
	}
}

// Permute reorders each of the first rows rows of Rows by the I32 source order, through a scratch source of their size.
func Permute(dev device.Device, sources device.Buffers, order, scratch string, rows, k int64) error {
	if err := dev.Copy(sources[scratch].Slice(0, 8*rows*k), sources[Rows].Slice(0, 8*rows*k)); err != nil {
		return err
	}
	if gpu, onGPU := dev.(device.Launcher); onGPU {
		return gpu.Launch(sources, launch.Launch{
			Kernel: kernels.ReferencePermute, Config: gpu.Facts().StridedEach(rows*k, 1),
			Params: kernels.ReferencePermuteParams{From: kernels.At(scratch), Order: kernels.At(order), To: kernels.At(Rows), Rows: rows, K: k},
		})
	}
	from, to, places := tensor.View[float64](sources[scratch].Bytes()), tensor.View[float64](sources[Rows].Bytes()), tensor.View[int32](sources[order].Bytes())
	for i := range rows * k {
		to[i] = from[i-i%k+int64(places[i%k])]
	}
	return nil
}

// AnyRule bounds the error of any sound quantiser in a dot product, in units of the norm of its terms' QuantiserErrorBounds.
// Uniform errors have a deviation of 0.58 units, and another choice of scale can double the spacing.
const AnyRule = 7

// AllowAnyRule gives count Expected values the slack that a kernel's own quantiser needs. The source bounds has the product of the
// QuantiserErrorBounds and the weights.
func AllowAnyRule(dev device.Device, sources device.Buffers, expected, bounds string, count int64) error {
	if gpu, onGPU := dev.(device.Launcher); onGPU {
		return gpu.Launch(sources, launch.Launch{
			Kernel: kernels.ReferenceSlacken, Config: gpu.Facts().StridedEach(count, 1),
			Params: kernels.ReferenceSlackenParams{Expected: kernels.At(expected), By: kernels.At(bounds), Count: count, Factor: AnyRule},
		})
	}
	all := ViewExpected(sources[expected].Bytes())
	for i, by := range ViewExpected(sources[bounds].Bytes())[:count] {
		all[i].Slack += AnyRule * by.Norm
	}
	return nil
}
