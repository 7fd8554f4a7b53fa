package moe

import (
	"slices"

	"github.com/fp4bench/fp4bench/internal/model/activation"
	"github.com/fp4bench/fp4bench/internal/quant"
	"github.com/fp4bench/fp4bench/internal/workload"
	"github.com/fp4bench/fp4bench/internal/workload/hard"
	"github.com/fp4bench/fp4bench/internal/workload/source"
	"github.com/fp4bench/fp4bench/internal/workload/sweep"
)

func sizes(experts, topK, hidden, inter int) sweep.Axis {
	return sweep.Axis{Points: [][]sweep.Param{{sweep.P("experts", experts), sweep.P("top-k", topK), sweep.P("hidden", hidden), sweep.P("inter", inter)}}}
}

// everyFormat has int4 at each of the group sizes, and the formats that fix their own.
func everyFormat(groups ...string) sweep.Axis {
	return sweep.Axis{Points: slices.Concat(int4In(groups...).Points, sweep.Along("weights", fixedFormats...).Points)}
}

// everyArithmetic leaves out the formats that differ from fp8 only in where their scales lie.
func everyArithmetic(groups ...string) sweep.Axis {
	return sweep.Axis{Points: slices.Concat(int4In(groups...).Points, sweep.Along("weights", quant.MXFP4, quant.NVFP4, quant.FP8).Points)}
}

func int4In(groups ...string) sweep.Axis { return integersIn(quant.Int4, groups...) }

func integersIn(format quant.Format, groups ...string) (axis sweep.Axis) {
	for _, group := range groups {
		axis.Points = append(axis.Points, []sweep.Param{sweep.P("weights", format), sweep.P("group-size", group)})
	}
	return axis
}

func edgeCases(large bool) []sweep.Case {
	along, grid := sweep.Along[any], sweep.Grid
	int4, f16, bothDTypes := int4In("128"), along("dtype", "f16"), sweep.Along("dtype", dtypes...)
	silu, biased, evenly := along("activation", activation.SiLU), along("activation", activation.GPTOSS), along("routing", uniform)
	clamped := sweep.Axis{Points: [][]sweep.Param{{sweep.P("activation", activation.SwiGLUOAI), sweep.P(limitFlag, 2.5), sweep.P(alphaFlag, 0.75)}}}
	everyTiling := along(workload.EveryTiling.Name, workload.EveryTiling.Value)
	edges := slices.Concat(
		// Most experts have no token, and then all have partly filled groups.
		grid(along("tokens", 2, 45), sizes(9, 2, 160, 96), everyFormat("128", "32", "64"), bothDTypes, biased, evenly, everyTiling),
		grid(along("tokens", 1, 19), sizes(6, 3, 352, 288), int4In("256", "-1"), f16, sweep.Along("activation", activations[:3]...), along("routing", skewed)),
		grid(along("tokens", 1, 5), sizes(4, 2, 139, 45), sweep.Axis{Points: slices.Concat(int4.Points, along("weights", quant.FP8, quant.FP8Channel).Points)}, f16, biased, evenly),
		grid(along("tokens", 7, 100), sizes(3, 2, 160, 96), everyArithmetic("32"), f16, clamped, evenly, everyTiling),
		grid(along("tokens", 1, 3), sizes(5, 2, 1184, 2208), int4, f16, silu, evenly),
		grid(along("tokens", 1, 8, 9, 16, 17, 33), sizes(1, 1, 128, 32), int4, f16, silu, evenly),
		// Full groups of each size, and a last one with a single row.
		grid(along("tokens", 129), sizes(2, 2, 160, 32), everyFormat("128", "32", "64"), bothDTypes, biased, evenly, everyTiling),
		grid(along("tokens", 70), sizes(3, 2, 1171, 157), int4, f16, biased, along("routing", skewed), everyTiling),
		// More tiles than SMs, in groups of every size, so that a persistent CTA takes several. Both orders of the sort.
		grid(along("tokens", 450), sizes(40, 4, 64, 512), int4, along("dtype", "bf16"), silu, along("routing", skewed), everyTiling),
		grid(along("tokens", 1, 4), sizes(19, 19, 64, 32), int4, f16, biased, evenly),
		grid(along("tokens", 600, 2049), sizes(1100, 2, 8, 8), int4, f16, silu, evenly), // more of both than the sort has threads, in one CTA and in five
		grid(along("tokens", 3, 9, 17), sizes(40, 3, 96, 64), int4, f16, biased, evenly, sweep.Along("data", specialData...), everyTiling),
		grid(along("tokens", 5), sizes(4, 2, 288, 160), everyArithmetic("128"), hard.Axis(dtypes, silu, evenly)),
		grid(along("tokens", 70), sizes(2, 2, 288, 160), everyArithmetic("128"), hard.Axis(dtypes, silu, evenly)),
		grid(along("tokens", 70), sizes(4, 2, 288, 160), int4In("128"), f16, silu, evenly, along("data", hard.FirstRow)),
	)
	edges = slices.Concat(edges, formEdgeCases(), quantisedEdgeCases())
	if large {
		edges = append(edges, grid(along("tokens", 1, 40), sizes(160, 8, 7168, 4096), along("weights", quant.FP8), along("dtype", "bf16"), silu, evenly)...)
	}
	return edges
}

