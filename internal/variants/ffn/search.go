package ffn

import (
	"slices"

	"github.com/fp4bench/fp4bench/internal/tensor"
	"github.com/fp4bench/fp4bench/internal/workload/hard"
	"github.com/fp4bench/fp4bench/internal/workload/sweep"
)

var search = sweep.Search{Kinds: searchKinds, Targets: searchTargets, Validate: validate}

func searchKinds() []sweep.Case {
	sizes := sweep.Axis{Points: [][]sweep.Param{{sweep.P("m", 1), sweep.P("hidden", block), sweep.P("inter", block)}}}
	stages, activations := sweep.Along("stage", gateUpStage, fullStage), sweep.Along("activation", silu, gelu, geluTanh)
	return slices.Concat(
		sweep.Grid(sizes, stages, activations),
		sweep.Grid(sizes, stages, activations, sweep.Along("data", append(hard.KindsOf(tensor.BF16), zeroRowAndBlock, spreadScales, hard.FirstRow)...)),
		sweep.Grid(sizes, sweep.Along("stage", gateUpStage), activations, sweep.Along("data", tinyGateScales, oneHot)),
	)
}

func searchTargets(kind sweep.Case) []map[string]int64 {
	at := func(m, hidden, inter int64) map[string]int64 {
		return map[string]int64{"m": m, "hidden": hidden, "inter": inter}
	}
	if kind.Text("data") == hard.FirstRow {
		return []map[string]int64{at(70, 640, 384)}
	}
	if kind.Text("data") != "" {
		return []map[string]int64{at(5, 640, 384)}
	}
	return []map[string]int64{at(1, 1, 1), at(3, 1408, 384), at(2, 20_096, 128), at(17, 384, 4224), at(131, 384, 384)}
}
