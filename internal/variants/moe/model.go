package moe

import (
	"fmt"

	"github.com/fp4bench/fp4bench/internal/model"
	"github.com/fp4bench/fp4bench/internal/workload/policy"
	"github.com/fp4bench/fp4bench/internal/workload/source"
	"github.com/fp4bench/fp4bench/internal/workload/sweep"
)

var modelUse = sweep.ModelUse{
	Workload:   name,
	ShapeFlags: shapeFlags,
	TokensFlag: "tokens",
	Covers: "The sum is that of the routed experts on one shard, and not the model's. It leaves out routers, shared experts, dense FFNs, attention, " +
		"and traffic between shards: `fp4bench model` has all the linear layers.",
	Roles:  []model.Role{model.Expert},
	Layers: modelLayers,
	Points: func(v sweep.Values) ([]sweep.Case, error) {
		all, err := unchecked(v)
		return source.ModelPoints(all), err
	},
	Cases: cases,
}

func modelLayers(m *model.Model, tp int64, point sweep.Values) ([]sweep.Layer, error) {
	m.ExpertRanks = point.Int(ranksFlag.Name)
	if err := policy.Shard(m, tp, point); err != nil {
		return nil, err
	}
	return shardLayers(m, point)
}

func shardLayers(shard *model.Model, point sweep.Values) (layers []sweep.Layer, _ error) {
	kinds, err := shard.ExpertLayers()
	ranks := max(shard.ExpertRanks, 1)
	accepted := policy.Workload{Name: name, Flags: flags}
	for _, e := range kinds {
		layer := accepted.Layer(sweep.Layer{Name: "experts", Calls: int64(len(e.Modules)), Flags: map[string]string{
			"experts": fmt.Sprint(e.Experts * ranks), "top-k": fmt.Sprint(e.TopK), "hidden": fmt.Sprint(e.Hidden), "inter": fmt.Sprint(e.Inter),
			"dtype": policy.DType(shard, point), ranksFlag.Name: fmt.Sprint(ranks),
		}}, shard, e.Format, max(e.Hidden, e.Inter), point)
		switch {
		case e.Mixed:
			layer.Untimed = "moe does not run a layer of several formats; for a stand-in, give --weights, --group-size or --act-quant"
		case layer.Untimed == "":
			if err := setGLU(layer.Flags, &shard.Config, model.AnyLayer, e.Gated, point); err != nil {
				return nil, err
			}
		}
		layers = append(layers, layer)
	}
	return layers, err
}

// ShardLayers is moe's part of `fp4bench model`: a layer, with its case, for each kind of a shard's routed experts.
func ShardLayers(shard *model.Model, tokens, dtype string) ([]sweep.Layer, error) {
	point := sweep.NewValues(flags, map[string]string{"tokens": tokens, "dtype": dtype}, false)
	layers, err := shardLayers(shard, point)
	for i, layer := range layers {
		if layer.Untimed != "" {
			continue
		}
		all, err := cases(point.With(layer.Flags))
		if err != nil {
			return nil, fmt.Errorf("%s: %w", layer.Name, err)
		}
		all[0].Workload, layers[i].Case = name, &all[0]
		shard.Note("Experts run on moe, with uniform routing. A variant that only gemv or only moe has takes tuned's time on the other's layers.")
	}
	return layers, err
}