// formEdgeCases has int8, act-order and experts with no gate.
func formEdgeCases() []sweep.Case {
	along, grid := sweep.Along[any], sweep.Grid
	int4, sixteenBits := int4In("32"), along("weights", quant.Unquantised)
	f16, bf16, evenly := along("dtype", "f16"), along("dtype", "bf16"), along("routing", uniform)
	biased, ungated := along("activation", activation.GPTOSS), along("activation", activation.SquaredReLU)
	actOrder, everyTiling := along(source.ActOrder.Name, source.ActOrder.Value), along(workload.EveryTiling.Name, workload.EveryTiling.Value)
	return slices.Concat(
		// Every instance of int8's kernels.
		grid(along("tokens", 2, 129), sizes(2, 2, 160, 96), integersIn(quant.Int8, "128", "32", "64"), sweep.Along("dtype", dtypes...), biased, evenly, everyTiling),
		// More K tiles than stages, with widths that are no whole vectors.
		grid(along("tokens", 20), sizes(3, 2, 651, 157), sixteenBits, bf16, biased, evenly, everyTiling),
		// With no gate, an odd count of tiles leaves the last CTA half a right side, or none.
		grid(along("tokens", 3), sizes(4, 2, 139, 45), sixteenBits, f16, ungated, evenly, everyTiling),
		grid(along("tokens", 70), sizes(3, 2, 96, 352), along("weights", quant.NVFP4), bf16, ungated, evenly, everyTiling),
		grid(along("tokens", 5), sizes(4, 2, 139, 77), int4, actOrder, f16, biased, evenly, along("data", noExpert), everyTiling),
		grid(along("tokens", 45), sizes(3, 2, 288, 160), int4, actOrder, bf16, ungated, evenly, along(source.ActQuantFlag.Name, quant.ActFP8Block), everyTiling),
		// A row too long for the gather's shared memory.
		grid(along("tokens", 1), sizes(2, 1, 24_584, 8), integersIn(quant.Int8, "128"), actOrder, f16, biased, evenly),
	)
}

// quantisedEdgeCases pairs each activation format with the weights that models use it with.
func quantisedEdgeCases() (edges []sweep.Case) {
	along := sweep.Along[any]
	add := func(format quant.ActQuant, weights sweep.Axis, tokens int, shape sweep.Axis, dtype, glu string, more ...sweep.Axis) {
		axes := []sweep.Axis{along("tokens", tokens), shape, weights, along("dtype", dtype), along("activation", glu), along("routing", uniform)}
		edges = append(edges, sweep.Grid(slices.Concat(axes, []sweep.Axis{along(source.ActQuantFlag.Name, format)}, more)...)...)
	}
	in := func(format quant.Format) sweep.Axis { return along("weights", format) }
	symmetricInt4 := sweep.Axis{Points: [][]sweep.Param{append(int4In("128").Points[0], source.Symmetric)}}
	everyTiling := along(workload.EveryTiling.Name, workload.EveryTiling.Value)
	// Whole K tiles, and full groups with a last one of a single row.
	whole := sizes(2, 2, 256, 256)
	add(quant.ActFP8Block, in(quant.FP8), 161, whole, "bf16", activation.SiLU, everyTiling)
	add(quant.ActFP8BlockUE8M0, in(quant.FP8), 17, whole, "bf16", activation.SiLU, everyTiling)
	add(quant.ActFP8Token, symmetricInt4, 161, whole, "f16", activation.SiLU, everyTiling)
	// More tiles than SMs, so that a persistent CTA takes several, with interleaved codes from the epilogue.
	add(quant.ActFP8Tensor, in(quant.MXFP4), 40, sizes(150, 8, 160, 256), "f16", activation.GPTOSS, everyTiling)
	// A partial last K tile in both GEMMs, and partly filled groups.
	ragged, crowded := sizes(5, 2, 288, 160), sizes(3, 2, 288, 160)
	add(quant.ActFP8Block, in(quant.FP8), 45, ragged, "f16", activation.GPTOSS, everyTiling)
	add(quant.ActFP8Token, in(quant.MXFP4), 210, crowded, "bf16", activation.GPTOSS, everyTiling)
	add(quant.ActFP8Token, in(quant.MXFP4), 210, crowded, "f16", activation.SiLU, along("data", hard.SignedScales), everyTiling)
	add(quant.ActFP8Tensor, in(quant.FP8Channel), 210, crowded, "bf16", activation.SiLU, everyTiling)
	add(quant.ActInt8Token, symmetricInt4, 210, crowded, "bf16", activation.SiLU, everyTiling)
	add(quant.ActFP8Block, in(quant.FP8), 45, ragged, "bf16", activation.SquaredReLU, everyTiling)
	add(quant.ActNVFP4, in(quant.NVFP4), 45, ragged, "bf16", activation.SiLU)
	add(quant.ActMXFP4, in(quant.MXFP4), 3, ragged, "f16", activation.GPTOSS)
	add(quant.ActMXFP8, in(quant.MXFP8), 3, ragged, "bf16", activation.GELU)
	// Rows that are no whole vectors.
	add(quant.ActFP8Block, in(quant.FP8), 5, sizes(4, 2, 139, 45), "f16", activation.SiLU)
	// Rows that no expert writes, and rows that must not spoil others through a scale.
	add(quant.ActFP8Block, in(quant.FP8), 17, sizes(4, 2, 256, 128), "bf16", activation.SiLU, along("data", noExpert, hard.NonFinite), everyTiling)
	return edges
}

