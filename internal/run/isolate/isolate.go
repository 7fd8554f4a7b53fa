// Package isolate wraps bench, and runs each user's kernel in a worker process, so that a fault, a crash or a
// hang costs one row. A fault leaves CUDA unusable in the process that had it.
//
// Built-in variants run first, in this process, which then releases its context. The workers follow one at a time,
// so a GPU in exclusive-process mode never has two contexts.
package isolate

import (
	"context"
	"errors"
	"io"
	"reflect"
	"slices"

	"github.com/fp4bench/fp4bench/internal/gpu/device"
	"github.com/fp4bench/fp4bench/internal/result"
	"github.com/fp4bench/fp4bench/internal/run/bench"
	"github.com/fp4bench/fp4bench/internal/workload"
)

// Runner starts workers.
type Runner struct {
	// Command starts a process that calls Serve. Output receives what it prints.
	Command []string
	Output  io.Writer
	// InProcess, if set, loads the kernels into this process, and no worker is started. That is for a profiler, which
	// would not see a worker. It gives up all protection: Overrun should end the process.
	InProcess func(workload.UserKernel) (Kernel, error)
	Overrun   func(reason string)
}

// server answers one kernel's messages.
type server interface {
	ask(context.Context, message) reply
	close()
}

// Run is bench.Run for requests that may have users' kernels among their variants. It leaves a GPU unusable
// in this process.
func (r Runner) Run(ctx context.Context, dev device.Device, requests []bench.Request, options bench.Options) (*result.File, error) {
	previews, err := bench.Preview(dev, requests, options)
	if err != nil {
		return nil, err
	}
	run := &isolatedRun{Runner: r, requests: requests, options: options, rows: map[string]result.Row{}}
	queues := run.queueUserKernels(previews)
	file, err := run.runBuiltIn(ctx, dev)
	if file == nil {
		return nil, err
	}
	if gpu, onGPU := dev.(*device.GPU); onGPU && err == nil && r.InProcess == nil {
		err = gpu.Relinquish()
	}
	for _, queue := range queues {
		if err != nil {
			break
		}
		kernel := queue[0].variant.UserKernel
		var s server = &worker{Runner: r, kernel: kernel}
		if r.InProcess != nil {
			s = &inProcess{Runner: r, dev: dev, kernel: kernel}
		}
		err = run.runQueue(ctx, s, queue, &file.Conditions)
	}
	file.Results, file.Complete = run.orderedRows(), err == nil
	if _, refused := errors.AsType[workload.BadDefinition](err); refused && len(file.Results) == 0 {
		return nil, err
	}
	file.Warnings = bench.Warnings(file)
	if err == nil {
		err = checkEachRan(requests, queues, file.Results)
	}
	return file, err
}

// checkEachRan refuses what Preview could not: a Python kernel's parameters, which may rule cases out, are known only to its worker.
func checkEachRan(requests []bench.Request, queues [][]order, rows []result.Row) error {
	for _, queue := range queues {
		first := queue[0].preview
		ran := func(r result.Row) bool { return r.Variant == first.Variant && r.Status != result.Skipped }
		if !slices.ContainsFunc(rows, ran) && !bench.IsOptional(requests, first.Variant) {
			own := rows[slices.IndexFunc(rows, func(r result.Row) bool { return r.Name() == first.Name() })]
			return device.Error{Cause: bench.NeverRuns{Variant: own.Variant, Reason: own.Reason}}
		}
	}
	return nil
}

type isolatedRun struct {
	Runner
	requests []bench.Request
	options  bench.Options
	// rows holds the finished rows, by name.
	rows map[string]result.Row
	// Progress is counted in turns: one for the built-in variants on each case, and one for each order to a worker.
	turns, turnsDone int
}

// order is one user's kernel on one case.
type order struct {
	request bench.Request
	variant workload.Variant
	preview result.Row
}

func isUserKernel(v workload.Variant) bool { return v.UserKernel != nil }

