package gemv

import (
	"slices"

	"github.com/fp4bench/fp4bench/internal/quant"
	"github.com/fp4bench/fp4bench/internal/workload/hard"
	"github.com/fp4bench/fp4bench/internal/workload/source"
	"github.com/fp4bench/fp4bench/internal/workload/sweep"
)

var search = sweep.Search{
	Kinds: searchKinds, More: source.QuantisedKinds, Otherwise: asSymmetric, Targets: searchTargets,
	Validate: func(c sweep.Case) error { return shapeOf(c).validate() },
}

// asSymmetric leaves out the data that sets zero points of its own.
func asSymmetric(kind sweep.Case) []sweep.Case {
	if data := kind.Text("data"); data == codesAtZero || data == cancelling {
		return nil
	}
	return source.AsSymmetric(kind)
}

func searchKinds() []sweep.Case {
	sizes, bothDTypes := sweep.Axis{Points: [][]sweep.Param{{sweep.P("k", 1), sweep.P("n", 1), sweep.P("batch", 1)}}}, sweep.Along("dtype", dtypes...)
	groups, fp4 := sweep.Along("group-size", quant.GroupSizes...), sweep.Along("weights", fp4Weights...)
	integers, fp8 := sweep.Along("weights", integerWeights...), sweep.Along("weights", fp8Weights...)
	firstRow := sweep.Along("data", hard.FirstRow)
	var hardKinds []sweep.Case
	for _, format := range [][]sweep.Axis{{sizes, integers, groups}, {sizes, fp4}, {sizes, fp8}} {
		hardKinds = slices.Concat(hardKinds, sweep.Grid(append(format, hard.Axis(dtypes))...), sweep.Grid(append(format, bothDTypes, firstRow)...))
	}
	return slices.Concat(
		sweep.Grid(sizes, integers, groups, bothDTypes),
		sweep.Grid(sizes, fp4, bothDTypes),
		sweep.Grid(sizes, fp8, bothDTypes),
		sweep.Grid(sizes, fp8, bothDTypes, sweep.Along("data", oneHot)),
		sweep.Grid(sizes, integers, groups, bothDTypes, sweep.Along("data", oneHot)),
		sweep.Grid(sizes, sweep.Along("weights", "int4"), groups, bothDTypes, sweep.Along("data", codesAtZero, cancelling)),
		sweep.Grid(sizes, fp4, bothDTypes, sweep.Along("data", oneHot, extremeScales)),
		hardKinds,
	)
}

func searchTargets(kind sweep.Case) []map[string]int64 {
	at := func(k, n, batch int64) map[string]int64 { return map[string]int64{"k": k, "n": n, "batch": batch} }
	switch kind.Text("data") {
	case "":
		return []map[string]int64{at(1, 1, 1), at(1153, 73, 3), at(20_001, 41, 2), at(333, 3001, 17), at(641, 137, 131)}
	case oneHot, extremeScales:
		return []map[string]int64{at(1153, 25, 129)}
	case hard.FirstRow:
		return []map[string]int64{at(1120, 136, 70)}
	}
	if hard.Is(kind.Text("data")) {
		return []map[string]int64{at(1120, 136, 5)}
	}
	return []map[string]int64{at(1152, 73, 2)}
}
