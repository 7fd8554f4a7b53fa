package bench

import (
	"context"

	"github.com/fp4bench/fp4bench/internal/gpu/device"
	"github.com/fp4bench/fp4bench/internal/result"
)

// inspect reads one pass of the entry's plan from a captured graph.
func (j *job) inspect(gpu *device.GPU, e *entry) (found device.Inspection, err error) {
	operands := j.layOut(e.plan(), onePass).operandsOf(0)
	err = j.do(e, func() (err error) {
		found, err = gpu.Inspect(e.capturer(), func() error { return e.plan().Run(operands) })
		return err
	})
	return found, err
}

// describeLaunches records the kernel launches of the configuration that the row reports.
func (j *job) describeLaunches(_ context.Context, e *entry) error {
	gpu, onGPU := j.dev.(*device.GPU)
	// End to end, a user's kernel need not support graph capture.
	mayBeUncapturable := e.userKernel && j.options.Timing == result.EndToEndTiming
	if !onGPU || e.bound || !j.options.timed() || mayBeUncapturable {
		return nil
	}
	found, err := j.inspect(gpu, e)
	e.row.Launches = found.Launches
	return err
}
