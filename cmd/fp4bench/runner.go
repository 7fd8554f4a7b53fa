package main

import (
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"time"

	"github.com/schollz/progressbar/v3"
	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/fp4bench/fp4bench/internal/fileio/atomicfile"
	"github.com/fp4bench/fp4bench/internal/gpu/cuda"
	"github.com/fp4bench/fp4bench/internal/gpu/device"
	"github.com/fp4bench/fp4bench/internal/report"
	"github.com/fp4bench/fp4bench/internal/result"
	"github.com/fp4bench/fp4bench/internal/run/bench"
	"github.com/fp4bench/fp4bench/internal/run/suite"
	"github.com/fp4bench/fp4bench/internal/userkernel"
)

// runner takes cases to a device and their results to the user.
type runner struct {
	device  device.Choice
	options bench.Options
	worker  workerFlags
	labels  map[string]string
	out     string
	render  func(io.Writer, *result.File) error
	// annotate, if set, adds to the result file before it is saved.
	annotate func(*result.File)
}

// newRunner validates the flags and the output path, before any device is opened.
func (f *runFlags) newRunner(cmd *cobra.Command) (*runner, error) {
	choice, err := device.ParseChoice(f.device)
	if err != nil {
		return nil, err
	}
	settings, err := f.resolvedSettings()
	if err != nil {
		return nil, err
	}
	labels, err := f.parsedLabels()
	if err != nil {
		return nil, err
	}
	switch {
	case f.out == "-":
		noticesOf(cmd)(`-o - saves to a file named "-": for the result file on stdout, use --format json`)
	case f.out == "" && cmd.Flags().Changed("out"):
		noticesOf(cmd)("-o is empty, so no result file is saved")
	}
	if f.out != "" {
		if err := atomicfile.Check(f.out); err != nil {
			return nil, err
		}
	}
	render := func(w io.Writer, file *result.File) error {
		return writeRuns(w, report.Runs{Files: []*result.File{file}}, f.format, f.explain)
	}
	warnOfIdleExplain(cmd, f.explain, f.format)
	return &runner{device: choice, options: bench.Options{Settings: settings}, worker: f.worker, labels: labels, out: f.out, render: render}, nil
}

// run asks for the requests once the device is known, because default shapes depend on it.
func (r *runner) run(cmd *cobra.Command, requestsOn func(device.Device) ([]bench.Request, error)) error {
	stderr := cmd.ErrOrStderr()
	dev, err := device.Open(r.device, func(notice string) { notify(stderr, notice) })
	if err != nil {
		return err
	}
	defer dev.Close()
	requests, err := requestsOn(dev)
	if err != nil {
		return err
	}
	file, runErr := r.measure(cmd, dev, requests)
	if file == nil {
		return runErr
	}
	file.Tool, file.Labels = result.Tool{Version: toolVersion(), Binding: cuda.Binding}, r.labels
	file.SetModels(suite.Models(requests))
	if r.annotate != nil {
		r.annotate(file)
	}
	// A full disk still leaves the table, and a closed pipe the file.
	var saveErr error
	if r.out != "" {
		saveErr = r.save(file, noticesOf(cmd))
	}
	for _, warning := range file.Warnings {
		notify(stderr, "warning: "+warning)
	}
	if err := withPrintError(saveErr, r.render(cmd.OutOrStdout(), file)); err != nil {
		return err
	}
	if runErr != nil {
		return runErr
	}
	return brokenRows(file.Results)
}

// save keeps an earlier file rather than replace it with one that stopped before its first row.
func (r *runner) save(file *result.File, notice func(string)) error {
	if _, err := os.Stat(r.out); err == nil && len(file.Results) == 0 && !file.Complete {
		notice(fmt.Sprintf("no row had finished, so %s is left as it was", r.out))
		return nil
	}
	return atomicfile.Write(r.out, file.Write)
}

func (r *runner) measure(cmd *cobra.Command, dev device.Device, requests []bench.Request) (*result.File, error) {
	options, clearProgress := withProgress(r.options, cmd.ErrOrStderr())
	defer clearProgress()
	kernels := kernelsOf(requests...)
	needsGPU := slices.ContainsFunc(kernels, func(k userkernel.Kernel) bool { return !k.IsPython() })
	switch {
	case len(kernels) == 0:
		return bench.Run(cmd.Context(), dev, requests, options)
	case needsGPU && r.device.CPU:
		return nil, errors.New("a --kernel other than Python runs only on an NVIDIA GPU: leave out --device cpu")
	case needsGPU && dev.Info().Kind == result.CPU:
		return nil, device.Error{Cause: errors.New("a --kernel other than Python runs only on an NVIDIA GPU, and there is none")}
	}
	isolator, err := r.worker.newIsolator(cmd, dev, kernels, options.Profile)
	if err != nil {
		return nil, err
	}
	options.TimeLimit = r.worker.timeLimit.Duration
	return isolator.Run(cmd.Context(), dev, requests, options)
}

// withProgress draws a bar, but only on a terminal.
func withProgress(options bench.Options, stderr io.Writer) (_ bench.Options, erase func()) {
	if terminal, ok := stderr.(*os.File); !ok || !term.IsTerminal(int(terminal.Fd())) {
		return options, func() {}
	}
	const steps = 1000
	bar := progressbar.NewOptions(steps,
		progressbar.OptionSetWriter(stderr),
		progressbar.OptionSetWidth(24),
		progressbar.OptionSetPredictTime(false),
		progressbar.OptionThrottle(100*time.Millisecond),
		progressbar.OptionShowDescriptionAtLineEnd(),
	)
	options.Progress = func(done float64, doing string) {
		bar.Describe(report.Plain(doing))
		_ = bar.Set(int(done * steps)) // a bar that cannot be drawn is no reason to stop
	}
	return options, func() { _ = bar.Clear() }
}
