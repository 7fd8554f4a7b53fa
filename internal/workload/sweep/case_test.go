package sweep

import (
	"errors"
	"slices"
	"strings"
	"testing"
)

func expectCases(t *testing.T, cases []Case, err error, want ...string) {
	t.Helper()
	var got []string
	for _, c := range cases {
		got = append(got, c.String())
	}
	if err != nil || !slices.Equal(got, want) {
		t.Errorf("got %q and error %v, want %q", got, err, want)
	}
}

func expectError(t *testing.T, err error, want string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), want) {
		t.Errorf("got error %v, want %q", err, want)
	}
}

func TestTheLastAxisChangesFastest(t *testing.T) {
	shapes := Axis{Points: [][]Param{{P("k", 8), P("n", 4)}, {P("k", 16), P("n", 2)}}}
	cases, err := Combine(shapes, Along("dtype", "f16", "bf16"))
	expectCases(t, cases, err, "k=8/n=4/dtype=f16", "k=8/n=4/dtype=bf16", "k=16/n=2/dtype=f16", "k=16/n=2/dtype=bf16")
}

func TestCombineRefusesABadAxisAndTooManyCases(t *testing.T) {
	_, err := Combine(Along("k", 1), Axis{Err: errors.New("bad n")})
	expectError(t, err, "bad n")
	if cases, err := Combine(Along("k", make([]int, MaxCases)...)); len(cases) != MaxCases {
		t.Errorf("the largest sweep has %d cases: %v", len(cases), err)
	}
	_, err = Combine(Along("k", make([]int, 17)...), Along("n", make([]int, 241)...))
	expectError(t, err, "this sweep has 4097 cases")
}

func TestWithCopiesTheCase(t *testing.T) {
	c := NewCase(P("k", 8), P("dtype", "f16"))
	wider := c.With("k", 64)
	expectCases(t, []Case{c, wider}, nil, "k=8/dtype=f16", "k=64/dtype=f16")
	if wider.Int("k") != 64 || wider.Int("absent") != 0 || wider.Text("absent") != "" {
		t.Errorf("k is %d, and an absent parameter %d or %q", wider.Int("k"), wider.Int("absent"), wider.Text("absent"))
	}
}

func TestAPathIsAFileAndNoPartOfTheName(t *testing.T) {
	c := Case{Params: []Param{{Name: "input", Value: "x", Path: "data/x"}}, InputFiles: []string{"a.json"}}
	c.Absorb(Case{InputFiles: []string{"a.json"}})
	c.Absorb(Case{InputFiles: []string{"b.json"}})
	if c.String() != "input=x" || !slices.Equal(c.Files(), []string{"data/x", "a.json", "b.json"}) {
		t.Errorf("%s reads %q", c, c.Files())
	}
}
