package gemm

import (
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/fp4bench/fp4bench/internal/gpu/launch"
	"github.com/fp4bench/fp4bench/internal/ops/pack"
	"github.com/fp4bench/fp4bench/internal/quant"
	"github.com/fp4bench/fp4bench/internal/tensor"
	"github.com/fp4bench/fp4bench/internal/testutil/gputest"
	"github.com/fp4bench/fp4bench/kernels"
)

const maxExtent, maxBatch = 1 << 20, 16_384

func int4Layout(k, n int64) pack.Layout {
	return pack.Of(quant.Scheme{Weights: quant.Int4, Group: 128, Activations: tensor.BF16}.Shape(k, n))
}

func reductionBufferOf(l launch.Launch) kernels.ReductionBufferShape {
	switch params := l.Params.(type) {
	case kernels.GemvSplitParams:
		return params.DSMEM
	case kernels.GemvWgmmaParams:
		return params.Split.DSMEM
	}
	return noReductionBuffer
}

func TestTheReciprocalOfTheClusterSizeDividesEveryRowExactly(t *testing.T) {
	for blocks := int64(2); blocks <= kernels.MaxClusterBlocks; blocks++ {
		buffer := split{1, blocks, true}.addReductionBuffer(&launch.Config{}, 1, 1)
		for row := range slices.Max(wgmmaN8Tiles)*kernels.N8Rows + blocks {
			if got := row * int64(buffer.Reciprocal) >> kernels.ReciprocalBits; got != row/blocks {
				t.Fatalf("%d over %d gives %d", row, blocks, got)
			}
		}
	}
}

func TestKIsSplitOnlyWhereSMsWouldBeIdle(t *testing.T) {
	for _, c := range []struct {
		k, n, rows int64
		split      bool
	}{{14336, 512, 1, true}, {131072, 64, 1, true}, {8192, 1280, 64, true}, {128, 64, 1, false}, {4096, 4096, 1, false}, {8192, 28672, 256, false}} {
		l := Problem{Layout: int4Layout(c.k, c.n), Rows: c.rows}.Plan(gputest.H100).Launches[0]
		if (l.Grid.Y > 1) != c.split || c.split && l.Grid.Count() < gputest.H100.SMs/2 {
			t.Errorf("%+v has the grid %+v", c, l.Grid)
		}
	}
}

func TestEveryPlanFitsAndGivesEachWarpAKTileAndRoundsOnlyManyRows(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 4))
	upTo := func(limit int64) int64 { return 1 + random.Int64N(limit)>>random.IntN(14) }
	for range 1000 {
		layout, rows := int4Layout(upTo(maxExtent), upTo(maxExtent)), upTo(maxBatch)
		chosen := Problem{Layout: layout, Rows: rows}.Plan(gputest.H100)
		gemm := chosen.Launches[slices.IndexFunc(chosen.Launches, func(l launch.Launch) bool { return l.Kernel != kernels.PadRows })]
		kSplits := int64(1)
		switch gemm.Params.(type) {
		case kernels.GemvSplitParams, kernels.GemvParams:
			kSplits = gemm.Grid.Count() / gemm.Grid.X * gemm.Block.X / kernels.WarpLanes
		case kernels.GemvWgmmaParams:
			kSplits = gemm.Grid.Y
		}
		fits := gemm.SharedBytes <= gputest.H100.SharedBytesPerBlock && reductionBufferOf(gemm).At%kernels.VectorBytes == 0
		if !fits || kSplits > layout.KTiles || chosen.RoundsWeights && rows <= 32 {
			t.Fatalf("%d rows of %+v give %+v", rows, layout, chosen)
		}
	}
}

func TestEveryStagingFitsItsGPUAndCoversTheProblem(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	upTo := func(limit int64) int64 { return 1 + random.Int64N(limit)>>random.IntN(12) }
	formats := quant.WeightFormats()
	for range 5000 {
		scheme := quant.Scheme{Weights: quant.Format(formats[random.IntN(len(formats))]), Group: []int64{32, 64, 128, 256, -1}[random.IntN(5)], Activations: tensor.F16}
		s := scheme.Shape(32*upTo(maxExtent/32), upTo(maxExtent))
		arch := []int{launch.Turing, 1200}[random.IntN(2)]
		gpu := launch.GPU{Capability: arch, Arch: arch, SMs: 1 + random.Int64N(200), SharedBytesPerBlock: []int64{99 << 10, 227 << 10}[random.IntN(2)]}
		if arch == launch.Turing {
			gpu.SharedBytesPerBlock = 64 << 10
		}
		p := Problem{Layout: pack.Of(s), Rows: 8 + upTo(maxBatch-8)}.plannerFor(gpu)
		c := p.chooseStaging()

		fits := c.sharedBytes <= gpu.SharedBytesPerBlock && p.producerWarps(c.producers)+c.consumers <= p.maxStagedWarps() && c.depth <= kernels.MaxStagedDepth
		covers := c.consumers/p.consumerGroups()>>c.stageShift*kernels.StagedWarpTiles >= tensor.CeilDiv(p.Tiles, c.blocks) && c.blocks <= p.Tiles && c.producers >= 2
		aligned := (c.stage.RowPitch|c.stage.TilesAt|c.stage.KTilePitch|c.stage.ScalesAt|c.stage.ScalePitch)%kernels.VectorBytes == 0
		if !fits || !covers || !aligned {
			t.Fatalf("%+v on %+v gives %#v", s, gpu, c)
		}
	}
}

func TestOtherPassesReachEveryReductionOfSplitK(t *testing.T) {
	reached := map[split]bool{}
	for _, pass := range (Problem{Layout: int4Layout(2240, 19), Rows: 9}).OtherPasses(gputest.H100) {
		l := pass.Launches[0]
		size := l.Cluster.Count()
		reached[split{l.Grid.Y / size, size, reductionBufferOf(l).At > 0}] = true
	}
	for _, s := range edgeSplits {
		if !reached[s] {
			t.Errorf("%#v is not reached", s)
		}
	}
}
