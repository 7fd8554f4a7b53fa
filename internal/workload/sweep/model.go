package sweep

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/fp4bench/fp4bench/internal/model"
	"github.com/fp4bench/fp4bench/internal/result"
	"github.com/fp4bench/fp4bench/internal/workload/count"
)

// ModelFlags let a workload take its shapes from a model.
var ModelFlags = []Flag{
	{Name: "model", Usage: "take the shapes from this Hugging Face config.json `file`, or its folder"},
	{Name: "tp", Usage: "`counts` of tensor-parallel shards of --model; one shard is timed", Default: "1"},
}

// mostShardsSuggested bounds the values of --tp that an error offers.
const mostShardsSuggested = 16

// Layer is a case that a step of a model runs Calls times.
type Layer struct {
	Name  string
	Calls int64
	// Flags override the user's. An empty value restores the default.
	Flags map[string]string
	// Variant, if set, is the only one that can run it.
	Variant string
	// Case, if set, is one of another workload, and takes the place of Flags.
	Case *Case
	// Untimed, if set, says why no workload can run the layer as it is. The model then has no total.
	Untimed string
}

// ModelUse is how a workload runs a model's layers.
type ModelUse struct {
	Workload string
	// ShapeFlags are the flags that --model replaces. TokensFlag counts the tokens of a step.
	ShapeFlags []string
	TokensFlag string
	// Covers tells the reader what the sum of the layers holds.
	Covers string
	// Roles, if set, limits the layers that are read from a config.
	Roles []model.Role
	// Layers returns the layers of one tensor-parallel shard, at one point of the sweep: each of the user's flags has one value.
	// It may add notes to the model, which is a copy.
	Layers func(m *model.Model, tp int64, point Values) ([]Layer, error)
	// Cases is the workload's Cases without ModelFlags.
	Cases func(Values) ([]Case, error)
	// Points, if set, replaces Cases for expanding the user's flags, when no layer's shape is known yet.
	Points func(Values) ([]Case, error)
	// Complete, if set, adds to a step, and returns further cases that are no part of its sum.
	Complete func(shard *model.Model, point Values, step *result.Model) []Case
}

// Expand is the Cases of a workload that has ModelFlags. A model's cases have the same parameters as
// those of a shape given by flags, so their rows can be compared.
func (u ModelUse) Expand(v Values) ([]Case, error) {
	switch i := slices.IndexFunc(u.ShapeFlags, v.Given); {
	case !v.Given("model") && v.Given("tp"):
		return nil, errors.New("--tp shards a model: name its config.json with --model")
	case !v.Given("model"):
		return u.Cases(v)
	case v.Text("model") == "":
		return nil, errors.New("--model must name a config.json or its folder")
	case i >= 0:
		return nil, fmt.Errorf("--model brings its own shapes: leave out --%s", u.ShapeFlags[i])
	}
	config, err := model.Read(v.Text("model"))
	if err != nil {
		return nil, fmt.Errorf("--model: %w", err)
	}
	m, err := config.Model(u.Roles...)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", config.Path, err)
	}
	return u.ModelCases(m, v)
}

// ModelCases has each case of the model's layers once, for all the shards and points that the flags sweep.
func (u ModelUse) ModelCases(m *model.Model, v Values) (all []Case, err error) {
	shards, err := count.ParseList(v.Text("tp"))
	if err != nil {
		return nil, fmt.Errorf("--tp: %w", err)
	}
	// Expand the other flags first, so that their errors are not blamed on the model.
	if u.Points == nil {
		u.Points = u.Cases
	}
	points, err := u.Points(v)
	if err != nil {
		return nil, err
	}
	indexOf := map[string]int{}
	for _, tp := range shards {
		for _, point := range points {
			cases, err := u.stepCases(*m, tp, v.at(point))
			if err != nil {
				return nil, fmt.Errorf("%s: %w", m.Path, errors.Join(err, u.suggestShards(m, v.at(point))))
			}
			for _, c := range cases {
				if i, seen := indexOf[c.String()]; seen {
					all[i].Absorb(c)
				} else {
					indexOf[c.String()], all = len(all), append(all, c)
				}
			}
			if len(all) > MaxCases {
				return nil, fmt.Errorf("this sweep passes the limit of %d cases: shorten the lists", MaxCases)
			}
		}
	}
	// Each layer's cases stay together, as in a sweep of --shape.
	shapeOf, places := func(c Case) string { return fmt.Sprint(u.shape(c)) }, map[string]int{}
	for i, c := range slices.Backward(all) {
		places[shapeOf(c)] = i
	}
	slices.SortStableFunc(all, func(a, b Case) int { return places[shapeOf(a)] - places[shapeOf(b)] })
	return all, nil
}

