package sweep

import (
	"errors"
	"fmt"
	"slices"
	"testing"

	"github.com/fp4bench/fp4bench/internal/model"
	"github.com/fp4bench/fp4bench/internal/workload/count"
)

var toyFlags = append([]Flag{{Name: "n", Default: "1"}, {Name: "batch", Default: "1"}}, ModelFlags...)

// toyUse runs a model with an "up" layer of 12 columns, which tp shards, and a replicated "router" of 6.
var toyUse = ModelUse{
	Workload: "toy", ShapeFlags: []string{"n"}, TokensFlag: "batch",
	Cases: func(v Values) ([]Case, error) {
		return Combine(v.Counts("n", count.ParseList), v.Counts("batch", count.ParseList))
	},
	Layers: func(_ *model.Model, tp int64, _ Values) ([]Layer, error) {
		if 12%tp != 0 {
			return nil, errors.New("12 columns do not divide")
		}
		return []Layer{
			{Name: "up", Calls: 4, Flags: map[string]string{"n": fmt.Sprint(12 / tp)}},
			{Name: "router", Calls: 2, Flags: map[string]string{"n": "6"}},
		}, nil
	},
}

func toyCases(given map[string]string) ([]Case, error) {
	return toyUse.ModelCases(&model.Model{}, NewValues(toyFlags, given, true))
}

func TestAModelsCasesComeOnceAndByShape(t *testing.T) {
	cases, err := toyCases(map[string]string{"tp": "1,3", "batch": "1,8"})
	expectCases(t, cases, err, "n=12/batch=1", "n=12/batch=8", "n=6/batch=1", "n=6/batch=8", "n=4/batch=1", "n=4/batch=8")
	var steps []string
	for _, m := range cases[3].Models {
		steps = append(steps, fmt.Sprint(m.TP, m.Tokens, m.Params, m.Layers[0].Shape, m.Layers[0].Calls, m.Layers[1].Calls))
	}
	if want := []string{"1 8 map[batch:8] map[n:12] 4 2", "3 8 map[batch:8] map[n:4] 4 2"}; !slices.Equal(steps, want) {
		t.Errorf("the router's case is part of %q, want %q", steps, want)
	}
}

func TestATPThatDoesNotFitListsThoseThatDo(t *testing.T) {
	_, err := toyCases(map[string]string{"tp": "5"})
	expectError(t, err, "these values of --tp fit: 1, 2, 3, 4, 6, 12")
}

func TestModelFlagsExcludeShapeFlags(t *testing.T) {
	for want, given := range map[string]map[string]string{
		"--tp shards a model": {"tp": "2"},
		"--model must name":   {"model": ""},
		"leave out --n":       {"model": "config.json", "n": "4"},
	} {
		_, err := toyUse.Expand(NewValues(toyFlags, given, true))
		expectError(t, err, want)
	}
	cases, err := toyUse.Expand(NewValues(toyFlags, map[string]string{"n": "4"}, true))
	expectCases(t, cases, err, "n=4/batch=1")
}
