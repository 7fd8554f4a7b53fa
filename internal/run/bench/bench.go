// Package bench checks, warms up and times variants. It knows no workload. docs/method.md gives the reasons.
package bench

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/fp4bench/fp4bench/internal/gpu/device"
	"github.com/fp4bench/fp4bench/internal/result"
	"github.com/fp4bench/fp4bench/internal/workload"
	"github.com/fp4bench/fp4bench/internal/workload/source"
	"github.com/fp4bench/fp4bench/internal/workload/sweep"
)

// Request is one case to run.
type Request struct {
	Workload *workload.Workload
	Case     sweep.Case
	Variants []workload.Variant
	// Baseline is the variant that speedups refer to. Left empty, it is the first.
	Baseline string
}

// BaselineName is the variant that speedups refer to.
func (r Request) BaselineName() string { return cmp.Or(r.Baseline, r.Variants[0].Name) }

// RowName is the name of the row that a variant makes.
func (r Request) RowName(v workload.Variant) string {
	return result.Name(r.Workload.Name, r.Case.String(), v.Name)
}

// Files lists the files that the request reads: those of its case, and of its user kernels.
func (r Request) Files() []string {
	files := r.Case.Files()
	for _, kernel := range UserKernels(r) {
		files = append(files, kernel.Files()...)
	}
	return files
}

// UserKernels lists the user kernel of every variant that has one, with repeats.
func UserKernels(requests ...Request) (kernels []workload.UserKernel) {
	for _, request := range requests {
		for _, v := range request.Variants {
			if v.UserKernel != nil {
				kernels = append(kernels, v.UserKernel)
			}
		}
	}
	return kernels
}

// Requests expands a workload's flag values into one request a case. No names means the default
// variants, and a baseline runs whether or not it is among them.
func Requests(w *workload.Workload, flags map[string]string, names []string, baseline string, cpu bool) ([]Request, error) {
	named := append(slices.Clone(names), baseline)
	selected, err := w.Select(names)
	if err == nil && baseline != "" {
		names = []string{baseline}
		for _, v := range selected {
			names = append(names, v.Name)
		}
		selected, err = w.Select(names)
	}
	if err != nil {
		return nil, err
	}
	cases, err := w.Expand(flags, cpu)
	if err != nil {
		return nil, err
	}
	requests := make([]Request, len(cases))
	for i, c := range cases {
		requests[i] = Request{w, c, workload.ForCase(c, selected, named), baseline}.Narrowed()
	}
	for _, v := range selected {
		if v.UserKernel != nil && !v.Optional {
			named = append(named, v.Name)
		}
	}
	return requests, cmp.Or(CheckEachRuns(requests, named), CheckPrecision(requests))
}

// Narrowed gives a model's layer that only one variant can run to that variant.
func (r Request) Narrowed() Request {
	if only := r.Case.Only; only != "" {
		r.Variants = slices.DeleteFunc(slices.Clone(r.Workload.Variants), func(v workload.Variant) bool { return v.Name != only })
		if r.Baseline != only {
			r.Baseline = ""
		}
	}
	return r
}

// CheckEachRuns refuses a named variant that is left with none of a model's layers.
func CheckEachRuns(requests []Request, named []string) error {
	for _, name := range named {
		runsIt := func(r Request) bool {
			return slices.ContainsFunc(r.Variants, func(v workload.Variant) bool { return v.Name == name })
		}
		if name != "" && len(requests) > 0 && !slices.ContainsFunc(requests, runsIt) {
			return fmt.Errorf("the model has no layer that %s runs: moe takes only routed experts, and in gemv only dense "+
				"takes 16 bits; choose a format with --weights", name)
		}
	}
	return nil
}

// CheckPrecision refuses a --precision that can have no effect on the requests.
func CheckPrecision(requests []Request) error {
	given := slices.ContainsFunc(requests, func(r Request) bool { return r.Workload.Precision != nil })
	if !given || UserKernels(requests...) != nil || slices.ContainsFunc(requests, func(r Request) bool { return source.ActQuantOf(r.Case).Is8Bit() }) {
		return nil
	}
	return errors.New("--precision 8bit-weights applies only to a --kernel, or with an 8-bit --act-quant")
}

