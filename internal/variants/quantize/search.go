package quantize

import (
	"slices"

	"github.com/fp4bench/fp4bench/internal/quant"
	"github.com/fp4bench/fp4bench/internal/workload/sweep"
	"github.com/fp4bench/fp4bench/internal/workload/synth"
)

var search = sweep.Search{Kinds: searchKinds, Targets: searchTargets, Validate: checkShape}

func searchKinds() []sweep.Case {
	amaxModes, everyRecipe, size := sweep.Along("amax", amaxGiven, amaxComputed), sweep.Along("recipe", recipes...), sweep.Along("size", 1)
	scaled, bare := ruleAxis(sweep.Along("scheme", nvfp4, mxfp4), amaxModes, everyRecipe), sweep.Along("scheme", e2m1)
	byRow, inTiles, k := sweep.Along("scheme", fp8Block, fp8Token, int8Token), sweep.Along("scale-layout", quant.Swizzled), sweep.Along("k", 1)
	everyDType := sweep.Along("dtype", dtypes...)
	return slices.Concat(
		sweep.Grid(scaled, size, everyDType, sweep.Along("data", peakLast, hardBlocks, zeros, everyPattern)),
		sweep.Grid(scaled, size, sweep.Along("dtype", "f32"), sweep.Along("data", nearTies)),
		sweep.Grid(withLayouts(scaled, inTiles), k, size, everyDType, sweep.Along("data", peakLast)),
		sweep.Grid(sweep.Along("scheme", mxfp8), inTiles, k, size, everyDType, sweep.Along("data", peakLast)),
		sweep.Grid(sweep.Along("scheme", fp8Tensor, mxfp8), size, everyDType, sweep.Along("data", peakLast, hardBlocks, zeros, everyPattern)),
		sweep.Grid(sweep.Along("scheme", fp8Tensor), size, sweep.Along("dtype", "f32"), sweep.Along("data", nearTies)),
		sweep.Grid(byRow, k, size, everyDType, sweep.Along("data", peakLast, hardBlocks, zeros, everyPattern)),
		sweep.Grid(byRow, k, size, sweep.Along("dtype", "f32"), sweep.Along("data", nearTies)),
		sweep.Grid(bare, size, everyDType, sweep.Along("data", peakLast, everyPattern)),
	)
}

func searchTargets(kind sweep.Case) (targets []map[string]int64) {
	if dependsOnRows(kind) && kind.Text("data") == peakLast {
		return []map[string]int64{{"k": 1, "size": 1}, {"k": 160, "size": 131 * 160}, {"k": 8192, "size": 1 << 20}}
	} else if dependsOnRows(kind) {
		return []map[string]int64{{"k": 256, "size": synth.Patterns}}
	}
	sizes := map[string][]int64{
		peakLast: {1, 3001, 1_300_001}, hardBlocks: {4096}, zeros: {64}, everyPattern: {synth.Patterns}, nearTies: {nearTieCount},
	}
	for _, size := range sizes[kind.Text("data")] {
		targets = append(targets, map[string]int64{"size": size})
	}
	return targets
}
