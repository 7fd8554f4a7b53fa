package bench

import (
	"context"
	"errors"
	"fmt"

	"github.com/dustin/go-humanize"

	"github.com/fp4bench/fp4bench/internal/gpu/device"
	"github.com/fp4bench/fp4bench/internal/result"
	"github.com/fp4bench/fp4bench/internal/workload"
)

const (
	// slackBytes covers the checks' scratch memory and the allocator's rounding.
	slackBytes = 64 << 20
	// ownBytes is more than a CUDA context takes. Memory in use beyond it is another process's.
	ownBytes = 2 << 30
)

func size(bytes int64) string { return humanize.SIWithDigits(float64(bytes), 1, "B") }

// room is the free memory before a run.
type room struct {
	device, host int64
	shared       bool // the device's memory is the host's
}

func measureRoom(dev device.Device) (room, error) {
	free, err := dev.FreeMemory()
	if err != nil {
		return room{}, err
	}
	host, err := device.HostMemory()
	return room{free, host, dev.SharesHostMemory()}, err
}

// admit halves a job's passes per sample until it fits, as each pass has its own activations and outputs.
func (r room) admit(j *job) error {
	for r.refusal(j) != nil && j.mostPasses > 1 {
		j.mostPasses /= 2
	}
	return r.refusal(j)
}

func (r room) refusal(j *job) error {
	refuse := func(kind string, need, free int64) error {
		advice := "choose a smaller case"
		if others := j.dev.Info().MemoryBytes - free; kind == "GPU" && others > ownBytes && need <= free+others {
			advice += ", or free the " + size(others) + " that is in use"
		}
		return device.Error{Cause: fmt.Errorf("%s %s needs %s of %s memory, and %s is free: %s",
			j.Workload.Name, j.Case, size(need), kind, size(free), advice)}
	}
	need, hostNeed := j.need(), j.problem.HostBytes()
	switch {
	case r.shared:
		hostNeed += need
	case need > r.device:
		return refuse("GPU", need, r.device)
	}
	if hostNeed > r.host {
		return refuse("host", hostNeed, r.host)
	}
	return nil
}

// need is the most device memory that the job holds at once. Passes on fresh allocations run only
// after the arena is freed, and take no more.
func (j *job) need() int64 {
	sources := j.sourceBytes()
	for _, e := range j.live() {
		for _, c := range e.with(result.OK) {
			for _, o := range c.Operands {
				if o.Prepare != nil {
					sources[o.Source] = j.preparedBytes(o)
				}
			}
		}
	}
	need := j.arenaBytes() + j.flushedBytes() + slackBytes
	for _, bytes := range sources {
		need += bytes
	}
	return need
}

func (j *job) arenaBytes() (bytes int64) {
	for _, e := range j.live() {
		for _, c := range e.with(result.OK) {
			sample := j.layoutBytes(&c.Plan, j.rotation(e, &c.Plan, j.wantedPasses()))
			bytes = max(bytes, sample+j.shiftRoom(sample))
			if lone := j.layoutBytes(&c.Plan, onePass); e.userKernel && lone <= mostMovedBytes {
				bytes = max(bytes, 2*lone)
			}
		}
	}
	return bytes
}

func (j *job) flushedBytes() int64 {
	if !j.options.timed() || !j.isCold() {
		return 0
	}
	return flushFactor * j.dev.Info().CacheBytes
}

func (j *job) allocArena() (err error) {
	j.arena, err = j.dev.Alloc(max(j.arenaBytes(), 1))
	if err != nil || j.flushedBytes() == 0 {
		return err
	}
	j.flushed, err = j.dev.Alloc(j.flushedBytes())
	if err != nil {
		return err
	}
	return j.dev.Set(j.flushed, writtenGuard) // untouched host pages would all be one page of zeros
}

func (j *job) free(b *device.Buffer) error {
	held := *b
	*b = device.Buffer{}
	if held.Size() == 0 {
		return nil
	}
	return j.dev.Free(held)
}

func (j *job) freeArena() error { return errors.Join(j.free(&j.arena), j.free(&j.flushed)) }

// freeAll goes on after a failure, and returns the first.
func freeAll(dev device.Device, buffers device.Buffers) (first error) {
	for name, b := range buffers {
		err := dev.Free(b)
		if first == nil {
			first = err
		}
		delete(buffers, name)
	}
	return first
}

// allocFresh gives a plan its own exact allocations, with clones of its sources.
func (j *job) allocFresh(plan *workload.Plan, sources, operands device.Buffers) error {
	for _, o := range plan.Operands {
		b, err := j.dev.Alloc(o.Bytes)
		if err != nil {
			return err
		}
		operands[o.Name] = b
		if o.Source != "" {
			if err := j.dev.Copy(b, sources[o.Source]); err != nil {
				return err
			}
		}
	}
	return nil
}

// runPoisoned queues a pass on fresh allocations, with outputs and workspaces poisoned first.
func (j *job) runPoisoned(e *entry, sources, operands device.Buffers) error {
	if err := j.allocFresh(e.plan(), sources, operands); err != nil {
		return err
	}
	for _, o := range e.plan().Operands {
		if o.Source != "" {
			continue
		}
		if err := j.dev.Set(operands[o.Name], poison); err != nil {
			return err
		}
	}
	return e.plan().Run(operands)
}

// measurePeak runs a pass on exact-size allocations, where memcheck can also see an overrun that the arena
// would hide. Under verify, every configuration runs one.
func (j *job) measurePeak(_ context.Context, e *entry) error {
	if e.row.Status == result.Skipped || e.row.Status == result.Failed {
		return nil
	}
	if e.row.Status == result.Wrong || j.options.Profile {
		// A wrong kernel does not run without guards, and a profile holds one pass.
		for _, o := range e.plan().Operands {
			e.row.PeakBytes += o.Bytes
		}
		return nil
	}
	chosen := e.chosen
	for _, c := range e.with(result.OK) {
		if c != chosen && !j.options.Verify {
			continue
		}
		e.chosen = c
		peak, err := j.peakOfPass(e)
		if err != nil {
			return err
		}
		e.row.PeakBytes = max(e.row.PeakBytes, peak+c.ownBytes+c.temporaryBytes)
	}
	e.chosen = chosen
	return nil
}

func (j *job) peakOfPass(e *entry) (int64, error) {
	sources, err := j.draw(e.plan(), e.nextPasses(1))
	if err != nil {
		return 0, err
	}
	operands := device.Buffers{}
	peak, err := j.dev.Meter().Peak(func() error {
		return j.do(e, func() error { return j.runPoisoned(e, sources, operands) })
	})
	if err == nil {
		err = e.collect()
	}
	freeErr := freeAll(j.dev, operands)
	if err != nil {
		return 0, err
	}
	return peak, freeErr
}
