package bench

import (
	"context"
	"slices"

	"github.com/fp4bench/fp4bench/internal/result"
	"github.com/fp4bench/fp4bench/internal/variants"
)

// Isolator runs users' kernels in other processes, because a fault leaves CUDA unusable in its own.
type Isolator interface {
	// Run returns the row of the request's last variant, which is the user's. An error is that row's failure.
	Run(ctx context.Context, request Request, options Options) (result.Row, result.Conditions, error)
	// Processes is how many of them are on the device.
	Processes() int
}

// runIsolated comes after run, which has freed its memory. Each kernel is timed beside the floor and
// the baseline again, so that drift between the two processes stays out of its speedup.
func (j *job) runIsolated(ctx context.Context) error {
	var beside []variants.Variant
	if baseline := j.baseline(); j.options.timed() && slices.Contains(j.live(), baseline) {
		beside = append(beside, j.Variants[slices.Index(j.entries, baseline)])
	}
	for _, e := range j.entries {
		if e.isolated == nil {
			continue
		}
		j.progress(1, e.row.Variant)
		request := Request{Workload: j.Workload, Case: j.Case, Variants: append(slices.Clip(beside), *e.isolated)}
		row, conditions, err := j.options.Isolator.Run(ctx, request, j.options)
		switch {
		case ctx.Err() != nil:
			return ctx.Err()
		case err != nil:
			e.reject(result.Failed, err.Error())
		default:
			e.row = row
			e.row.Baseline, e.row.Speedup = "", 0
			if len(beside) > 0 {
				e.row.Baseline, e.row.Speedup = row.Baseline, row.Speedup
			}
			j.observe(conditions)
		}
	}
	j.setSpeedups()
	return nil
}

// observe does not count this run's own processes as others.
func (j *job) observe(seen result.Conditions) {
	if j.options.Isolator != nil {
		seen.OtherProcesses = max(seen.OtherProcesses-j.options.Isolator.Processes(), 0)
	}
	j.conditions.Merge(seen)
}
