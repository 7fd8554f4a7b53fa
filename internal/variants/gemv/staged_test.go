package gemv

import (
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/fp4bench/fp4bench/internal/result"
	"github.com/fp4bench/fp4bench/internal/tensor"
	"github.com/fp4bench/fp4bench/internal/variants"
)

func TestEveryStagingFitsItsGPUAndCoversTheProblem(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	upTo := func(most int64) int64 { return 1 + random.Int64N(most)>>random.IntN(12) }
	formats := slices.Concat(integerWeights, fp4Weights)
	for range 5000 {
		s := shapeOf(variants.NewCase(
			variants.P("k", 32*upTo(maxExtent/32)), variants.P("n", upTo(maxExtent)), variants.P("batch", 8+upTo(maxBatch-8)),
			variants.P("weights", formats[random.IntN(len(formats))]), variants.P("group-size", groupSizes[random.IntN(len(groupSizes))]),
		))
		gpu := result.Device{Processors: 1 + random.IntN(200), KernelArch: []int{750, variants.Hopper}[random.IntN(2)]}
		sharedBytes := []int64{64 << 10, 99 << 10, 227 << 10}[random.IntN(3)]
		c := s.chooseStaging(gpu, sharedBytes)

		fits := c.sharedBytes <= sharedBytes && c.producers+c.consumers <= maxStagedWarps(c.octets, gpu.KernelArch) && c.depth <= deepest
		covers := c.consumers/c.slabSteps*warpTiles >= tensor.CeilDiv(c.tiles, c.blocks) && c.blocks <= c.tiles && c.producers >= 2
		if !fits || !covers {
			t.Fatalf("%+v on %+v gives %#v", s, gpu, c)
		}
	}
}
