package gemv

import (
	"fmt"
	"math/bits"

	"github.com/fp4bench/fp4bench/internal/tensor"
)

// Sizes that kernels/gemv/packed.cuh fixes.
const (
	tileColumns = 16
	stepK       = 128
	stepBytes   = 2 * stepK // of one row of activations
)

// packing is the layout of the repacked weights.
type packing struct {
	format           string
	tiles, steps     int64
	slabSteps, slabs int64
	slabBytes, bytes int64
	recordShift      int64 // a record of scales serves 1 << recordShift steps
	direct           bool  // for the direct kernel
}

// ceilLog2 is the exponent of the first power of two at or above n.
func ceilLog2(n int64) int64 { return int64(bits.Len64(uint64(n - 1))) }

func (s shape) tiles() int64     { return tensor.CeilDiv(s.n, tileColumns) }
func (s shape) steps() int64     { return tensor.CeilDiv(s.k, stepK) }
func (s shape) unitBytes() int64 { return tileColumns * stepK * s.bits / 8 }

// records gives the part of a packing that both kernels share, and the bytes of one record.
func (s shape) records() (packing, int64) {
	p := packing{format: s.weights, tiles: s.tiles(), steps: s.steps()}
	groupBytes := tileColumns * (16 + max(s.bits, 4)) / 8 // a scale and a zero point for each column
	switch {
	case s.isFP4():
		return p, tileColumns * stepK / s.group
	case s.spansTiles(stepK):
		p.recordShift = ceilLog2(tensor.CeilDiv(s.group, stepK))
		return p, groupBytes
	}
	p.format = fmt.Sprintf("%sg%d", s.weights, s.group)
	return p, groupBytes * stepK / s.group
}

// directPacking has whole blocks of so many tiles, and its records after all the slabs.
func (s shape) directPacking(blockTiles int64) packing {
	p, recordBytes := s.records()
	p.direct, p.tiles = true, tensor.RoundUp(p.tiles, blockTiles)
	p.slabSteps, p.slabs, p.slabBytes = 1, p.steps, s.unitBytes()
	p.bytes = p.tiles * (p.slabs*p.slabBytes + tensor.CeilDiv(p.steps, 1<<p.recordShift)*recordBytes)
	return p
}

// stagedPacking has each slab's records in it.
func (s shape) stagedPacking(slabSteps int64) packing {
	p, recordBytes := s.records()
	p.slabSteps, p.slabs = slabSteps, tensor.CeilDiv(p.steps, slabSteps)
	p.slabBytes = tensor.RoundUp(slabSteps*s.unitBytes()+max(slabSteps>>p.recordShift, 1)*recordBytes, 16)
	p.bytes = p.tiles * p.slabs * p.slabBytes
	return p
}

// slabArgs are the SLAB_PARAMETERS of kernels/gemv/gemv.cu.
func (p packing) slabArgs() []any {
	return []any{p.slabs, p.slabBytes, ceilLog2(p.slabSteps), p.recordShift}
}
