// Package runner drives one run: it opens the device, measures a selection of cases, saves the result file and
// has the caller print it.
package runner

import (
	"context"
	"slices"
	"time"

	"github.com/fp4bench/fp4bench/internal/gpu/device"
	"github.com/fp4bench/fp4bench/internal/result"
	"github.com/fp4bench/fp4bench/internal/run/bench"
	"github.com/fp4bench/fp4bench/internal/run/suite"
	"github.com/fp4bench/fp4bench/internal/userkernel"
)

// Runner holds a run's settings, and the caller's functions for output.
type Runner struct {
	Device  device.Choice
	Options bench.Options
	Workers Workers
	// Tool and Labels go into the result file.
	Tool   result.Tool
	Labels map[string]string
	// Out, if set, is the path of the result file.
	Out string

	// Notify writes a message for the user.
	Notify func(message string)
	// StartProgress starts a progress display. The run erases it before printing anything.
	StartProgress func() (update func(done float64, doing string), erase func())
	// Render prints the results.
	Render func(*result.File) error
}

// suiteSpan outlasts the steps of about 1% in which a GPU's speed settles under a new load.
const suiteSpan = time.Second

// ForSuite sets up a run whose times gate a change. It fails on a CI machine that has lost its GPU, and spreads
// each case's rounds over a longer time.
func (r *Runner) ForSuite() {
	r.Device.Fallback = false
	if !r.Device.CPU && r.Options.Runs == nil {
		r.Options.LeastSpanNS = float64(suiteSpan)
	}
}

// Run is RunSelected for cases that do not depend on the device.
func (r *Runner) Run(ctx context.Context, s suite.Selection) error {
	return r.RunSelected(ctx, func(device.Device) (suite.Selection, error) { return s, nil })
}

// RunSelected calls selectOn once the device is open, because default shapes depend on it. A run that stops early
// still saves and renders its finished rows. Imprecise, wrong or failed rows give a CheckFailure.
func (r *Runner) RunSelected(ctx context.Context, selectOn func(device.Device) (suite.Selection, error)) error {
	dev, err := device.Open(r.Device, func(notice string) { r.Notify("notice: " + notice) })
	if err != nil {
		return err
	}
	defer dev.Close()
	selection, err := selectOn(dev)
	if err != nil {
		return err
	}
	file, runErr := r.measureSelection(ctx, dev, selection)
	if file == nil {
		return runErr
	}
	file.Tool, file.Labels = r.Tool, r.Labels
	// Saving and rendering are independent: a full disk still leaves the table, and a closed pipe the file.
	saveErr := r.save(file)
	for _, warning := range file.Warnings {
		r.Notify("warning: " + warning)
	}
	if err := WithPrintError(saveErr, r.Render(file)); err != nil {
		return err
	}
	if runErr != nil {
		return runErr
	}
	return brokenRows(file.Results)
}

// measureSelection makes a shard refuse exactly what a run of all the cases would refuse.
func (r *Runner) measureSelection(ctx context.Context, dev device.Device, s suite.Selection) (*result.File, error) {
	libraries := userkernel.LibraryFinder{Python: r.Workers.Python}
	for _, request := range slices.Concat(s.Whole, s.Requests()) {
		if err := libraries.Update(ctx, request.Variants); err != nil {
			return nil, err
		}
	}
	options := r.Options
	options.Required = s.Required
	if s.Part == nil {
		return r.measure(ctx, dev, s.Whole, options)
	}
	previews, err := bench.Preview(dev, s.Whole, options)
	if err != nil {
		return nil, err
	}
	options.Required = nil
	requests, skipped := s.Part.WithoutIdleKernels(slices.Concat(previews...))
	file, err := r.measure(ctx, dev, requests, options)
	if file != nil {
		s.Part.Finish(file, skipped)
	}
	return file, err
}

func (r *Runner) measure(ctx context.Context, dev device.Device, requests []bench.Request, options bench.Options) (*result.File, error) {
	var erase func()
	options.Progress, erase = r.StartProgress()
	defer erase()
	run := bench.Run
	if kernels := bench.UserKernels(requests...); len(kernels) > 0 {
		isolator, err := r.newIsolator(ctx, dev, kernels)
		if err != nil {
			return nil, err
		}
		run, options.TimeLimit = isolator.Run, r.Workers.TimeLimit
	}
	file, err := run(ctx, dev, requests, options)
	if file != nil {
		file.SetModels(suite.Models(requests))
		file.Warnings = append(file.Warnings, suite.LayerWarnings(requests)...)
	}
	return file, err
}
