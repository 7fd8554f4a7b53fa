package gemm

import (
	"github.com/fp4bench/fp4bench/internal/gpu/launch"
	"github.com/fp4bench/fp4bench/internal/tensor"
	"github.com/fp4bench/fp4bench/kernels"
)

var noInbox = kernels.InboxShape{At: 0, Pitch: 0, Reciprocal: 0}

// inboxBytes is for a block of so many rows and tiles: a barrier, and a line from each block for each of its own rows.
func (s split) inboxBytes(rows, tiles int64) int64 {
	return kernels.VectorBytes + tensor.RoundUp(rows, s.clusterBlocks)*inboxPitch(tiles)
}

func inboxPitch(tiles int64) int64 { return tiles * kernels.TileColumns * tensor.F32.Size() }

// addInbox puts one at the end of such a block's shared memory, if the split has one.
func (s split) addInbox(c *launch.Config, rows, tiles int64) kernels.InboxShape {
	if !s.inbox {
		return noInbox
	}
	at := c.SharedBytes
	c.SharedBytes += s.inboxBytes(rows, tiles)
	return kernels.InboxShape{At: uint32(at), Pitch: uint32(inboxPitch(tiles)), Reciprocal: uint32(tensor.CeilDiv(1<<kernels.ReciprocalBits, s.clusterBlocks))}
}
