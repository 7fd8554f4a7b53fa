package isolate_test

import (
	"errors"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/fp4bench/fp4bench/internal/gpu/device"
	"github.com/fp4bench/fp4bench/internal/result"
	"github.com/fp4bench/fp4bench/internal/run/bench"
	"github.com/fp4bench/fp4bench/internal/run/isolate"
	"github.com/fp4bench/fp4bench/internal/testutil/benchtest"
	"github.com/fp4bench/fp4bench/internal/variants/cast"
	"github.com/fp4bench/fp4bench/internal/workload"
)

func TestMain(m *testing.M) {
	if len(os.Args) == 2 && os.Args[1] == "worker" {
		isolate.Serve(device.NewCPU(), func(b behaviour, _ func(string)) (isolate.Kernel, error) {
			if b == "unloadable" {
				return nil, errors.New("it does not load")
			}
			return b, nil
		})
	}
	os.Exit(m.Run())
}

// behaviour stands in for a user's kernel on the CPU: the baseline, and then what its name says.
type behaviour string

func (behaviour) Release() error    { return nil }
func (behaviour) Files() []string   { return nil }
func (behaviour) NeedsGPU() bool    { return false }
func (behaviour) NeedsPython() bool { return false }

func (b behaviour) Variant() workload.Variant {
	calls := 0
	misbehave := benchtest.After(func(buffers device.Buffers) error {
		calls++
		switch {
		case b == "dies" && buffers["output"].Size() == 200:
			os.Exit(7)
		case b == "hangs":
			time.Sleep(time.Minute)
		case b == "tires" && calls == 11:
			return device.NewCPU().Set(buffers["output"].Slice(0, 2), 0x77)
		}
		return nil
	})
	v := benchtest.Tamper(cast.Workload.Variants[0], misbehave)
	v.Name, v.UserKernel = string(b), b
	return v
}

// race runs tuned and the kernels on sizes 100 and 200.
func race(t *testing.T, limit time.Duration, kernels ...behaviour) []result.Row {
	t.Helper()
	workload, names := cast.Workload, []string{"tuned"}
	for _, k := range kernels {
		workload, names = workload.With(k.Variant()), append(names, string(k))
	}
	requests, err := bench.Requests(workload, map[string]string{"size": "100, 200"}, names, "", true)
	benchtest.Must(t, err)
	options := benchtest.Quick()
	options.TimeLimit = limit
	file, err := isolate.Runner{Command: []string{os.Args[0], "worker"}, Output: os.Stderr}.Run(t.Context(), device.NewCPU(), requests, options)
	benchtest.Must(t, err)
	return file.Results
}

func expect(t *testing.T, rows []result.Row, want ...string) {
	t.Helper()
	if len(rows) != len(want) {
		t.Fatalf("%d rows, want %d", len(rows), len(want))
	}
	for i, row := range rows {
		got := row.Variant + " " + string(row.Status) + " " + row.Reason
		if !strings.HasPrefix(got, want[i]) {
			t.Errorf("row %d is %q, want %q", i, got, want[i])
		}
		if ranked := row.Speedup > 0 && row.Baseline == "tuned" && row.FloorNS > 0; ranked != (row.Status == result.OK) {
			t.Errorf("%s has speedup %v over %q", got, row.Speedup, row.Baseline)
		}
	}
}

func TestAMistakeCostsOneRow(t *testing.T) {
	expect(t, race(t, time.Minute, "dies", "unloadable", "tires", "right", "second", "third", "fourth"),
		"tuned ok", "dies failed its process died (exit status 7)", "unloadable failed it does not load", "tires wrong in call 11", "right ok", "second ok", "third ok", "fourth ok",
		"tuned ok", "dies ok", "unloadable failed it does not load", "tires ", "right ok", "second ok", "third ok", "fourth ok")
}

func TestAHangIsCutShort(t *testing.T) {
	const overran = "hangs failed it overran the time limit of 50ms"
	expect(t, race(t, 50*time.Millisecond, "hangs"), "tuned ok", overran, "tuned ok", overran)
}