var search = sweep.Search{
	Kinds: searchKinds, More: furtherKinds, Otherwise: narrowerKinds, Targets: searchTargets,
	Validate: func(c sweep.Case) error { return shapeOf(c).validate() },
}

// furtherKinds has quantised activations and act-order, for a kernel whose conditions name them.
func furtherKinds(kind sweep.Case, r sweep.Requirement) []sweep.Case {
	kinds := source.QuantisedKinds(kind, r)
	if r.Mentions("act_order") && quant.Format(kind.Text("weights")).IsInteger() {
		for _, c := range append(slices.Clip(kinds), kind) {
			kinds = append(kinds, sweep.NewCase(append(slices.Clip(c.Params), source.ActOrder)...))
		}
	}
	return kinds
}

// narrowerKinds serves a kernel that requires a clamp, symmetric weights, or both.
func narrowerKinds(kind sweep.Case) []sweep.Case {
	clamped := withModelsLimits(kind)
	kinds := slices.Clone(clamped)
	for _, c := range append(clamped, kind) {
		kinds = append(kinds, source.AsSymmetric(c)...)
	}
	return kinds
}

// withModelsLimits serves a kernel that requires a clamp. The limits are those of public models.
func withModelsLimits(kind sweep.Case) (kinds []sweep.Case) {
	if kind.Text("activation") != activation.SiLU {
		return nil
	}
	for _, limit := range []int{7, 10} {
		kinds = append(kinds, sweep.NewCase(append(slices.Clip(kind.Params), sweep.P(limitFlag, limit))...))
	}
	return kinds
}

func searchKinds() []sweep.Case {
	kinds := []sweep.Axis{
		sweep.Along("tokens", 1), sizes(1, 1, 32, 32), everyFormat(quant.GroupSizes...), sweep.Along("dtype", dtypes...),
		sweep.Along("activation", activations...), sweep.Along("routing", uniform),
	}
	kinds[2].Points = slices.Concat(kinds[2].Points, integersIn(quant.Int8, quant.GroupSizes...).Points)
	special := sweep.Along("data", append(slices.Clip(specialData), hard.FirstRow)...)
	return slices.Concat(sweep.Grid(kinds...), sweep.Grid(append(kinds, special)...), sweep.Grid(kinds[0], kinds[1], kinds[2], hard.Axis(dtypes, kinds[4:]...)))
}

func searchTargets(kind sweep.Case) []map[string]int64 {
	at := func(tokens, experts, topK, hidden, inter int64) map[string]int64 {
		return map[string]int64{"tokens": tokens, "experts": experts, "top-k": topK, "hidden": hidden, "inter": inter}
	}
	switch data := kind.Text("data"); {
	case data == hard.FirstRow:
		return []map[string]int64{at(70, 4, 2, 288, 160)}
	case data == realRouting:
		return []map[string]int64{at(5, 13, 3, 97, 65)}
	case hard.Is(data):
		return []map[string]int64{at(5, 4, 2, 288, 160)}
	case data != "":
		return []map[string]int64{at(17, 7, 3, 97, 65)}
	}
	return []map[string]int64{at(1, 1, 1, 1, 1), at(3, 13, 3, 1153, 289), at(131, 3, 3, 97, 161)}
}
