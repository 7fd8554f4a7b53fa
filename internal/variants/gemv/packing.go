package gemv

import (
	"math/bits"

	"github.com/fp4bench/fp4bench/internal/tensor"
)

// Sizes that kernels/gemv/packed.cuh fixes.
const (
	tileColumns = 16
	stepK       = 64
	stepBytes   = 2 * stepK // of one row of activations
)

// packing is the layout of the repacked weights.
type packing struct {
	format           string
	tiles, steps     int64
	slabSteps, slabs int64
	slabBytes        int64
	recordShift      int64 // a record of scales serves 1 << recordShift steps
}

// ceilLog2 is the exponent of the first power of two at or above n.
func ceilLog2(n int64) int64 { return int64(bits.Len64(uint64(n - 1))) }

func (s shape) packing(slabSteps int64) packing {
	p := packing{format: s.weights, tiles: tensor.CeilDiv(s.n, tileColumns), steps: tensor.CeilDiv(s.k, stepK), slabSteps: slabSteps}
	recordBytes := tileColumns * (16 + max(s.bits, 4)) / 8 // a scale and a zero point for each column
	switch {
	case s.isFP4():
		recordBytes = tileColumns * stepK / s.group
	case s.spansTiles(stepK):
		p.recordShift = ceilLog2(tensor.CeilDiv(s.group, stepK))
	default:
		p.format, recordBytes = s.weights+"g32", 2*recordBytes
	}
	p.slabs = tensor.CeilDiv(p.steps, slabSteps)
	p.slabBytes = tensor.RoundUp(slabSteps*tileColumns*stepK*s.bits/8+max(slabSteps>>p.recordShift, 1)*recordBytes, 16)
	return p
}

func (p packing) bytes() int64 { return p.tiles * p.slabs * p.slabBytes }

// slabArgs are the SLAB_PARAMETERS of kernels/gemv/gemv.cu.
func (p packing) slabArgs() []any {
	return []any{p.slabs, p.slabBytes, ceilLog2(p.slabSteps), p.recordShift}
}
