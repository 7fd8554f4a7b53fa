package gemm

import (
	"fmt"

	"github.com/fp4bench/fp4bench/internal/gpu/launch"
	"github.com/fp4bench/fp4bench/internal/tensor"
	"github.com/fp4bench/fp4bench/kernels"
)

// split is how K is shared out, as kernels/gemv/merge.cuh draws it: among so many clusters of so many blocks.
type split struct {
	parts, clusterBlocks int64
	// inbox says that each block has one, as in kernels/gemv/inbox.cuh.
	inbox bool
}

var unsplit = split{1, 1, false}

func (s split) ways() int64 { return s.parts * s.clusterBlocks }

// splitNote ends a plan's description.
func (s split) splitNote() string {
	if s == unsplit {
		return ""
	}
	return fmt.Sprintf(", K split %d ways", s.ways())
}

// apply makes a launch's blocks the first split of several.
func (s split) apply(c *launch.Config) {
	c.Grid.Y = s.ways()
	if s.clusterBlocks > 1 {
		c.Cluster.Y = s.clusterBlocks
	}
}

// splits lists those worth an estimate, for so many blocks: one cluster of each size, and as many as fill the GPU.
func (p planner) splits(blocks int64) (all []split) {
	for size := int64(1); size <= min(kernels.MaxClusterBlocks, p.Steps); size++ {
		sms := p.gpu.UsableSMs(size)
		if sms == 0 {
			continue
		}
		inbox := size > 1 && p.gpu.HasWgmma()
		all = append(all, split{1, size, inbox})
		if parts := min(sms/blocks, p.Steps) / size; parts > 1 {
			all = append(all, split{parts, size, inbox})
		}
	}
	return all
}

// clusterCost is what a block with so many outputs spends on its cluster's sums.
func (p planner) clusterCost(s split, outputs int64) float64 {
	if s.clusterBlocks == 1 {
		return 0
	}
	return p.costs.SplitK.ClusterNS + float64(outputs*tensor.F32.Size())/p.costs.SplitK.DSMEMRate
}

// partialsCost is that of writing the parts' sums to memory, and adding them.
func (p planner) partialsCost(s split) float64 {
	if s.parts == 1 {
		return 0
	}
	c := p.costs.SplitK
	return c.SecondLaunchNS + float64(tensor.CeilDiv(s.parts, kernels.PartsPerTrip))*c.TripNS + float64(p.partialBytes(s))/c.PartialsRate
}

// outputVectors counts the output's f32 sums in whole vectors.
func (p planner) outputVectors() int64 {
	return p.rows * tensor.CeilDiv(p.N*tensor.F32.Size(), kernels.VectorBytes)
}

func (p planner) partialBytes(s split) int64 {
	return s.parts * p.outputVectors() * kernels.VectorBytes
}

func (p planner) splitParams(s split, inbox kernels.InboxShape) kernels.GemvSplitParams {
	params := kernels.GemvSplitParams{Problem: p.params(), Partials: kernels.Null, Inbox: inbox}
	if s.parts > 1 {
		params.Partials = kernels.At(partials)
	}
	return params
}

func (p planner) addPartials(s split) launch.Launch {
	config := launch.Covering(p.outputVectors(), 128, 1)
	config.Overlap = p.gpu.CanOverlap()
	return launch.Launch{
		Kernel: kernels.AddPartials(launch.TypeOf(p.DType)), Config: config,
		Params: kernels.AddPartialsParams{Split: p.splitParams(s, noInbox), Parts: int32(s.parts)},
	}
}
