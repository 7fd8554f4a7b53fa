package quantize

import (
	"cmp"
	"math"

	"github.com/fp4bench/fp4bench/internal/quant"
	"github.com/fp4bench/fp4bench/internal/tensor"
)

const maxE2M1 = quant.MaxE2M1

// reference packs as package quantizer rounds. kernels/reference/quantize.cuh is its twin.
type reference struct {
	rule
	quant.FP4
}

func newReference(r rule, dtype tensor.DType, amax float32) reference {
	return reference{r, quant.NewFP4(r.scheme, r.recipe, dtype, amax)}
}

// quantize fills codes and scales for whole blocks of values, up to a piece.
func (r reference) quantize(values []float32, codes, scales []byte) (lost loss) {
	block := int(cmp.Or(r.scheme.Block(), pieceElements))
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
	for _, part := range mapPieces(r.DType, data, func(at int64, values []float32) loss {
		return r.quantize(values, codes[at/2:], scales[at/block:])
	}) {
		lost = lost.plus(part)
	}
	return lost
}
