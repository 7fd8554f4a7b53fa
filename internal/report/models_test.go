package report

import (
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/fp4bench/fp4bench/internal/result"
	"github.com/fp4bench/fp4bench/internal/testutil/resulttest"
)

// modelFile has three layers in two shapes, for two tokens a step. Only two variants have every time.
func modelFile() *result.File {
	row := resulttest.Row
	f := resulttest.File(
		row(1, "plain", 100), row(1, "fast", 50), row(1, "broken", 1), row(1, "partial", 1),
		row(2, "plain", 1000), row(2, "fast", 200), row(2, "broken", 1))
	f.Results[6].Status = result.Wrong
	for i := range f.Results {
		f.Results[i].FloorNS = 40
	}
	layer := func(name, size string, calls int64) result.Layer {
		return result.Layer{Name: name, Shape: map[string]string{"size": size}, Calls: calls}
	}
	f.SetModels([]result.Model{{
		Name: "<b>tiny\x1b", Workload: "demo", TP: 4, Tokens: 2, Notes: []string{"A *note*."},
		Layers: []result.Layer{layer("in", "1", 4), layer("wide", "2", 8), layer("out", "1", 6)},
	}})
	return f
}

func TestTimePerToken(t *testing.T) {
	f := modelFile()
	if diff := cmp.Diff(map[string]float64{"plain": 4500, "fast": 1050}, f.Models[0].PerTokenNS); diff != "" {
		t.Error(diff)
	}
	var out strings.Builder
	if err := modelSections(f, "").writeText(&out); err != nil {
		t.Fatal(err)
	}
	matchGolden(t, "model.table", out.String())
}

func TestEveryPageShowsAModelAsText(t *testing.T) {
	for _, format := range []string{"markdown", "html"} {
		for count := 1; count <= 2; count++ {
			var out strings.Builder
			if err := FormatNamed(format).Runs(&out, Runs{Files: []*result.File{modelFile(), modelFile()}[:count]}); err != nil {
				t.Fatal(err)
			}
			page := out.String()
			if strings.Count(page, "9.000 µs") != count || strings.Contains(page, "<b>") || strings.Contains(page, "\x1b") {
				t.Errorf("%s of %d files:\n%s", format, count, page)
			}
		}
	}
}

func TestALayerWithItsOwnVariantCountsInEverySum(t *testing.T) {
	row := resulttest.Row
	f := resulttest.File(row(1, "plain", 100), row(1, "fast", 50), row(2, "library", 7))
	f.SetModels([]result.Model{{Name: "tiny", Workload: "demo", TP: 1, Tokens: 1, Warnings: []string{"a stand-in"}, Layers: []result.Layer{
		{Name: "router", Shape: map[string]string{"size": "2"}, Calls: 3, Variant: "library"},
		{Name: "down", Shape: map[string]string{"size": "1"}, Calls: 2},
	}}})
	if diff := cmp.Diff(map[string]float64{"plain": 221, "fast": 121}, f.Models[0].PerTokenNS); diff != "" {
		t.Error(diff)
	}
	if diff := cmp.Diff([]string{"tiny: a stand-in"}, f.Warnings); diff != "" {
		t.Error(diff)
	}
}
