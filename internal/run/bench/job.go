package bench

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/fp4bench/fp4bench/internal/gpu/cuda"
	"github.com/fp4bench/fp4bench/internal/gpu/device"
	"github.com/fp4bench/fp4bench/internal/result"
	"github.com/fp4bench/fp4bench/internal/workload"
)

// ErrCrashed ends a run in which a variant left the device unusable.
var ErrCrashed = errors.New("a variant crashed the device")

// job is one case on its way from plans to rows.
type job struct {
	Request
	options Options
	dev     device.Device
	problem workload.Problem
	entries []*entry
	floor   *entry // nil when nothing is timed
	// computeBound is zero for a problem without a GEMM. compute times its plan, if it has one.
	computeBound workload.ComputeBound
	compute      *entry

	// mostPasses bounds a sample, and is lowered where memory is short.
	mostPasses int64
	// flushEachPass is set once a user kernel has memory of its own, which cannot be rotated out of the cache.
	// It then applies to every entry, so that their times stay comparable.
	flushEachPass bool

	// sources holds the problem's memory, and what was prepared from it. No pass ever runs on these.
	sources   device.Buffers
	prepareNS map[string]float64
	// arena is the one allocation in which every variant's operands are laid out, in turn.
	arena, flushed device.Buffer

	// comparedPasses is above 0 in a job that only serves another's test of batch invariance.
	comparedPasses int64

	conditions result.Conditions
	progress   func(done float64, variant string)
}

// entry is a variant, or a bound, in a job.
type entry struct {
	// bound marks the floor and the compute bound, which have no output to check.
	bound      bool
	row        result.Row
	userKernel bool
	// configurations has one for each of its plans. chosen is the one that runs now, and that the row reports.
	configurations []*configuration
	chosen         *configuration
	sampler        sampler
	// passesRun numbers its passes, so that each gets activations of its own.
	passesRun int64
	// samplePasses is how many passes it has in a sample, once its speed is known.
	samplePasses int64
	// bits is the outputs of the job's comparedPasses.
	bits [][]byte
	// persisting is set if it uses a persisting-L2 access policy window.
	persisting bool
}

func (e *entry) plan() *workload.Plan { return &e.chosen.Plan }

// reject also drops any times, so that the row is never ranked.
func (e *entry) reject(status result.Status, reason string) {
	e.row.Status, e.row.Reason = status, e.blame(reason)
	e.row.Timing, e.row.Notes = result.Timing{}, nil
	if e.isSwept() && e.chosen.verdict == result.OK {
		e.chosen.drop(status, reason)
	}
}

func planJob(dev device.Device, request Request, options Options) (*job, error) {
	problem, err := request.Workload.Open(request.Case, dev, options.Seed)
	if err != nil {
		return nil, err
	}
	j := &job{Request: request, options: options, dev: dev, problem: problem, mostPasses: maxPasses}
	for _, variant := range request.Variants {
		e := &entry{userKernel: variant.UserKernel != nil, row: result.Row{
			Workload:   request.Workload.Name,
			Case:       request.Case.String(),
			Params:     request.Case.Map(),
			Variant:    variant.Name,
			Status:     result.OK,
			BytesMoved: problem.BytesMoved(),
			Source:     variant.Source,
		}}
		plans, err := variant.Plans(problem, request.Case, dev.Info())
		switch unsupported, skipped := errors.AsType[workload.Unsupported](err); {
		case skipped:
			e.reject(result.Skipped, string(unsupported))
		case err != nil && (!e.userKernel || is[workload.Ambiguous](err)):
			return nil, err
		case err != nil:
			e.reject(result.Failed, err.Error())
		default:
			e.configure(plans, options.Profile)
		}
		j.entries = append(j.entries, e)
	}
	if p, multiplies := problem.(workload.WithComputeBound); multiplies {
		j.computeBound = p.ComputeBound()
	}
	if options.timed() {
		j.floor = newBound("floor", floorPlans(problem, options.Timing)...)
	}
	// End to end, allocating and copying would hide the rate.
	if options.timed() && options.Timing == result.KernelTiming && j.computeBound.Plan != nil {
		j.compute = newBound("compute bound", *j.computeBound.Plan)
	}
	return j, nil
}

func newBound(name string, plans ...workload.Plan) *entry {
	e := &entry{bound: true, row: result.Row{Variant: name, Status: result.OK}}
	e.configure(plans, false)
	return e
}

// withBounds lists every entry, with the bounds last.
func (j *job) withBounds() []*entry {
	return slices.DeleteFunc(append(slices.Clone(j.entries), j.floor, j.compute), func(e *entry) bool { return e == nil })
}

