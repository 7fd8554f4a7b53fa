package quantize

import (
	"maps"
	"math"
	"slices"

	"github.com/fp4bench/fp4bench/internal/gpu/device"
	quantizeop "github.com/fp4bench/fp4bench/internal/ops/quantize"
	"github.com/fp4bench/fp4bench/internal/parallel"
	"github.com/fp4bench/fp4bench/internal/quant"
	"github.com/fp4bench/fp4bench/internal/tensor"
)

// The CPU versions of kernels/quantize, which explains each method.

func floats(b device.Buffer) []float32 { return tensor.View[float32](b.Bytes()) }

func (p *problem) naiveOnCPU(b device.Buffers) error {
	dtype, values, block := p.input.DType, b["input"].Bytes(), p.scheme.Block()
	if p.scheme != e2m1 {
		maxima, factors, scaled := floats(b["maxima"]), floats(b["factors"]), floats(b["scaled"])
		forBatches(dtype, values, func(first int64, batch []float32) {
			for at := int64(0); at < int64(len(batch)); at += block {
				maxima[(first+at)/block] = quant.Largest(batch[at : at+block])
			}
		})
		if p.computesAmax() {
			floats(b["amax"])[0] = largestIn(tensor.F32, b["maxima"].Bytes())
		}
		scale, scales := p.newScaler(b), b["scales"].Bytes()
		forBatches(tensor.F32, b["maxima"].Bytes(), func(first int64, batch []float32) {
			for i, blockMax := range batch {
				scales[first+int64(i)], factors[first+int64(i)] = scale(blockMax)
			}
		})
		forBatches(dtype, values, func(first int64, batch []float32) {
			for at := int64(0); at < int64(len(batch)); at += block {
				p.apply(scaled[first+at:], batch[at:at+block], factors[(first+at)/block])
			}
		})
		dtype, values = tensor.F32, b["scaled"].Bytes()
	}
	unpacked, codes := b["unpacked"].Bytes(), b["codes"].Bytes()
	forBatches(dtype, values, func(first int64, batch []float32) {
		for i, x := range batch {
			unpacked[first+int64(i)] = codeByThresholds(x)
		}
	})
	parallel.For(int64(len(unpacked)), device.CPUGrain, func(start, end int64) {
		pack(codes[start/2:], unpacked[start:end], func(code uint8) uint8 { return code })
	})
	return nil
}

// thenSwizzling runs a variant that has only row-major scales. For swizzled ones it gives it a workspace, and swizzles from there.
func (p *problem) thenSwizzling(run func(device.Buffers) error) func(device.Buffers) error {
	return func(b device.Buffers) error {
		if p.tiles == nil {
			return run(b)
		}
		staged := maps.Clone(b)
		staged["scales"] = b[quantizeop.RowMajorScales]
		err := run(staged)
		p.tiles.Swizzle(b["scales"].Bytes(), staged["scales"].Bytes())
		return err
	}
}

func (p *problem) clearPadding(b device.Buffers) {
	if p.tiles != nil && p.tiles.Padding() > 0 {
		clear(b["scales"].Bytes())
	}
}

func (p *problem) fusedOnCPU(b device.Buffers, encode func(float32) uint8) {
	dtype, input, block := p.input.DType, b["input"].Bytes(), p.scheme.Block()
	if p.computesAmax() {
		floats(b["amax"])[0] = largestIn(dtype, input)
	}
	var scale scaler
	if p.scheme != e2m1 {
		scale = p.newScaler(b)
	}
	codes, scales := b["codes"].Bytes(), b["scales"].Bytes()
	p.clearPadding(b)
	forBatches(dtype, input, func(first int64, batch []float32) {
		if scale != nil {
			index := first / block
			for elements := range slices.Chunk(batch, int(block)) {
				var factor float32
				scales[p.scaleIndex(index)], factor = scale(quant.Largest(elements))
				p.apply(elements, elements, factor)
				index++
			}
		}
		pack(codes[first/2:], batch, encode)
	})
}

func pack[T any](codes []byte, values []T, encode func(T) uint8) {
	for i := range len(values) / 2 {
		codes[i] = encode(values[2*i]) | encode(values[2*i+1])<<4
	}
	if last := len(values) - 1; last%2 == 0 {
		codes[last/2] = encode(values[last])
	}
}

const nanCode = 7

func signOfCode(x float32) uint8 { return uint8(math.Float32bits(x) >> 31 << 3) }

// bit compiles to a flag read, where an if around a sum would branch.
func bit(condition bool) uint8 {
	if condition {
		return 1
	}
	return 0
}

func codeByThresholds(x float32) uint8 {
	if x != x {
		return nanCode
	}
	a := math.Float32frombits(math.Float32bits(x) &^ signBit)
	return bit(a > 0.25) + bit(a >= 0.75) + bit(a > 1.25) + bit(a >= 1.75) + bit(a > 2.5) + bit(a >= 3.5) + bit(a > 5) | signOfCode(x)
}

// codeByFields follows cuda_fp4.h's method on GPUs without the instruction: widen to a double, then
// shift its significand into place and round on the bits that fall off.
func codeByFields(x float32) uint8 {
	a := math.Abs(float64(x))
	switch {
	case x != x:
		return nanCode
	case a <= 0.25:
		return signOfCode(x)
	case a > maxE2M1:
		return signOfCode(x) | 7
	}
	const fractionBits, bias = 52, 1023
	bits := math.Float64bits(a)
	exponent, significand := int(bits>>fractionBits)-bias, bits&(1<<fractionBits-1)|1<<fractionBits
	dropped := fractionBits - 1 + max(-exponent, 0)
	rounded := (significand + 1<<(dropped-1) - 1 + significand>>dropped&1) >> dropped
	return signOfCode(x) | uint8(2*max(exponent, 0)+int(rounded))
}

func codeByAddition(x float32) uint8 {
	if x != x {
		return nanCode
	}
	const lift, sixBits = 1 << 23, 0x40c0_0000
	a := math.Float32frombits(min(math.Float32bits(x)&^signBit, sixBits))
	lifted := min(math.Float32bits(a*2+lift), math.Float32bits(a+(lift+2)), math.Float32bits(a*0.5+(lift+4)))
	return uint8(lifted) | signOfCode(x)
}

// floorOnCPU copies at least one word from every cache line of the input, which brings in the whole line.
func (p *problem) floorOnCPU(b device.Buffers) error {
	if p.computesAmax() {
		if err := p.dev.Touch(b["input"]); err != nil {
			return err
		}
	}
	input, codes := tensor.View[uint64](b["input"].Bytes()), tensor.View[uint64](b["codes"].Bytes())
	ratio := 2 * p.input.DType.Size()
	if p.hasByteCodes() {
		ratio /= 2
	}
	parallel.For(int64(len(input))/ratio, device.CPUGrain/8/ratio, func(start, end int64) {
		for i := start; i < end; i++ {
			codes[i] = input[i*ratio]
		}
	})
	scales := b["scales"].Bytes()
	clear(scales[copy(scales, b["codes"].Bytes()):])
	return nil
}
