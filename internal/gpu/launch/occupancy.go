package launch

import (
	"github.com/fp4bench/fp4bench/internal/result"
	"github.com/fp4bench/fp4bench/internal/tensor"
	"github.com/fp4bench/fp4bench/kernels"
	"github.com/fp4bench/fp4bench/kernels/manifest"
)

// Occupancy is the CTAs per SM, or 0 if one does not fit, and the resource that limits them.
func (g GPU) Occupancy(takes manifest.Resources, c Config) (blocks int64, limitedBy string) {
	const sharedUnit = 128
	warps := tensor.CeilDiv(c.Block.Count(), kernels.WarpLanes)
	warpRegisters := tensor.RoundUp(max(takes.Registers, 1)*kernels.WarpLanes, registerUnit)
	sharedBytes := tensor.RoundUp(takes.StaticSharedBytes+c.SharedBytes+g.ReservedSharedBytes, sharedUnit)
	blocks, limitedBy = g.ThreadsPerSM/kernels.WarpLanes/warps, result.LimitedByThreads
	for _, limit := range []struct {
		blocks int64
		name   string
	}{
		{g.BlocksPerSM, result.LimitedByBlocks},
		{schedulerRegisters / warpRegisters * schedulers / warps, result.LimitedByRegisters},
		{g.SharedBytesPerSM / max(sharedBytes, 1), result.LimitedByShared},
	} {
		if limit.blocks < blocks {
			blocks, limitedBy = limit.blocks, limit.name
		}
	}
	return blocks, limitedBy
}

// Wave is how many of a launch's CTAs the GPU runs at a time.
func (g GPU) Wave(l Launch) int64 {
	blocks, _ := g.Occupancy(g.Resources(l.Kernel), l.Config)
	return g.SMs * blocks
}

// FitsOneWave reports whether all of a launch's CTAs are resident at once.
func (g GPU) FitsOneWave(l Launch) bool { return l.Grid.Count() <= g.Wave(l) }

// Describe is the result file's entry for a launch on this GPU, without its kernel's name and local memory.
func (g GPU) Describe(takes manifest.Resources, c Config) result.Launch {
	extents := func(d Dim) [3]int64 { return [3]int64{max(d.X, 1), max(d.Y, 1), max(d.Z, 1)} }
	l := result.Launch{
		Grid: extents(c.Grid), Block: extents(c.Block), Count: 1,
		Registers: takes.Registers, SharedBytes: takes.StaticSharedBytes + c.SharedBytes,
	}
	l.BlocksPerSM, l.LimitedBy = g.Occupancy(takes, c)
	if l.BlocksPerSM > 0 {
		l.Occupancy = float64(l.BlocksPerSM*tensor.RoundUp(l.Threads(), kernels.WarpLanes)) / float64(g.ThreadsPerSM)
		l.Waves = float64(l.Blocks()) / float64(l.BlocksPerSM*g.SMs)
	}
	return l
}
