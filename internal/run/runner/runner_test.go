package runner

import (
	"errors"
	"io/fs"
	"math"
	"os"
	"syscall"
	"testing"
	"time"

	"github.com/fp4bench/fp4bench/internal/gpu/device"
)

func TestRoundsFollowRuns(t *testing.T) {
	for _, c := range []struct {
		rounds, runs *int
		want         int // 0 for a refusal
	}{
		{nil, nil, 10}, {nil, new(3), 3}, {nil, new(50), 10}, {new(20), nil, 20}, {new(4), new(4), 4}, {new(5), new(4), 0},
	} {
		if got, err := Rounds(c.rounds, c.runs); got != c.want || (err != nil) != (c.want == 0) {
			t.Errorf("got %d and error %v, want %d", got, err, c.want)
		}
	}
}

func TestTheCompileLimitFollowsTheTimeLimit(t *testing.T) {
	for want, w := range map[time.Duration]Workers{
		time.Minute:         {TimeLimit: time.Second},
		5 * time.Minute:     {TimeLimit: 10 * time.Second},
		30 * 24 * time.Hour: {TimeLimit: math.MaxInt64},
		2 * time.Second:     {TimeLimit: time.Hour, CompileLimit: 2 * time.Second},
	} {
		if got := w.compileLimit(); got != want {
			t.Errorf("got %v, want %v", got, want)
		}
	}
}

func TestASuiteNeverFallsBackAndStretchesOnlyOpenEndedGPURuns(t *testing.T) {
	gpu, cpu, counted := Runner{Device: device.Choice{Fallback: true}}, Runner{Device: device.Choice{CPU: true}}, Runner{}
	counted.Options.Runs = new(5)
	for r, want := range map[*Runner]float64{&gpu: 1e9, &cpu: 0, &counted: 0} {
		if r.ForSuite(); r.Device.Fallback || r.Options.LeastSpanNS != want {
			t.Errorf("%+v spans %v ns, want %v", r.Device, r.Options.LeastSpanNS, want)
		}
	}
}

func TestAClosedStdoutHidesNoOtherError(t *testing.T) {
	closed, full := &fs.PathError{Path: os.Stdout.Name(), Err: syscall.EPIPE}, errors.New("the disk is full")
	if err := WithPrintError(full, closed); !errors.Is(err, full) || StdoutIsClosed(err) {
		t.Errorf("after a failed save: %v", err)
	}
	if err := WithPrintError(nil, closed); !StdoutIsClosed(err) {
		t.Errorf("alone: %v", err)
	}
}