// queueUserKernels lists each kernel's orders. A row that would not run needs no worker, and is finished.
func (r *isolatedRun) queueUserKernels(previews [][]result.Row) (queues [][]order) {
	for i, request := range r.requests {
		for v, variant := range request.Variants {
			switch preview := previews[i][v]; {
			case !isUserKernel(variant):
			case preview.Status != result.OK:
				r.rows[preview.Name()] = preview
			default:
				queues = enqueue(queues, order{request, variant, preview})
				r.turns++
			}
		}
	}
	return queues
}

func enqueue(queues [][]order, o order) [][]order {
	i := slices.IndexFunc(queues, func(queue []order) bool { return reflect.DeepEqual(queue[0].variant.UserKernel, o.variant.UserKernel) })
	if i < 0 {
		return append(queues, []order{o})
	}
	queues[i] = append(queues[i], o)
	return queues
}

func (r *isolatedRun) runBuiltIn(ctx context.Context, dev device.Device) (*result.File, error) {
	var builtIn []bench.Request
	for _, request := range r.requests {
		request.Baseline = request.BaselineName()
		request.Variants = slices.DeleteFunc(slices.Clone(request.Variants), isUserKernel)
		if len(request.Variants) > 0 {
			builtIn = append(builtIn, request)
		}
	}
	r.turns, r.turnsDone = r.turns+len(builtIn), len(builtIn)
	options := r.options
	options.Required = nil // Preview has checked them
	options.Progress = func(done float64, doing string) { r.progress(done*float64(len(builtIn)), doing) }
	file, err := bench.Run(ctx, dev, builtIn, options)
	if file != nil {
		for _, row := range file.Results {
			r.rows[row.Name()] = row
		}
	}
	return file, err
}

func (r *isolatedRun) progress(turnsDone float64, doing string) {
	if r.options.Progress != nil {
		r.options.Progress(turnsDone/float64(r.turns), doing)
	}
}

// runQueue has one server take a kernel's cases, one after another.
func (r *isolatedRun) runQueue(ctx context.Context, s server, queue []order, conditions *result.Conditions) error {
	defer s.close()
	for _, o := range queue {
		r.progress(float64(r.turnsDone), o.request.Workload.Name+" "+o.variant.Name)
		answer := s.ask(ctx, r.message(o))
		if err := ctx.Err(); err != nil {
			return err
		}
		if answer.Refuses {
			return workload.BadDefinition(answer.Failure)
		}
		row := answer.Row
		if answer.Failure != "" {
			row = o.preview
			row.Config, row.Trials = "", nil // nothing is known of them
			row.Status, row.Reason = result.Failed, answer.Failure
			if answer.Skips {
				row.Status = result.Skipped
			}
		}
		if row.Baseline != o.request.BaselineName() {
			row.Baseline, row.Speedup = "", 0
		}
		r.rows[row.Name()] = row
		conditions.Merge(answer.Conditions)
		r.turnsDone++
	}
	return nil
}

// message asks the worker to time the floor and the baseline again beside the kernel, so that drift between
// the two processes stays out of its speedup.
func (r *isolatedRun) message(o order) message {
	m := message{
		Workload: o.request.Workload.Name, Case: o.request.Case, Precision: o.request.Workload.Precision,
		Settings: r.options.Settings, Verify: r.options.Verify, DumpDir: r.options.DumpDir, TimeLimit: r.options.TimeLimit,
	}
	for _, v := range o.request.Variants {
		// Each worker of a custom workload has its reference too.
		inWorker := !isUserKernel(v) || o.request.Workload.Definition != nil && v.Name == o.request.Workload.Variants[0].Name
		if v.Name == o.request.BaselineName() && inWorker && r.rows[o.request.RowName(v)].Ranked() {
			m.Beside = []string{v.Name}
		}
	}
	return m
}

func (r *isolatedRun) orderedRows() []result.Row {
	all := []result.Row{}
	for _, request := range r.requests {
		first := len(all)
		for _, variant := range request.Variants {
			if row, finished := r.rows[request.RowName(variant)]; finished {
				all = append(all, row)
			}
		}
		result.SetSpeedups(all[first:], request.BaselineName(), r.options.Statistic)
	}
	return all
}
