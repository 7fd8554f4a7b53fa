package bench

import (
	"slices"
	"testing"

	"github.com/fp4bench/fp4bench/internal/gpu/cuda"
	"github.com/fp4bench/fp4bench/internal/gpu/device"
	"github.com/fp4bench/fp4bench/internal/tensor"
	"github.com/fp4bench/fp4bench/internal/workload"
)

type pooledFramework struct {
	workload.Framework
	pool device.Buffer
}

func (f pooledFramework) Capture(func() error) (device.Captured, error) {
	return device.Captured{Pool: []device.Buffer{f.pool}}, nil
}

type weightsProblem struct{ workload.Problem }

func (weightsProblem) Inputs() []tensor.Spec {
	return []tensor.Spec{tensor.New("qweight", tensor.I32, 4)}
}

func TestOnlyTheSourcesThatAKernelSawCanCountAsItsOwn(t *testing.T) {
	const pool, flushed, original, lent = 0x1000, 0x2000, 0x3000, 0x4000
	j := &job{problem: weightsProblem{}, flushed: device.BufferAt(flushed, 16), sources: device.Buffers{
		"qweight": device.BufferAt(original, 16), lentName("qweight"): device.BufferAt(lent, 16),
	}}
	captured, err := ignoringSources{pooledFramework{pool: device.BufferAt(pool, 16)}, j}.Capture(nil)
	var ignored []cuda.Pointer
	for _, b := range captured.Pool {
		ignored = append(ignored, b.Pointer())
	}
	slices.Sort(ignored)
	if want := []cuda.Pointer{pool, flushed, original}; err != nil || !slices.Equal(ignored, want) {
		t.Errorf("ignored %x, with error %v; want %x", ignored, err, want)
	}
}
