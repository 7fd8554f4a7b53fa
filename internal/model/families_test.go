package model

import (
	"encoding/json"
	"fmt"
	"go/ast"
	"go/parser"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/fp4bench/fp4bench/internal/quant"
	"github.com/fp4bench/fp4bench/internal/testutil/mutate"
)

const familiesFolder = "testdata/families"

type expectedModel struct {
	Linears, Experts []Entry
	Widths           map[int64]struct{ Sliced int64 } `json:"expert_width_by_tp"`
}

func readExpected(t *testing.T) (all map[string]expectedModel) {
	t.Helper()
	text, err := os.ReadFile(filepath.Join(familiesFolder, "expected.json"))
	if err == nil {
		err = json.Unmarshal(text, &all)
	}
	if err != nil || len(all) == 0 {
		t.Fatal(err)
	}
	return all
}

func listFamily(t *testing.T, name string, tp int64) []Entry {
	t.Helper()
	c, err := Read(filepath.Join(familiesFolder, name))
	if err != nil {
		t.Fatal(err)
	}
	m, err := c.Model()
	if err != nil {
		t.Fatalf("%s: %v", name, err)
	}
	listing, err := m.List(tp)
	if err != nil {
		t.Fatalf("%s: %v", name, err)
	}
	return listing.Layers
}

func sorted(entries []Entry) (lines []string) {
	for _, e := range entries {
		lines = append(lines, fmt.Sprintf("%+v", e))
	}
	slices.Sort(lines)
	return lines
}

func TestLayersAreThoseThatTransformersBuilds(t *testing.T) {
	const ue8m0 = quant.ActFP8BlockUE8M0
	activations := map[string]quant.ActQuant{"deepseek-v3.2": ue8m0, "deepseek-v4-flash": ue8m0, "qwen3-235b-nvfp4": quant.ActNVFP4}
	for name, expected := range readExpected(t) {
		var want []Entry
		for _, e := range expected.Linears {
			e.Weights = e.K * e.N
			want = append(want, e)
		}
		for _, e := range expected.Experts {
			e.Role, e.Weights = Expert, e.Experts*(e.Up.K*e.Up.N+e.Down.K*e.Down.N)
			want = append(want, e)
		}
		for i, e := range want {
			if e.IsQuantised() {
				want[i].ActQuant = activations[name]
			}
		}
		if diff := cmp.Diff(sorted(want), sorted(listFamily(t, name, 1))); diff != "" {
			t.Errorf("%s:\n%s", name, diff)
		}
	}
}

func TestFP4ExpertsAreCutBetweenBlocks(t *testing.T) {
	widths := readExpected(t)["gpt-oss-120b"].Widths
	if len(widths) != 4 {
		t.Fatal(widths)
	}
	for tp, want := range widths {
		layers := listFamily(t, "gpt-oss-120b", tp)
		if e := layers[len(layers)-1]; e.Down.K != want.Sliced || e.Up.N != 2*want.Sliced {
			t.Errorf("at tp %d: got %+v, want a width of %d", tp, e, want.Sliced)
		}
	}
}

// A branch that no sample config takes must still be a formula.
func TestEveryFormulaIsWellFormed(t *testing.T) {
	arguments := map[string]int{
		"or": 2, "assume": 3, "each": 1, "entry": 1, "listed": 1, "override": 2, "has": 1, "on": 1, "expects": 1, "length": 1, "pick": 3, "dividing": 2,
	}
	var all []formula
	for _, f := range families {
		for _, name := range sortedKeys(f.terms) {
			all = append(all, f.terms[name])
		}
		for _, t := range templatesOf(slices.Concat(f.blocks, usualBlocks), nil) {
			all = append(all, t.when, t.copies, t.k, t.n)
		}
	}
	for _, name := range sortedKeys(terms) {
		all = append(all, terms[name])
	}
	for _, f := range slices.DeleteFunc(all, func(f formula) bool { return f == "" }) {
		tree, err := parser.ParseExpr(string(f))
		if err != nil {
			t.Fatalf("%s: %v", f, err)
		}
		for node := range ast.Preorder(tree) {
			if call, isCall := node.(*ast.CallExpr); isCall {
				if name := call.Fun.(*ast.Ident).Name; name != "oneOf" && arguments[name] != len(call.Args) {
					t.Errorf("%s calls %s wrongly", f, name)
				}
			}
		}
	}
}

// exercise reads a config as every command does, and holds whatever is accepted to make sense.
func exercise(t *testing.T, text []byte) (accepted bool) {
	t.Helper()
	defer func() {
		if cause := recover(); cause != nil {
			t.Fatalf("%v on %s", cause, text)
		}
	}()
	top, err := parseObject(text)
	if err != nil {
		return false
	}
	c, err := newConfig(top)
	if err != nil {
		return false
	}
	_, _ = c.GLU(AnyLayer)
	m, err := c.Model()
	if err != nil {
		return false
	}
	for _, tp := range []int64{1, 4} {
		listing, _ := m.List(tp)
		if i := slices.IndexFunc(listing.Layers, func(e Entry) bool { return e.Weights < 1 || e.Bits < 1 || e.Count < 1 }); i >= 0 {
			t.Fatalf("%+v from %s", listing.Layers[i], text)
		}
	}
	m.Projections()
	_, _ = m.ExpertLayers()
	_, _ = m.GatedFFNs()
	return true
}

// seedConfigs are the sample configs, with few layers and experts so that each takes no time.
func seedConfigs(t testing.TB) (seeds [][]byte) {
	t.Helper()
	paths, _ := filepath.Glob(familiesFolder + "/*/" + FileName)
	for _, path := range paths {
		c, err := Read(path)
		if err != nil {
			t.Fatal(err)
		}
		for _, field := range append([]string{layerCount}, aliases["num_experts"]...) {
			if c.text.has(field) {
				c.text.fields[field] = 4
			}
		}
		text, _ := json.Marshal(c.top.fields)
		seeds = append(seeds, text)
	}
	return seeds
}

func TestDamagedConfigsNeverCrash(t *testing.T) {
	random, accepted, tried := mutate.New(1), 0, 0
	for _, seed := range seedConfigs(t) {
		for range 150 {
			tried++
			if exercise(t, random.JSON(seed)) {
				accepted++
			}
		}
	}
	if accepted == 0 || accepted == tried {
		t.Errorf("%d of %d were accepted", accepted, tried)
	}
}

func FuzzConfig(f *testing.F) {
	for _, seed := range seedConfigs(f) {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text []byte) { exercise(t, text) })
}
