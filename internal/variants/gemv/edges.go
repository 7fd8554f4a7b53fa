package gemv

import (
	"slices"

	"github.com/fp4bench/fp4bench/internal/quant"
	"github.com/fp4bench/fp4bench/internal/workload"
	"github.com/fp4bench/fp4bench/internal/workload/hard"
	"github.com/fp4bench/fp4bench/internal/workload/source"
	"github.com/fp4bench/fp4bench/internal/workload/sweep"
)

func edgeCases(large bool) []sweep.Case {
	along, grid := sweep.Along[any], sweep.Grid
	int4 := sweep.Axis{Points: [][]sweep.Param{{sweep.P("weights", "int4"), sweep.P("group-size", 128)}}}
	fp4, fp8, integers := sweep.Along("weights", fp4Weights...), sweep.Along("weights", fp8Weights...), sweep.Along("weights", integerWeights...)
	one, f16, bothDTypes := along("batch", 1), along("dtype", "f16"), sweep.Along("dtype", dtypes...)
	everyTiling := along(workload.EveryTiling.Name, workload.EveryTiling.Value)
	var everyDecoder, everyFormat sweep.Axis
	for _, c := range slices.Concat(grid(integers, along("group-size", 128)), grid(fp4), grid(along("weights", quant.FP8))) {
		everyFormat.Points = append(everyFormat.Points, c.Params)
	}
	for _, c := range slices.Concat(grid(integers, along("group-size", 32, 64, 256)), grid(fp4), grid(fp8)) {
		everyDecoder.Points = append(everyDecoder.Points, c.Params)
	}
	edges := slices.Concat(
		grid(shapes("128x1,192x8,1152x64,10944x72,11008x8,1x1,77x19,256x2200,64x17000"), one, int4, f16),
		grid(shapes("1152x72"), along("batch", 3, 5, 16, 17, 64), int4, bothDTypes),
		grid(shapes("192x6400,192x22000"), along("batch", 9), along("weights", "int4"), along("group-size", 32, 128), f16, everyTiling),
		grid(shapes("330x37"), along("batch", 2), integers, sweep.Along("group-size", quant.GroupSizes...), along("dtype", "bf16")),
		grid(shapes("1152x24"), along("batch", 128), integers, along("group-size", 32, 128), bothDTypes, along("data", oneHot)),
		grid(shapes("1152x72"), one, int4, bothDTypes, along("data", codesAtZero)),
		grid(shapes("330x37,1152x24"), along("batch", 1, 17), int4, along(source.ActOrder.Name, source.ActOrder.Value), f16),
		grid(shapes("256x8"), one, int4, bothDTypes, along("data", cancelling)),
		grid(shapes("32x1,1120x72"), along("batch", 1, 9), fp4, f16),
		grid(shapes("896x24"), along("batch", 128), fp4, bothDTypes, along("data", oneHot, extremeScales)),
		grid(shapes("76x19,332x136"), along("batch", 1, 9, 33), along("weights", quant.FP8), f16),
		grid(shapes("332x19"), along("batch", 1, 33), along("weights", quant.FP8Channel), f16),
		grid(shapes("384x136"), along("batch", 128), fp8, bothDTypes, along("data", oneHot)),
		grid(shapes("1100x69"), along("batch", 33, 49, 65, 97, 129), int4, f16),
		grid(shapes("65536x8"), along("batch", 1, 17), int4, f16),
		grid(shapes("1160x277"), along("batch", 257), int4, f16, everyTiling),
		grid(shapes("2240x19"), along("batch", 3, 9, 17), everyDecoder, bothDTypes, everyTiling),
		grid(shapes("288x19"), along("batch", 257), everyDecoder, bothDTypes, everyTiling),
		grid(shapes("896x24"), along("batch", 257), along("weights", "mxfp4"), bothDTypes, along("data", extremeScales), everyTiling),
		// One batch for mma.sync, and one for wgmma with its scales folded.
		grid(shapes("1120x136"), along("batch", 5, 40), everyFormat, hard.Axis(dtypes)),
		// These decode as fp8 does, and differ only in their scales.
		grid(shapes("1120x136"), along("batch", 5, 40), along("weights", quant.FP8Channel, quant.MXFP8), f16, along("data", hard.SignedScales)),
		grid(shapes("1120x136"), along("batch", 70), int4, f16, along("data", hard.FirstRow)),
		quantisedEdgeCases(),
	)
	if large {
		edges = append(edges, grid(shapes("16384x131201"), one, int4, f16)...)
	}
	return edges
}

