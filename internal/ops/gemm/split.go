package gemm

import (
	"fmt"

	"github.com/fp4bench/fp4bench/internal/gpu/launch"
	"github.com/fp4bench/fp4bench/internal/ops"
	"github.com/fp4bench/fp4bench/internal/tensor"
	"github.com/fp4bench/fp4bench/kernels"
)

// split is a split-K configuration: clusters along K, and CTAs in each. kernels/gemv/reduce.cuh explains the reduction.
type split struct {
	clusters, clusterBlocks int64
	// buffer says that each CTA has a DSMEM reduction buffer, as in kernels/gemv/dsmem.cuh.
	buffer bool
}

// maxSplitWaves bounds the grids whose K may be split. In a larger one, a tail launch fills the last wave for less.
const maxSplitWaves = 2

var unsplit = split{1, 1, false}

func (s split) ways() int64 { return s.clusters * s.clusterBlocks }

// name ends a candidate's name.
func (s split) name() string {
	if s == unsplit {
		return ""
	}
	return fmt.Sprintf(" k%dx%d", s.clusters, s.clusterBlocks)
}

// splitNote ends a plan's description.
func (s split) splitNote() string {
	if s == unsplit {
		return ""
	}
	return fmt.Sprintf(", %d-way split-K", s.ways())
}

// apply adds the splits as the grid's y axis.
func (s split) apply(c *launch.Config) {
	c.Grid.Y = s.ways()
	if s.clusterBlocks > 1 {
		c.Cluster.Y = s.clusterBlocks
	}
}

// splits lists the candidates for a grid of that many CTAs. For each cluster size: one cluster, and as many as fill the GPU.
func (p planner) splits(blocks int64) (all []split) {
	if blocks > maxSplitWaves*p.gpu.SMs {
		return []split{unsplit}
	}
	for size := int64(1); size <= min(kernels.MaxClusterBlocks, p.KTiles); size++ {
		sms := p.gpu.UsableSMs(size)
		if sms == 0 {
			continue
		}
		buffer := size > 1 && p.gpu.HasWgmma()
		all = append(all, split{1, size, buffer})
		if clusters := min(sms/blocks, p.KTiles) / size; clusters > 1 {
			all = append(all, split{clusters, size, buffer})
		}
	}
	return all
}

// partialsWork is add_partials. A thread loads kernels.PartialsInFlight partial sums in a round.
func (p planner) partialsWork(s split) ops.Work {
	return ops.Work{
		Kernel: ops.AddPartials, CTAs: 1, SMs: 1, CTAsPerSM: 1,
		KTiles: float64(tensor.CeilDiv(s.clusters, kernels.PartialsInFlight)), Depth: 1, LoadBytes: float64(p.partialBytes(s)),
	}
}

// outputVectors is the output's size in f32, as 16-byte vectors.
func (p planner) outputVectors() int64 {
	return p.Rows * tensor.CeilDiv(p.N*tensor.F32.Size(), kernels.VectorBytes)
}

func (p planner) partialBytes(s split) int64 {
	return s.clusters * p.outputVectors() * kernels.VectorBytes
}

func (p planner) splitParams(s split, buffer kernels.ReductionBufferShape) kernels.GemvSplitParams {
	params := kernels.GemvSplitParams{Problem: p.params(), Partials: kernels.Null, DSMEM: buffer}
	if s.clusters > 1 {
		params.Partials = kernels.At(partials)
	}
	return params
}

// addPartials ends a pass whose K is split over several clusters.
func (p planner) addPartials(pass *ops.Pass, s split) {
	if s.clusters == 1 {
		return
	}
	config := launch.Covering(p.outputVectors(), 128, 1)
	config.PDL = p.gpu.HasPDL()
	pass.Workspaces = append(pass.Workspaces, ops.Workspace{Name: partials, Bytes: p.partialBytes(s)})
	pass.Launches = append(pass.Launches, launch.Launch{
		Kernel: kernels.AddPartials(launch.TypeOf(p.DType)), Config: config,
		Params: kernels.AddPartialsParams{Split: p.splitParams(s, noReductionBuffer), Clusters: int32(s.clusters)},
	})
}
