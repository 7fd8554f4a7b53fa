package bench_test

import (
	"testing"

	"github.com/fp4bench/fp4bench/internal/gpu/device"
	"github.com/fp4bench/fp4bench/internal/result"
	"github.com/fp4bench/fp4bench/internal/testutil/benchtest"
	"github.com/fp4bench/fp4bench/internal/workload"
	"github.com/fp4bench/fp4bench/internal/workload/sweep"
)

// tiedDevice gives every sample one time, so that all plans are close rivals.
type tiedDevice struct {
	device.Device
	t *testing.T
}

type tiedRecording struct {
	device.Recording
	t   *testing.T
	ran bool
}

func (d tiedDevice) Record(s device.Sample) (device.Recording, error) {
	recording, err := d.Device.Record(s)
	return &tiedRecording{Recording: recording, t: d.t}, err
}

func (r *tiedRecording) Time() (float64, error) {
	r.ran = true
	_, err := r.Recording.Time()
	return 1e5, err
}

func (r *tiedRecording) Close() error {
	if !r.ran {
		r.t.Error("a graph was destroyed that never ran, which slows a GPU's later launches")
	}
	return r.Recording.Close()
}

func TestEveryGraphThatIsInstantiatedRuns(t *testing.T) {
	request := castRequest(t, size, "direct", "tuned")
	plansOf := request.Variants[0].Plans
	request.Variants[0].Plans = func(p workload.Problem, c sweep.Case, dev result.Device) ([]workload.Plan, error) {
		plans, err := plansOf(p, c, dev)
		return append(plans, plans...), err
	}
	row := benchtest.Run(t, tiedDevice{device.NewCPU(), t}, benchtest.Quick(), request)[0]
	if row.Status != result.OK || len(row.Trials) != 2 {
		t.Errorf("it is %s, with %d trials: %s", row.Status, len(row.Trials), row.Reason)
	}
}
