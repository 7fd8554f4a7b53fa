package ffn

import (
	"fmt"

	"github.com/fp4bench/fp4bench/internal/gpu/launch"
	"github.com/fp4bench/fp4bench/internal/ops"
	"github.com/fp4bench/fp4bench/internal/tensor"
	"github.com/fp4bench/fp4bench/kernels"
)

// warpgroupRows is the rows of a that a consumer warpgroup takes.
const warpgroupRows = kernels.WarpgroupWarps * kernels.TileColumns

// UsesWgmma reports whether kernels/ffn/wgmma.cuh is the faster kernel for weights of n rows. Up to 32 rows of a,
// the other one reads the weights only once too, and it has smaller blocks to share among the SMs.
func (p Planner) UsesWgmma(n int64) bool {
	switch {
	case !p.GPU.HasWgmma() || p.M <= 2*kernels.OctetRows:
		return false
	case p.M <= 4*kernels.OctetRows:
		return n/(2*kernels.ChunkPairs) >= p.GPU.SMs
	}
	return true
}

// tiling is how that kernel shares out a product. The output's bits do not depend on it.
type tiling struct {
	// consumers counts the warpgroups that multiply.
	consumers, chunks, rowBlocks, columnBlocks int64
}

func (t tiling) rows() int64 { return t.consumers * warpgroupRows }

func (t tiling) String() string {
	return fmt.Sprintf("wgmma on %d rows by %d columns", t.rows(), t.chunks*kernels.ChunkPairs)
}

func (p Planner) tilings(n int64) (all []tiling) {
	for consumers := int64(1); consumers <= min(tensor.CeilDiv(p.M, warpgroupRows), kernels.FFNConsumers); consumers++ {
		for chunks := int64(1); chunks <= kernels.MostChunks; chunks++ {
			all = append(all, tiling{consumers, chunks, tensor.CeilDiv(p.M, consumers*warpgroupRows), tensor.CeilDiv(n, chunks*2*kernels.ChunkPairs)})
		}
	}
	return all
}

func (p Planner) cheapestTiling(n, k int64) tiling {
	costs := ops.CostsOf(p.GPU)
	return ops.Cheapest(p.tilings(n), func(t tiling) float64 {
		return costs.PipelineNS(ops.Pipeline{
			CTAs: t.rowBlocks * t.columnBlocks, SMs: p.GPU.SMs, Stages: k / block,
			StageBytes: min(t.rows(), p.M)*block + t.chunks*kernels.ChunkBytes, StageNS: costs.FFN.KTileNS + float64(t.chunks)*costs.FFN.ChunkNS,
			EpilogueNS: float64(t.chunks) * costs.FFN.ActivationNS, DRAMBytes: n * k,
		})
	})
}

// depth has one more stage than is wanted in flight, which is being multiplied. But where a single wave reads each weight
// once, memory is the limit, and a stage more only lets some SMs run ahead of the others.
func (p Planner) depth(t tiling) int64 {
	inFlight := max(ops.CostsOf(p.GPU).InFlightBytes/(t.chunks*kernels.ChunkBytes), 2)
	if t.rowBlocks == 1 && t.columnBlocks <= p.GPU.SMs {
		return inFlight
	}
	return inFlight + 1
}

// wgmma multiplies by weights of n rows, and applies an activation unless that is kernels.NotGated.
func (p Planner) wgmma(t tiling, a, w Matrix, output kernels.Pointer, n int64, activation int32) launch.Launch {
	const scaleBytes = kernels.SwizzleBytes
	tableBytes := t.rows() * (t.chunks*2*kernels.ChunkPairs*tensor.BF16.Size() + kernels.VectorBytes)
	pipeline, config := p.GPU.PipelineOf(kernels.FFNConsumers, t.rows()*block+t.chunks*kernels.ChunkBytes+scaleBytes, min(w.K/block, p.depth(t)), tableBytes)
	config.Grid.X, config.Overlap = t.rowBlocks*t.columnBlocks, p.PDL
	blockRows := launch.EvenShare(p.M, t.rows())
	return launch.Launch{Kernel: kernels.FFNWgmma(t.chunks), Config: config, Params: kernels.FFNWgmmaParams{
		A:       kernels.TensorMap{Start: a.Values, Rows: p.M, RowBytes: a.K, BoxRows: blockRows},
		Product: p.gemmParams(a, w, output, n), Activation: activation, StageRows: int32(t.rows()), BlockRows: int32(blockRows),
		Tiling:   kernels.Tiling{RowBlocks: int32(t.rowBlocks), ColumnBlocks: int32(t.columnBlocks)},
		Pipeline: pipeline,
	}}
}
