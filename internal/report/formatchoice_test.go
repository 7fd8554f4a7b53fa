package report

import (
	"fmt"
	"strings"
	"testing"

	"github.com/fp4bench/fp4bench/internal/result"
	"github.com/fp4bench/fp4bench/internal/testutil/resulttest"
)

// sweepFile has made-up times of three formats on an 80 GB GPU. One has no total, and one fits only on two shards.
func sweepFile() *result.File {
	f := resulttest.File()
	f.Device = result.Device{Kind: "cuda", Name: "a GPU", MemoryBytes: 80e9}
	layer := func(name string, ns int64) result.Layer {
		row := resulttest.Row(len(f.Results)+1, "tuned", float64(ns))
		row.FloorNS = 0.85 * float64(ns)
		f.Results = append(f.Results, row)
		return result.Layer{Name: name, Shape: row.Params, Calls: 1, Variant: "tuned"}
	}
	var models []result.Model
	for _, tp := range []int64{1, 2} {
		for i, format := range []string{"16bit", "fp8", "int4/128"} {
			for _, batch := range []int64{1, 8, 64} {
				m := result.Model{
					Name: "<b>big", Workload: "demo", TP: tp, Tokens: batch, Format: format, WeightBytes: 200e9 >> i / tp, KVBytesPerToken: 100e3 / tp,
					Layers: []result.Layer{layer("all", (8e6+batch*1e5)>>i/tp)}, Head: layer("head", (200e3+batch*1e3)/tp), AllReduceBytes: (tp - 1) * batch * 4e5,
				}
				if i == 0 {
					m.Untimed = []result.Untimed{{Name: "experts", Calls: 1, Reason: "no kernel"}}
				}
				models = append(models, m)
			}
		}
	}
	f.SetModels(models)
	return f
}

func render(t *testing.T, format string, f *result.File) string {
	t.Helper()
	var out strings.Builder
	if err := FormatNamed(format).Runs(&out, Runs{Files: []*result.File{f}}); err != nil {
		t.Fatal(err)
	}
	return out.String()
}

func TestASweepOfAModelIsOneTable(t *testing.T) {
	f := sweepFile()
	matchGolden(t, "choices.table", render(t, "table", f))
	last := f.Models[len(f.Models)-1]
	if got := fmt.Sprint(*last.Fits, last.KVTokens, last.HeadPerTokenNS, last.PerTokenNS); got != "true 1100000 2062.5 map[tuned:28125]" {
		t.Error(got)
	}
}

func TestASweepShowsAWrongLayer(t *testing.T) {
	f := sweepFile()
	f.Results[6].Status, f.Results[6].Reason = result.Wrong, "off by one"
	if out := render(t, "table", f); !strings.Contains(out, "tuned: off by one") || !strings.Contains(out, "No total for tuned: all wrong.") {
		t.Error(out)
	}
}

func TestThePageOpensWithTheChoices(t *testing.T) {
	page := render(t, "html", sweepFile())
	opening, _, _ := strings.Cut(page, `<div class="runs">`)
	if !strings.Contains(opening, "4.05 ms 85%") || strings.Count(opening, "<polyline") != 4 || strings.Contains(page, "<b>") {
		t.Error(opening)
	}
}
