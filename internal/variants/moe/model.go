package moe

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/fp4bench/fp4bench/internal/model"
	"github.com/fp4bench/fp4bench/internal/quant"
	"github.com/fp4bench/fp4bench/internal/workload/source"
	"github.com/fp4bench/fp4bench/internal/workload/sweep"
)

var modelUse = sweep.ModelUse{
	Workload:   name,
	ShapeFlags: shapeFlags,
	TokensFlag: "tokens",
	Covers: "The sum covers the routed experts on one shard. It leaves out routers, shared experts, dense FFNs, attention, " +
		"and traffic between shards: `fp4bench model` has all the linear layers.",
	Roles:  []model.Role{model.Expert},
	Layers: modelLayers,
	Points: unchecked,
	Cases:  cases,
}

func modelLayers(m *model.Model, tp int64, point sweep.Values) (layers []sweep.Layer, err error) {
	if m.FormatErr != nil && !point.Given("weights") {
		return nil, needsWeights(m.FormatErr)
	}
	m.Linears = slices.Clone(m.Linears)
	for i, l := range m.Linears {
		m.Linears[i].Format, err = source.ModelActivations(m, l, timedFormat(m, l, point), point)
		if err != nil {
			return nil, err
		}
	}
	shard, err := m.Shard(tp)
	if err != nil {
		return nil, err
	}
	*m = *shard
	kinds, err := m.ExpertLayers()
	for _, e := range kinds {
		own, err := layerFlags(m, e, point)
		if err != nil {
			return nil, err
		}
		if err := setGLU(own, &m.Config, model.AnyLayer, point); err != nil {
			return nil, err
		}
		layers = append(layers, sweep.Layer{Name: "experts", Calls: int64(len(e.Modules)), Flags: own})
	}
	return layers, err
}

func needsWeights(err error) error {
	return fmt.Errorf("%w\nto time the model's shapes anyway, give --weights as one of %s", err, strings.Join(formats, ", "))
}

// timedFormat is a layer's own, unless the flags choose another or it has none.
func timedFormat(m *model.Model, l model.Linear, point sweep.Values) model.Format {
	f := l.Format
	if point.Given("weights") || !f.IsQuantised() {
		f = f.WithWeights(point.Text("weights"))
	}
	if f.Kind == model.Integer && point.Given("group-size") {
		f.Group = point.Int("group-size")
	}
	switch {
	case !l.IsQuantised() && !point.Given("weights"):
		m.Warn("the experts are in 16 bits, but timed in %s", f.Describe())
	case l.IsQuantised() && f.Describe() != l.Describe():
		m.Note("The experts are in %s, but timed as the flags say.", l.Describe())
	}
	if f.ActOrder {
		m.Warn("the gather that act-order needs is left out of the times")
		f.ActOrder = false
	}
	return f
}

// layerFlags fails for a layer that moe cannot run as it is.
func layerFlags(m *model.Model, e model.ExpertLayer, point sweep.Values) (map[string]string, error) {
	switch {
	case !e.Gated:
		return nil, fmt.Errorf("%s has no gate: time its projections with gemv", e.Modules[0])
	case e.Mixed:
		return nil, needsWeights(fmt.Errorf("%s has several formats, of weights or else of activations, which --act-quant chooses", e.Modules[0]))
	case e.ActOrder || !slices.Contains(formats, e.Flag()):
		return nil, needsWeights(fmt.Errorf("the experts are in %s, which moe does not have", e.Describe()))
	case e.Kind == model.Integer && !slices.Contains(quant.GroupSizes, fmt.Sprint(e.Group)):
		return nil, errors.New("the experts' groups are none that moe has: give --group-size as one of " + strings.Join(quant.GroupSizes, ", "))
	}
	own := map[string]string{
		"experts": fmt.Sprint(e.Experts), "top-k": fmt.Sprint(e.TopK), "hidden": fmt.Sprint(e.Hidden), "inter": fmt.Sprint(e.Inter),
		"weights": e.Flag(), "group-size": "",
	}
	if e.Kind == model.Integer {
		own["group-size"] = fmt.Sprint(e.Group)
	}
	source.SetActivationFlags(own, e.Format, point)
	if !point.Given("dtype") {
		own["dtype"] = m.DType()
	}
	return own, nil
}

// TakeExperts is moe's part of `fp4bench model`. It removes from a shard the expert layers that moe can run, and returns them.
func TakeExperts(shard *model.Model, tokens, dtype string) (layers []sweep.Layer, _ error) {
	kinds, _ := shard.ExpertLayers() // gemv reports what is wrong with those that are left
	point := sweep.NewValues(flags, map[string]string{"tokens": tokens, "dtype": dtype}, false)
	for _, e := range kinds {
		own, err := layerFlags(shard, e, point)
		if err != nil {
			continue
		}
		if err := setGLU(own, &shard.Config, model.AnyLayer, point); err != nil {
			return nil, err
		}
		all, err := cases(point.With(own))
		if err != nil {
			continue
		}
		all[0].Workload = name
		layers = append(layers, sweep.Layer{Name: "experts", Calls: int64(len(e.Modules)), Case: &all[0]})
		shard.Linears = slices.DeleteFunc(shard.Linears, func(l model.Linear) bool { return l.Role == model.Expert && slices.Contains(e.Modules, l.Module()) })
		shard.Note("Experts run on moe, with uniform routing. A variant that only gemv or only moe has takes tuned's time on the other's layers.")
	}
	return layers, nil
}