func (u ModelUse) shape(c Case) map[string]string {
	shape := c.Map()
	maps.DeleteFunc(shape, func(name, _ string) bool { return !slices.Contains(u.ShapeFlags, name) })
	return shape
}

// stepCases has a case for each layer of one step.
func (u ModelUse) stepCases(m model.Model, tp int64, point Values) (all []Case, err error) {
	layers, err := u.Layers(&m, tp, point)
	if err != nil {
		return nil, err
	}
	var untimed []result.Untimed
	for _, layer := range layers {
		if layer.Untimed != "" {
			untimed = append(untimed, result.Untimed{Name: layer.Name, Calls: layer.Calls, Reason: layer.Untimed})
			continue
		}
		c, err := u.CaseOf(layer, point)
		if err != nil {
			return nil, fmt.Errorf("%s at --tp %d: %w", layer.Name, tp, err)
		}
		all = append(all, c)
	}
	if len(all) == 0 {
		return nil, errors.New("no layer can be timed: " + strings.Join(result.Reasons(untimed), "\n"))
	}
	layers = slices.DeleteFunc(layers, func(l Layer) bool { return l.Untimed != "" })
	step := result.Model{
		Workload: u.Workload, Name: m.Name, Config: m.Path, TP: tp, Tokens: point.Int(u.TokensFlag), Params: u.commonParams(all),
		Untimed: untimed,
	}
	if m.ExpertRanks > 1 {
		step.EP = m.ExpertRanks
	}
	for i, layer := range layers {
		step.AddLayer(result.Layer{Name: layer.Name, Workload: all[i].Workload, Calls: layer.Calls, Variant: layer.Variant}, all[i].Map())
	}
	if u.Complete != nil {
		all = append(all, u.Complete(&m, point, &step)...)
	}
	step.Notes, step.Warnings = append([]string{u.Covers}, m.Notes...), m.Warnings
	for i := range all {
		all[i].Models, all[i].InputFiles = []result.Model{step}, m.Files
	}
	return all, nil
}

// CaseOf is a layer's case at one point of the sweep.
func (u ModelUse) CaseOf(layer Layer, point Values) (Case, error) {
	if layer.Case != nil {
		return *layer.Case, nil
	}
	cases, err := u.Cases(point.With(layer.Flags))
	if err != nil {
		return Case{}, err
	}
	cases[0].Only = layer.Variant
	return cases[0], nil
}

// commonParams holds the parameters, other than the shape, that are equal in all the workload's own cases.
func (u ModelUse) commonParams(all []Case) map[string]string {
	cases := slices.DeleteFunc(slices.Clone(all), func(c Case) bool { return c.Workload != "" })
	if len(cases) == 0 {
		return map[string]string{u.TokensFlag: all[0].Text(result.TokensParam)}
	}
	common := cases[0].Map()
	maps.DeleteFunc(common, func(name, value string) bool {
		return slices.Contains(u.ShapeFlags, name) || slices.ContainsFunc(cases, func(c Case) bool { return c.Text(name) != value })
	})
	return common
}

// suggestShards is nil if no --tp would help.
func (u ModelUse) suggestShards(m *model.Model, point Values) error {
	var fitting []string
	for tp := int64(1); tp <= mostShardsSuggested; tp++ {
		if _, err := u.stepCases(*m, tp, point); err == nil {
			fitting = append(fitting, strconv.FormatInt(tp, 10))
		}
	}
	if len(fitting) == 0 {
		return nil
	}
	return fmt.Errorf("up to %d, these values of --tp fit: %s", mostShardsSuggested, strings.Join(fitting, ", "))
}
