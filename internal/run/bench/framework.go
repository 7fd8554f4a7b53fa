package bench

import (
	"context"
	"maps"
	"slices"

	"github.com/fp4bench/fp4bench/internal/gpu/device"
	"github.com/fp4bench/fp4bench/internal/workload"
)

// These steps apply only to a kernel that runs through a workload.Framework. Preparing and warming up may compile,
// so they are under the framework's compile limit and not the time limit.

// prepareUnsized runs before the arena is allocated, whose size depends on the prepared tensors.
func (j *job) prepareUnsized(_ context.Context, e *entry) error {
	return j.eachConfiguration(e, func() error {
		if e.plan().Prepare == nil {
			return nil
		}
		sources, err := j.draw(e.plan(), decoy)
		if err != nil {
			return err
		}
		lent, err := j.lend(sources)
		if err != nil {
			return err
		}
		if err := j.wait(); err != nil {
			return err
		}
		var newSource string
		alloc := func(source string, bytes int64) (device.Buffer, error) {
			b, err := j.dev.Alloc(bytes)
			if err == nil {
				j.sources[source], newSource = b, source
			}
			return b, err
		}
		ns, err := device.WallTime(func() (err error) {
			e.plan().Operands, err = e.plan().Prepare(lent, alloc)
			return err
		})
		if err != nil {
			return unfit{err}
		}
		if newSource != "" {
			j.prepareNS[newSource] = ns // recorded once, as configurations share prepared sources
		}
		return nil
	})
}

// warmUpFramework checks no output, because an autotuner such as Triton's reruns a kernel on the same buffers.
func (j *job) warmUpFramework(e *entry) error {
	if e.plan().Framework == nil {
		return nil
	}
	e.plan().Framework = ignoringSources{e.plan().Framework, j}
	s, err := j.runAlone(e, decoy, func(e *entry, operands device.Buffers) error {
		if err := j.wait(); err != nil {
			return err
		}
		notes, err := e.plan().Framework.WarmUp(operands)
		e.chosen.notes = append(e.chosen.notes, notes...)
		return err
	})
	if err != nil {
		return err
	}
	err = j.checkShared(s.layout, "call")
	if is[wrongResult](err) {
		if err := j.dump(e, s, 0); err != nil {
			return err
		}
	}
	return err
}

// ignoringSources keeps the harness's own buffers from being counted as a kernel's. inspectGraph takes any word of a
// launch's parameters for a pointer, and PyTorch passes structs such as OffsetCalculator mostly uninitialised, so they
// can hold addresses that the harness's driver calls left on the thread's stack.
type ignoringSources struct {
	workload.Framework
	job *job
}

func (f ignoringSources) Capture(work func() error) (device.Captured, error) {
	captured, err := f.Framework.Capture(work)
	sources := maps.Clone(f.job.sources)
	for _, input := range f.job.problem.Inputs() {
		delete(sources, lentName(input.Name)) // prepare saw these, so run may really read them
	}
	captured.Pool = slices.AppendSeq(append(captured.Pool, f.job.flushed), maps.Values(sources))
	return captured, err
}

// collect copies a framework's returned tensors into the operands. Call it before checking or freeing them.
func (e *entry) collect() error {
	if e.plan().Framework == nil {
		return nil
	}
	return e.plan().Framework.Collect()
}

func (e *entry) capturer() device.Capturer {
	if e.plan().Framework == nil {
		return nil
	}
	return e.plan().Framework.Capture
}
