package result

import (
	"bytes"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

func TestAnOldRowsToleranceIsMigratedAtLoad(t *testing.T) {
	old := must(Load("testdata/tolerance-in-config.json"))[0]
	tolerances := map[string]float64{}
	for _, row := range old.Results {
		tolerances[row.Variant] = row.Tolerance
	}
	if diff := cmp.Diff(map[string]float64{"loose": 0.004, "tight": 5e-5, "default": 0}, tolerances); diff != "" {
		t.Error(diff)
	}
	if got := old.Results[0].Config; got != "a shared library, with its own tolerance of 0.004" {
		t.Errorf("the config became %q", got)
	}
	var rewritten bytes.Buffer
	if err := old.Write(&rewritten); err != nil {
		t.Fatal(err)
	}
	if diff := cmp.Diff(old.Results, must(Parse(rewritten.Bytes())).Results); diff != "" {
		t.Error(diff)
	}
}

func TestMigrationKeepsASavedToleranceAndIgnoresOtherText(t *testing.T) {
	for fields, want := range map[string]float64{
		`"config": "with its own tolerance of 0.5", "tolerance": 0.25`: 0.25,
		`"config": "with its own tolerance of 1e999"`:                  0,
		`"config": "with its own tolerance of e"`:                      0,
	} {
		file := must(Parse([]byte(strings.Replace(minimal, `"status"`, fields+`, "status"`, 1))))
		if got := file.Results[0].Tolerance; got != want {
			t.Errorf("%s: got %g", fields, got)
		}
	}
}

func TestOnlyTheBuiltInAtomicGemvIsGivenSixteenBitSums(t *testing.T) {
	for fields, want := range map[string]string{
		`"workload": "gemv", "variant": "atomic"`:                               SixteenBitSums,
		`"workload": "gemv", "variant": "atomic", "source_sha256": "ab"`:        "",
		`"workload": "gemv", "variant": "tuned"`:                                "",
		`"workload": "moe", "variant": "atomic"`:                                "",
		`"workload": "gemv", "variant": "atomic", "precision": ["b", "a", "b"]`: "a b",
	} {
		file := must(Parse([]byte(strings.Replace(minimal, minimalRow, `{"params": {}, "status": "ok", `+fields+"}", 1))))
		if got := strings.Join(file.Results[0].Precision, " "); got != want {
			t.Errorf("%s: got %q", fields, got)
		}
	}
}