// quantisedEdgeCases are those with --act-quant.
func quantisedEdgeCases() []sweep.Case {
	along, grid := sweep.Along[any], sweep.Grid
	int4 := sweep.Axis{Points: [][]sweep.Param{{sweep.P("weights", "int4"), sweep.P("group-size", 128)}}}
	f16, bf16, fp8Weights := along("dtype", "f16"), along("dtype", "bf16"), along("weights", quant.FP8)
	formats := func(formats ...quant.ActQuant) sweep.Axis { return sweep.Along(source.ActQuantFlag.Name, formats...) }
	return slices.Concat(
		// Each rule's scales, with a partial block of 128, and each rule beside rows that are not finite.
		grid(shapes("1120x40"), along("batch", 5), int4, bf16, source.EveryActQuant(), along("data", hard.ExactCodes, hard.NonFinite)),
		// Rows that start on no vector, and rows longer than one CTA takes at once.
		grid(shapes("77x19,17000x8"), along("batch", 3), int4, f16, formats(quant.ActFP8Block, quant.ActInt8Token)),
		// Blocks are of the activations' own order.
		grid(shapes("352x24"), along("batch", 3), int4, along(source.ActOrder.Name, source.ActOrder.Value), f16, formats(quant.ActNVFP4)),
		grid(shapes("384x136"), along("batch", 3), fp8Weights, bf16, formats(quant.ActFP8Block), along(gemmStage.Name, gemmStage.Value)),
		grid(shapes("384x136"), along("batch", 70), fp8Weights, bf16, formats(quant.ActFP8Block), along("data", hard.Outliers, hard.FirstRow)),
		eightBitEdgeCases(),
	)
}

// eightBitEdgeCases force every tiling of each decoder of the 8-bit wgmma.
func eightBitEdgeCases() (all []sweep.Case) {
	shape, rows := "416x504", 196
	add := func(dtype string, act quant.ActQuant, data string, weights ...sweep.Param) {
		params := append(weights, sweep.P("dtype", dtype), sweep.P(source.ActQuantFlag.Name, act), workload.EveryTiling)
		if data != "" {
			params = append(params, sweep.P("data", data))
		}
		all = append(all, sweep.Grid(shapes(shape), sweep.Along("batch", rows), sweep.Axis{Points: [][]sweep.Param{params}})...)
	}
	of := func(format quant.Format) sweep.Param { return sweep.P("weights", format) }
	add("bf16", quant.ActFP8Block, "", of(quant.FP8))
	add("f16", quant.ActFP8Token, "", of(quant.FP8Channel))
	add("bf16", quant.ActFP8Block, hard.ExactCodes, of(quant.FP8Channel))
	add("bf16", quant.ActInt8Token, "", of(quant.Int8), sweep.P("group-size", -1), source.Symmetric)
	add("f16", quant.ActInt8Token, "", of(quant.Int4), sweep.P("group-size", 256))
	add("bf16", quant.ActFP8Tensor, hard.SignedScales, of(quant.Int4), sweep.P("group-size", 128))
	add("f16", quant.ActFP8Token, "", of(quant.MXFP4))
	// Scales this far apart make the decoder rescale its accumulators.
	add("bf16", quant.ActFP8Token, hard.SignedScales, of(quant.MXFP4))
	add("f16", quant.ActFP8Token, extremeScales, of(quant.MXFP4))
	// Rows that are no whole vectors cannot be stored by TMA.
	shape = "416x250"
	add("f16", quant.ActFP8Token, "", of(quant.FP8))
	rows = 9
	add("f16", quant.ActFP8Token, hard.Outliers, of(quant.Int4), sweep.P("group-size", 128))
	return all
}