// live lists the entries that are not yet skipped, wrong or failed.
func (j *job) live() []*entry {
	return slices.DeleteFunc(j.withBounds(), func(e *entry) bool { return e.row.Status != result.OK })
}

func (j *job) run(ctx context.Context) error {
	if !slices.ContainsFunc(j.live(), func(e *entry) bool { return !e.bound }) {
		return ctx.Err()
	}
	err := j.measure(ctx)
	cleanUpErr := errors.Join(j.closeSamplers(), j.freeArena(), freeAll(j.dev, j.sources))
	if err != nil {
		return err // after a crash, cleaning up fails too
	}
	if cleanUpErr != nil {
		return cleanUpErr
	}
	return j.each(ctx, j.live(), j.compareBatches)
}

func (j *job) measure(ctx context.Context) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	if err := j.makeSources(); err != nil {
		return err
	}
	if err := j.each(ctx, j.live(), j.prepareUnsized); err != nil {
		return err
	}
	if err := j.allocArena(); err != nil {
		return err
	}
	if err := j.each(ctx, j.live(), j.checkPlans); err != nil {
		return err
	}
	if j.comparedPasses > 0 {
		return j.each(ctx, j.live(), j.keepBits)
	}
	if err := j.each(ctx, j.live(), j.repeatFirstPass); err != nil {
		return err
	}
	if j.options.timed() {
		if err := j.time(ctx); err != nil {
			return err
		}
	}
	if err := j.each(ctx, j.live(), j.concludeSweep); err != nil {
		return err
	}
	if err := j.each(ctx, j.live(), j.describeLaunches); err != nil {
		return err
	}
	if err := j.freeArena(); err != nil {
		return err
	}
	return j.each(ctx, j.entries, j.measurePeak)
}

// wrongResult is a check that did not hold.
type wrongResult string

func (w wrongResult) Error() string { return string(w) }

// harnessError is a failure during a variant's step that is not the variant's doing.
type harnessError struct{ error }

// each runs a step for every entry. An error in a variant's step costs only that variant's row,
// as long as the device still works.
func (j *job) each(ctx context.Context, entries []*entry, step func(context.Context, *entry) error) error {
	for _, e := range entries {
		if err := ctx.Err(); err != nil {
			return err
		}
		err := step(ctx, e)
		switch {
		case err == nil:
			continue
		case is[wrongResult](err):
			e.reject(result.Wrong, err.Error())
			continue
		case ctx.Err() != nil:
			return ctx.Err()
		case e.bound || is[harnessError](err) || is[device.Error](err):
			return err
		case errors.Is(err, cuda.ErrOutOfMemory) && !e.userKernel:
			return device.Error{Cause: err} // another process took the memory, which is no fault of the variant's
		}
		e.reject(result.Failed, err.Error())
		if err := j.wait(); err != nil {
			return fmt.Errorf("%w: %s: %s", ErrCrashed, e.row.Variant, e.row.Reason)
		}
	}
	return nil
}

func is[T error](err error) bool {
	_, found := errors.AsType[T](err)
	return found
}

// wait synchronises the device.
func (j *job) wait() error { return j.dev.Do(func() error { return nil }) }

// watched runs blocking work, under the time limit if the entry is a user kernel.
func (j *job) watched(e *entry, work func() error) error {
	if e.userKernel && j.options.Overrun != nil {
		reason := e.blame(fmt.Sprintf("it overran the time limit of %v, which --time-limit sets", j.options.TimeLimit))
		defer time.AfterFunc(j.options.TimeLimit, func() { j.options.Overrun(reason) }).Stop()
	}
	return work()
}

// do queues an entry's work and synchronises. For a user's kernel it also synchronises first, so that work on
// another stream finds its inputs ready.
func (j *job) do(e *entry, work func() error) error {
	if e.userKernel {
		if err := j.wait(); err != nil {
			return err
		}
	}
	return j.watched(e, func() error { return j.dev.Do(work) })
}

// rows gives every row of a finished job. Of an unfinished one, only a wrong or failed row is final, as a later pass could make an imprecise one wrong.
func (j *job) rows(finished bool) []result.Row {
	var rows []result.Row
	for _, e := range j.entries {
		row := e.row
		row.Operations = j.computeBound.Operations
		if e.chosen != nil {
			row.Config, row.Route, row.Trials = e.chosen.Config, e.chosen.Route, e.candidates()
			row.Notes = slices.Concat(row.Notes, e.chosen.notes)
		}
		if row.Status == result.OK {
			row.Metrics = e.chosen.metrics
			if row.Reason = e.whyImprecise(); row.Reason != "" && finished {
				row.Status = result.Imprecise
			}
		}
		if finished || row.Broken() {
			rows = append(rows, row)
		}
	}
	result.SetSpeedups(rows, j.BaselineName(), j.options.Statistic)
	return rows
}
