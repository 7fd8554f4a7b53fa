package report

import (
	"strings"
	"testing"

	"github.com/fp4bench/fp4bench/internal/result"
	"github.com/fp4bench/fp4bench/internal/testutil/resulttest"
)

// boundedFile is a sweep whose compute bound is not measured at first, then under the floor, and then over it.
func boundedFile() *result.File {
	f := resulttest.File(resulttest.Row(1, "tuned", 50_000), resulttest.Row(64, "tuned", 60_000), resulttest.Row(256, "tuned", 200_000))
	for i, size := range []float64{1, 64, 256} {
		row := &f.Results[i]
		row.BytesMoved, row.FloorNS, row.Operations = 120e6, 40_000, size*4e8
		if size > 1 {
			row.ComputeBoundNS = size * 500
		}
	}
	f.SetModels([]result.Model{{Name: "tiny", Workload: "demo", TP: 1, Tokens: 1, Layers: []result.Layer{
		{Name: "thin", Shape: map[string]string{"size": "64"}, Calls: 1}, {Name: "thick", Shape: map[string]string{"size": "256"}, Calls: 1},
	}}})
	return f
}

func TestATableShowsTheLargerBound(t *testing.T) {
	f := boundedFile()
	if m := f.Models[0]; m.FloorPerTokenNS != 80_000 || m.RooflinePerTokenNS != 168_000 {
		t.Errorf("got %+v", m)
	}
	var out strings.Builder
	if err := resultDocument(f).writeText(&out); err != nil {
		t.Fatal(err)
	}
	matchGolden(t, "bounds.table", out.String())
}

func TestAPageDrawsASweepAgainstBothBounds(t *testing.T) {
	for count := 1; count <= 2; count++ {
		var out strings.Builder
		if err := FormatNamed("html").Runs(&out, Runs{Files: []*result.File{boundedFile(), boundedFile()}[:count]}); err != nil {
			t.Fatal(err)
		}
		for _, want := range []string{`dashed">floor<`, `dotted">compute<`, "size=256: 128.0 µs", "<th>of compute</th>", "<th>of floor</th>", "64.0%"} {
			if !strings.Contains(out.String(), want) {
				t.Errorf("a page of %d files lacks %s", count, want)
			}
		}
	}
}
