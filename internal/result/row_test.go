package result

import (
	"bytes"
	"testing"
)

func TestAnImpreciseRowKeepsItsTimeAndGivesNoSpeedup(t *testing.T) {
	for baseline, want := range map[string]float64{"loose": 0, "right": 1} {
		f := must(Parse([]byte(minimal)))
		loose, right := f.Results[0], f.Results[0]
		loose.Variant, loose.Status, loose.Baseline, loose.Speedup = "loose", Imprecise, baseline, 2
		right.Variant, right.Baseline, right.Speedup = "right", baseline, 1
		f.Results = []Row{loose, right}
		var saved bytes.Buffer
		if err := f.Write(&saved); err != nil {
			t.Fatal(err)
		}
		SetSpeedups(f.Results, baseline, Median)
		for _, rows := range [][]Row{f.Results, must(Parse(saved.Bytes())).Results} {
			if rows[0].Status != Imprecise || rows[0].MedianNS != 11 || rows[0].Speedup != 0 || rows[1].Speedup != want {
				t.Errorf("over %s: %+v", baseline, rows)
			}
		}
	}
}
