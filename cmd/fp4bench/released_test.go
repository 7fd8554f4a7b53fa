package main

import (
	"bytes"
	"compress/gzip"
	"encoding/json"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/fp4bench/fp4bench/internal/report"
	"github.com/fp4bench/fp4bench/internal/testutil/benchtest"
)

// The fixture is examples/results/h100.json as the first release had it. Never write it again.
func TestTheFirstReleasesExampleOpensWhole(t *testing.T) {
	packed, err := os.ReadFile("testdata/first-release-h100.json.gz")
	benchtest.Must(t, err)
	unpacker, err := gzip.NewReader(bytes.NewReader(packed))
	benchtest.Must(t, err)
	saved, err := io.ReadAll(unpacker)
	benchtest.Must(t, err)
	path := filepath.Join(t.TempDir(), "h100.json")
	benchtest.Must(t, os.WriteFile(path, saved, 0o600))
	output := func(args ...string) string {
		var out, messages strings.Builder
		if code := run(t.Context(), args, &out, &messages); code != exitOK || !strings.Contains(out.String(), "cuda-header") {
			t.Errorf("%v: exit code %d with %s", args, code, &messages)
		}
		return out.String()
	}
	for _, format := range report.FormatNames(true) {
		output("report", path, "--format", format)
		output("compare", path, path, "--format", format)
	}
	if out := output("compare", path, path, "--strict"); !strings.Contains(out, "Rows: 46 same.") {
		t.Errorf("compared with itself:\n%s", out)
	}
	var want, got any
	benchtest.Must(t, json.Unmarshal(saved, &want))
	benchtest.Must(t, json.Unmarshal([]byte(output("report", path, "--format=json")), &got))
	for _, row := range want.(map[string]any)["results"].([]any) {
		if row := row.(map[string]any); row["variant"] == "atomic" {
			row["precision"] = []any{"16bit-sums"} // the migration states what it always did
		}
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}
