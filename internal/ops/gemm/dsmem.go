package gemm

import (
	"github.com/fp4bench/fp4bench/internal/gpu/launch"
	"github.com/fp4bench/fp4bench/internal/tensor"
	"github.com/fp4bench/fp4bench/kernels"
)

var noReductionBuffer = kernels.ReductionBufferShape{At: 0, Pitch: 0, Reciprocal: 0}

// reductionBufferBytes sizes a CTA's DSMEM reduction buffer: an mbarrier, and a slot for each owned row and each sender.
func (s split) reductionBufferBytes(rows, tiles int64) int64 {
	return kernels.VectorBytes + tensor.RoundUp(rows, s.clusterBlocks)*slotBytes(tiles)
}

func slotBytes(tiles int64) int64 { return tiles * kernels.TileColumns * tensor.F32.Size() }

// addReductionBuffer appends the buffer to the launch's shared memory, if the split has one.
func (s split) addReductionBuffer(c *launch.Config, rows, tiles int64) kernels.ReductionBufferShape {
	if !s.buffer {
		return noReductionBuffer
	}
	at := c.SharedBytes
	c.SharedBytes += s.reductionBufferBytes(rows, tiles)
	return s.reductionBufferAt(at, tiles)
}

func (s split) reductionBufferAt(at, tiles int64) kernels.ReductionBufferShape {
	return kernels.ReductionBufferShape{At: uint32(at), Pitch: uint32(slotBytes(tiles)), Reciprocal: uint32(tensor.CeilDiv(1<<kernels.ReciprocalBits, s.clusterBlocks))}
}