// Options applies to all the cases of a run.
type Options struct {
	result.Settings
	// Verify checks every configuration of every variant and times nothing.
	Verify bool
	// Required names variants that must be able to run at least one case, as users' kernels always must.
	Required []string
	// DumpDir receives each variant's inputs and outputs.
	DumpDir string
	// Overrun, if set, is called when a pass or sample of a user's kernel has taken TimeLimit. Nothing can stop
	// a running kernel, so it should end the process.
	Overrun   func(reason string)
	TimeLimit time.Duration
	// Release, if set, frees what a user kernel kept for a case, before a test of batch invariance gives it another.
	Release func() error
	// Progress, if set, receives the fraction of the run that is done, and what is running.
	Progress func(done float64, doing string)
}

func (o Options) timed() bool { return !o.Verify && !o.Profile }

// Run refuses what cannot fit or cannot run before it allocates anything, and then returns no file.
// If it is interrupted or the device fails later, it returns the finished rows with the error.
func Run(ctx context.Context, dev device.Device, requests []Request, options Options) (*result.File, error) {
	jobs, err := planJobs(dev, requests, options)
	if err != nil {
		return nil, err
	}
	file := &result.File{
		Schema:   result.Schema,
		Started:  time.Now().UTC().Truncate(time.Second),
		Settings: options.Settings,
		Device:   dev.Info(),
		Results:  []result.Row{},
	}
	for i, j := range jobs {
		jobs[i] = nil // a finished job's reference can be large
		j.progress = func(done float64, variant string) {
			if options.Progress != nil {
				options.Progress((float64(i)+done)/float64(len(jobs)), j.Workload.Name+" "+variant)
			}
		}
		err = j.run(ctx)
		file.Conditions.Merge(j.conditions)
		file.Results = append(file.Results, j.rows(err == nil)...)
		if err != nil {
			break
		}
	}
	if err != nil && ctx.Err() == nil && len(file.Results) == 0 {
		return nil, err // such as a refused input, which must not replace an earlier result file
	}
	file.Complete = err == nil
	file.Warnings = Warnings(file)
	return file, err
}

// Preview refuses what Run would refuse, and runs nothing. It returns each request's rows: OK for those that
// would run, and otherwise skipped or failed.
func Preview(dev device.Device, requests []Request, options Options) ([][]result.Row, error) {
	jobs, err := planJobs(dev, requests, options)
	if err != nil {
		return nil, err
	}
	rows := make([][]result.Row, len(jobs))
	for i, j := range jobs {
		rows[i] = j.rows(true)
	}
	return rows, nil
}

func planJobs(dev device.Device, requests []Request, options Options) ([]*job, error) {
	room, err := measureRoom(dev)
	if err != nil {
		return nil, err
	}
	jobs := make([]*job, len(requests))
	for i, request := range requests {
		jobs[i], err = planJob(dev, request, options)
		if err != nil {
			return nil, err
		}
		if err := room.admit(jobs[i]); err != nil {
			return nil, err
		}
	}
	required := slices.Clone(options.Required)
	for _, request := range requests {
		for _, v := range request.Variants {
			if v.UserKernel != nil && !slices.Contains(required, v.Name) {
				required = append(required, v.Name)
			}
		}
	}
	for _, name := range required {
		if reason := whyNeverRuns(jobs, name); reason != "" && !IsOptional(requests, name) {
			return nil, device.Error{Cause: NeverRuns{name, reason}}
		}
	}
	return jobs, nil
}

// IsOptional reports whether the variant may skip every case.
func IsOptional(requests []Request, name string) bool {
	return !slices.ContainsFunc(requests, func(r Request) bool {
		return r.Baseline == name || slices.ContainsFunc(r.Variants, func(v workload.Variant) bool { return v.Name == name && !v.Optional })
	})
}

// NeverRuns refuses a run in which a required variant skips every case.
type NeverRuns struct{ Variant, Reason string }

func (n NeverRuns) Error() string {
	return fmt.Sprintf("variant %s can run none of these cases: %s", n.Variant, n.Reason)
}

func whyNeverRuns(jobs []*job, variant string) (reason string) {
	for _, j := range jobs {
		if i := slices.IndexFunc(j.entries, func(e *entry) bool { return e.row.Variant == variant }); i >= 0 {
			if j.entries[i].row.Status != result.Skipped {
				return ""
			}
			reason = j.entries[i].row.Reason
		}
	}
	return reason
}
