package gemv

import (
	"fmt"
	"slices"

	"github.com/fp4bench/fp4bench/internal/model"
	"github.com/fp4bench/fp4bench/internal/quant"
	"github.com/fp4bench/fp4bench/internal/workload/count"
	"github.com/fp4bench/fp4bench/internal/workload/policy"
	"github.com/fp4bench/fp4bench/internal/workload/source"
	"github.com/fp4bench/fp4bench/internal/workload/sweep"
)

var shapeFlags = []string{"k", "n", "shape"}

// ModelUse is gemv's --model.
var ModelUse = sweep.ModelUse{
	Workload:   "gemv",
	ShapeFlags: shapeFlags,
	TokensFlag: "batch",
	Covers: "The sum is that of gemv's layers on one shard, and not the model's. It leaves out attention itself, routed experts, norms, " +
		"activations, embeddings, the LM head and traffic between shards: `fp4bench model` has all the linear layers.",
	Roles: slices.DeleteFunc(slices.Clone(model.Roles), func(r model.Role) bool { return r == model.Expert }),
	Layers: func(m *model.Model, tp int64, point sweep.Values) ([]sweep.Layer, error) {
		if err := policy.Shard(m, tp, point); err != nil {
			return nil, err
		}
		return ShardLayers(m, point), nil
	},
	Cases: cases, Points: modelPoints,
}

func modelPoints(v sweep.Values) ([]sweep.Case, error) {
	if err := source.CheckIntegerFlags(v); err != nil {
		return nil, err
	}
	// --stage stays in the sweep where only the layers will bring quantised activations.
	if v.Given(gemmStage.Name) && !v.Given(source.ActQuantFlag.Name) {
		v = v.With(map[string]string{source.ActQuantFlag.Name: string(quant.ActFP8Token)})
	}
	all, err := sweep.Combine(source.FormatAxis(v), activationFormats(v), v.Choices("dtype"), v.Counts("batch", count.ParseList))
	return source.ModelPoints(all, gemmStage.Name), err
}

// ShardLayers has a layer for each kind of projection outside a shard's routed experts.
func ShardLayers(shard *model.Model, point sweep.Values) (layers []sweep.Layer) {
	for _, p := range shard.Projections() {
		layer := ProjectionLayer(shard, p, point)
		if layer.Variant != "" {
			shard.Note("Layers in 16 bits, other than routed experts, run on %s, which is cuBLASLt on a GPU, in every variant's sum.", dense)
		}
		layers = append(layers, layer)
	}
	return layers
}

// ProjectionLayer is how gemv runs one of a shard's matrices.
func ProjectionLayer(shard *model.Model, p model.Projection, point sweep.Values) sweep.Layer {
	layer := sweep.Layer{Name: p.Name, Calls: p.Calls, Flags: map[string]string{
		"k": fmt.Sprint(p.K), "n": fmt.Sprint(p.N), "dtype": policy.DType(shard, point),
	}}
	if !p.IsQuantised() {
		layer.Variant = dense
	}
	return policy.Workload{Name: "gemv", Flags: flags}.Layer(layer, shard, p.Format, p.K, point)
}
