package ffn

import (
	"fmt"

	"github.com/fp4bench/fp4bench/internal/gpu/launch"
	"github.com/fp4bench/fp4bench/internal/tensor"
	"github.com/fp4bench/fp4bench/kernels"
)

const (
	// warpgroupRows is the rows of a that a consumer warpgroup takes.
	warpgroupRows = kernels.WarpgroupWarps * kernels.TileColumns

	// Estimates, in ns on an H100: a warpgroup's time for one chunk in one block of K, in which a second one's
	// fits too; what it takes to start on a block; and the chunk's activation.
	chunkNS, blockNS, activationNS = 165, 60, 300
)

// suitsWgmma reports whether kernels/ffn/wgmma.cuh is the faster kernel for weights of n rows. Up to 32 rows of a,
// the other one reads the weights only once too, and it has smaller blocks to share among the SMs.
func (e packedEngine) suitsWgmma(n int64) bool {
	switch {
	case !e.gpu.HasWgmma() || e.m <= 2*kernels.OctetRows:
		return false
	case e.m <= 4*kernels.OctetRows:
		return n/(2*kernels.ChunkPairs) >= e.gpu.SMs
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

func (e packedEngine) tilings(n int64) (all []tiling) {
	for consumers := int64(1); consumers <= min(tensor.CeilDiv(e.m, warpgroupRows), kernels.FFNConsumers); consumers++ {
		for chunks := int64(1); chunks <= kernels.MostChunks; chunks++ {
			all = append(all, tiling{consumers, chunks, tensor.CeilDiv(e.m, consumers*warpgroupRows), tensor.CeilDiv(n, chunks*2*kernels.ChunkPairs)})
		}
	}
	return all
}

func (e packedEngine) cheapestTiling(n, k int64) tiling {
	return launch.Cheapest(e.tilings(n), func(t tiling) float64 {
		return launch.Pipeline{
			Blocks: t.rowBlocks * t.columnBlocks, SMs: e.gpu.SMs, Stages: k / block,
			StageBytes: min(t.rows(), e.m)*block + t.chunks*kernels.ChunkBytes, StageNS: float64(blockNS + t.chunks*chunkNS),
			EndNS: float64(t.chunks * activationNS), MemoryBytes: n * k,
		}.NS()
	})
}

// depth has one more stage than is wanted in flight, which is being multiplied. But where a single wave reads each weight
// once, memory is the limit, and a stage more only lets some SMs run ahead of the others.
func (e packedEngine) depth(t tiling) int64 {
	inFlight := max(launch.InFlightBytes/(t.chunks*kernels.ChunkBytes), 2)
	if t.rowBlocks == 1 && t.columnBlocks <= e.gpu.SMs {
		return inFlight
	}
	return inFlight + 1
}

// wgmma multiplies by weights of n rows, and applies an activation unless that is kernels.NotGated.
func (e packedEngine) wgmma(t tiling, a, w matrix, output kernels.Pointer, n int64, activation int32) launch.Launch {
	const scaleBytes = kernels.SwizzleBytes
	tableBytes := t.rows() * (t.chunks*2*kernels.ChunkPairs*tensor.BF16.Size() + kernels.VectorBytes)
	pipeline, config := e.gpu.PipelineOf(kernels.FFNConsumers, t.rows()*block+t.chunks*kernels.ChunkBytes+scaleBytes, min(w.k/block, e.depth(t)), tableBytes)
	config.Grid.X, config.Overlap = t.rowBlocks*t.columnBlocks, e.overlap
	blockRows := launch.EvenShare(e.m, t.rows())
	return launch.Launch{Kernel: kernels.FFNWgmma(t.chunks), Config: config, Params: kernels.FFNWgmmaParams{
		A:       kernels.TensorMap{Start: a.values, Rows: e.m, RowBytes: a.k, BoxRows: blockRows},
		Product: e.gemmParams(a, w, output, n), Activation: activation, StageRows: int32(t.rows()), BlockRows: int32(blockRows),
		Tiling:   kernels.Tiling{RowBlocks: int32(t.rowBlocks), ColumnBlocks: int32(t.columnBlocks)},
		Pipeline: pipeline,
	}}
}
