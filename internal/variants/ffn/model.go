package ffn

import (
	"errors"
	"fmt"
	"slices"

	"github.com/fp4bench/fp4bench/internal/model"
	"github.com/fp4bench/fp4bench/internal/quant"
	"github.com/fp4bench/fp4bench/internal/workload/sweep"
)

var modelUse = sweep.ModelUse{
	Workload:   "ffn",
	ShapeFlags: []string{"hidden", "inter"},
	TokensFlag: "m",
	Covers: "The sum is not the model's. It covers gate+up and the activation on one shard, in FP8, and the down projection only with --stage full. " +
		"It leaves out attention and its projections, routed experts, norms, routers, embeddings, the LM head and traffic between shards.",
	Roles:  model.FFNRoles,
	Layers: modelLayers,
	Cases:  cases,
}

const widthRule = "ffn needs a multiple of %d, the block that shares a scale; gemv takes any width"

func modelLayers(m *model.Model, tp int64, point sweep.Values) (layers []sweep.Layer, err error) {
	const remedy = "to time the shapes in block FP8 anyway, give --act-quant fp8-block"
	chosen := point.Given(actQuantFlag.Name)
	if m.FormatErr != nil && !chosen {
		return nil, fmt.Errorf("%w\n%s", m.FormatErr, remedy)
	}
	m.Linears = slices.Clone(m.Linears)
	for i, l := range m.Linears {
		if l.IsQuantised() && (l.Kind != model.FP8 || l.ActQuant != quant.ActFP8Block) && !chosen {
			return nil, fmt.Errorf("%s is %s, and ffn has only fp8 × fp8-block: gemv --model runs its own format\n%s", l.Name, l.Label(), remedy)
		}
		m.Linears[i].Format = model.BlockFP8Format
	}
	shard, err := m.Shard(tp)
	if err != nil {
		return nil, err
	}
	*m = *shard
	ffns, err := m.GatedFFNs()
	for _, f := range ffns {
		switch {
		case f.Hidden%block != 0:
			return nil, fmt.Errorf("hidden_size is %d, and "+widthRule, f.Hidden, block)
		case f.Inter%block != 0 && tp == 1:
			return nil, fmt.Errorf("%s is %d, and "+widthRule, f.Field, f.Inter, block)
		case f.Inter%block != 0:
			return nil, fmt.Errorf("--tp %d cuts %s from %d to %d, and "+widthRule, tp, f.Field, f.Inter*tp, f.Inter, block)
		}
		flags := map[string]string{"hidden": fmt.Sprint(f.Hidden), "inter": fmt.Sprint(f.Inter)}
		if err := setActivation(flags, &m.Config, model.AnyLayer, point); err != nil {
			return nil, err
		}
		layers = append(layers, sweep.Layer{Name: f.Name, Flags: flags, Calls: f.Calls})
	}
	return layers, err
}

// setActivation adds the config's own to a layer's flags, unless the user chose one.
func setActivation(flags map[string]string, c *model.Config, layer int64, v sweep.Values) error {
	if v.Given("activation") {
		return nil
	}
	glu, err := c.GLU(layer)
	if err == nil && (glu.Limit != 0 || glu.HasAlpha()) {
		err = errors.New("the model has a clamped SwiGLU (swiglu_limit, swiglu_alpha), which only moe computes")
	}
	if err != nil {
		return fmt.Errorf("%w: to run the FFN in another form, choose one with --activation", err)
	}
	flags["activation"] = glu.Name
	return nil
}
