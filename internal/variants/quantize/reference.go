package quantize

import (
	"cmp"
	"math"

	"github.com/fp4bench/fp4bench/internal/gpu/device"
	"github.com/fp4bench/fp4bench/internal/quant"
	"github.com/fp4bench/fp4bench/internal/tensor"
	"github.com/fp4bench/fp4bench/internal/tensor/minifloat"
)

const maxE2M1 = quant.MaxE2M1

// reference packs the codes that package quant gives. kernels/reference/quantize.cuh is its GPU version.
type reference struct {
	rule
	quant.FP4
}

func newReference(r rule, dtype tensor.DType, amax float32) reference {
	return reference{r, quant.NewFP4(r.scheme, r.recipe, dtype, amax)}
}

// quantize fills codes and scales for whole blocks of values, up to batchElements.
func (r reference) quantize(values []float32, codes, scales []byte) (lost loss) {
	block := int(cmp.Or(r.scheme.Block(), batchElements))
	unpacked := make([]uint8, block)
	clear(codes[:(len(values)+1)/2])
	for first := 0; first < len(values); first += block {
		elements := values[first:min(first+block, len(values))]
		scale := r.Scale(quant.Largest(elements))
		if r.scheme != e2m1 {
			scales[first/block] = scale.Code
		}
		lost.meaningless = lost.meaningless || scale.Factor == 0 || !isFinite(scale.Factor)
		r.Encode(unpacked, elements, scale)
		for i, x := range elements {
			codes[(first+i)>>1] |= unpacked[i] << (i & 1 * 4)
			lost = lost.with(x, scale.Restore(unpacked[i]))
		}
	}
	return lost
}

// quantizeAll is quantize on all cores, for data that starts on a block.
func (r reference) quantizeAll(data, codes, scales []byte) (lost loss) {
	block := cmp.Or(r.scheme.Block(), math.MaxInt64)
	for _, part := range mapBatches(r.DType, data, func(at int64, values []float32) loss {
		return r.quantize(values, codes[at/2:], scales[at/block:])
	}) {
		lost = lost.plus(part)
	}
	return lost
}

// referenceBytes fills the codes and scales of an 8-bit scheme, by package quant's activation quantiser.
func (p *problem) referenceBytes(data, codes, scales []byte, static device.Buffer) (lost loss) {
	parts := make([]loss, tensor.CeilDiv(p.input.Elements(), p.lineElements()))
	scaleBytes := p.bytes.Scales("", 1, 1).DType.Size()
	p.forLines(data, func(l line) {
		codec, ownCodes := quant.ActCodec{Format: p.bytes, K: int64(len(l.values)), GlobalScale: 1}, codes[l.first:]
		var ownScales []byte
		if p.scheme == fp8Tensor {
			codec.GlobalScale, ownScales = floats(static)[0], make([]byte, scaleBytes)
		} else {
			ownScales = scales[l.firstBlock*scaleBytes:]
		}
		codec.Quantise(ownCodes, ownScales, l.values)
		var own loss
		block := cmp.Or(p.bytes.Block(), codec.K)
		for first := int64(0); first < codec.K; first += block {
			scale := p.decodeScale(ownScales, first/block)
			for i := first; i < min(first+block, codec.K); i++ {
				own = own.with(l.values[i], p.decodeByte(ownCodes[i])*scale)
			}
		}
		parts[l.index] = own
	})
	for _, part := range parts {
		lost = lost.plus(part)
	}
	return lost
}

// decodeScale and decodeByte give f64, as their product can pass f32's range.
func (p *problem) decodeScale(scales []byte, i int64) float64 {
	if p.scheme == mxfp8 {
		return float64(minifloat.DecodeE8M0(scales[i]))
	}
	return float64(tensor.F32.Value(scales, i))
}

func (p *problem) decodeByte(code byte) float64 {
	if p.scheme == int8Token {
		return float64(int8(code))
	}
	return float64(minifloat.DecodeE4M3(code))
}
