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

// tiling is the CTA tile and grid of ffn_wgmma. The output's bits do not depend on it.
type tiling struct {
	// consumers counts the consumer warpgroups that have rows.
	consumers, chunks, rowBlocks, columnBlocks int64
}

func (t tiling) rows() int64 { return t.consumers * warpgroupRows }

func (t tiling) stageBytes() int64 {
	const scaleBytes = kernels.SwizzleBytes
	return t.rows()*block + t.chunks*kernels.ChunkBytes + scaleBytes
}

func (t tiling) String() string {
	return fmt.Sprintf("wgmma on %d rows by %d columns", t.rows(), t.chunks*kernels.ChunkPairs)
}

func (p Planner) tilings(n int64) (all []tiling) {
	for consumers := int64(1); consumers <= min(tensor.CeilDiv(p.M, warpgroupRows), kernels.FFNConsumers); consumers++ {
		for chunks := int64(1); chunks <= kernels.MaxChunks; chunks++ {
			all = append(all, tiling{consumers, chunks, tensor.CeilDiv(p.M, consumers*warpgroupRows), tensor.CeilDiv(n, chunks*2*kernels.ChunkPairs)})
		}
	}
	return all
}

// wgmmaCandidates has none up to 16 rows, which keep f32 accumulation.
func (p Planner) wgmmaCandidates(a, w Matrix, output kernels.Pointer, n int64, activation int32) (all []ops.Candidate) {
	if !p.GPU.HasWgmma() || p.M <= 2*kernels.N8Rows {
		return nil
	}
	for _, t := range p.tilings(n) {
		rows, columns, kTiles := launch.EvenShare(p.M, t.rows()), t.chunks*2*kernels.ChunkPairs, w.K/block
		pass := func() ops.Pass {
			return ops.Pass{Launches: []launch.Launch{p.wgmma(t, a, w, output, n, activation)}, FP8Accumulation: true, Description: t.String()}
		}
		// The activations are the A operand here, so the n8 tiles are of weights.
		all = append(all, ops.Candidate{Name: fmt.Sprintf("wgmma %dx%d", t.rows(), columns), Pass: pass, Work: []ops.Work{{
			Kernel: ops.FFNWgmma, CTAs: float64(t.rowBlocks * t.columnBlocks), SMs: p.GPU.SMs, CTAsPerSM: 1,
			Warps: t.consumers * kernels.WarpgroupWarps, KTiles: float64(kTiles), Tiles: 1, N8Tiles: float64(columns / kernels.N8Rows),
			Depth:     float64(min(p.depth(t), p.GPU.MaxPipelineDepth(t.stageBytes()))),
			LoadBytes: float64(w.K * (rows + columns)), DRAMBytes: float64(n * w.K), Outputs: float64(rows * columns),
		}}})
	}
	return all
}

// depth is the stages wanted in flight, plus the one being consumed. But a single wave that reads each weight once is
// memory-bound, and there the extra stage only lets some SMs run ahead of the others.
func (p Planner) depth(t tiling) int64 {
	inFlight := max(ops.CostsOf(p.GPU).InFlightBytes/(t.chunks*kernels.ChunkBytes), 2)
	if t.rowBlocks == 1 && t.columnBlocks <= p.GPU.SMs {
		return inFlight
	}
	return inFlight + 1
}

// wgmma multiplies by weights of n rows, and applies an activation unless that is kernels.NotGated.
func (p Planner) wgmma(t tiling, a, w Matrix, output kernels.Pointer, n int64, activation int32) launch.Launch {
	epilogueBytes := t.rows() * (t.chunks*2*kernels.ChunkPairs*tensor.BF16.Size() + kernels.VectorBytes)
	pipeline, config := p.GPU.PipelineOf(kernels.FFNConsumers, t.stageBytes(), min(w.K/block, p.depth(t)), epilogueBytes)
	config.Grid.X, config.PDL = t.rowBlocks*t.columnBlocks, p.PDL
	blockRows := launch.EvenShare(p.M, t.rows())
	return launch.Launch{Kernel: kernels.FFNWgmma(t.chunks), Config: config, Params: kernels.FFNWgmmaParams{
		A:       kernels.TensorMap{Start: a.Values, Rows: p.M, RowBytes: a.K, BoxRows: blockRows},
		Problem: p.gemmParams(a, w, output, n), Activation: activation, StageRows: int32(t.rows()), BlockRows: int32(blockRows),
		Tiling:   kernels.Tiling{RowBlocks: int32(t.rowBlocks), ColumnBlocks: int32(t.columnBlocks)},
		Pipeline: pipeline,
	}}
}
