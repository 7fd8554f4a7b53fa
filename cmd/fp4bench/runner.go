package main

import (
	"io"
	"os"
	"time"

	"github.com/schollz/progressbar/v3"
	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/fp4bench/fp4bench/internal/fileio/atomicfile"
	"github.com/fp4bench/fp4bench/internal/gpu/cuda"
	"github.com/fp4bench/fp4bench/internal/gpu/device"
	"github.com/fp4bench/fp4bench/internal/report"
	"github.com/fp4bench/fp4bench/internal/result"
	"github.com/fp4bench/fp4bench/internal/run/runner"
)

// baseRunner is a runner that writes to the command's streams, with no settings yet.
func baseRunner(cmd *cobra.Command, choice device.Choice, worker workerFlags, render func(io.Writer, *result.File) error) *runner.Runner {
	stderr := cmd.ErrOrStderr()
	return &runner.Runner{
		Device:        choice,
		Workers:       worker.workers(stderr),
		Tool:          result.Tool{Version: toolVersion(), Binding: cuda.Binding},
		Notify:        func(message string) { notify(stderr, message) },
		StartProgress: func() (func(float64, string), func()) { return startProgress(stderr) },
		Render:        func(file *result.File) error { return render(cmd.OutOrStdout(), file) },
	}
}

// lacksFP4Cores leaves a bad --device to newRunner.
func (f *runFlags) lacksFP4Cores() bool {
	choice, err := device.ParseChoice(f.device)
	return err == nil && choice.LacksFP4Cores()
}

// newRunner validates the flags and the output path, before any device is opened.
func (f *runFlags) newRunner(cmd *cobra.Command) (*runner.Runner, error) {
	choice, err := device.ParseChoice(f.device)
	if err != nil {
		return nil, err
	}
	settings := f.settings
	settings.Warmup, settings.Runs = f.warmup.value, f.runs.value
	settings.Rounds, err = runner.Rounds(f.rounds.value, f.runs.value)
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
	r := baseRunner(cmd, choice, f.worker, render)
	r.Options.Settings, r.Labels, r.Out = settings, labels, f.out
	return r, nil
}

// startProgress draws a progress bar, but only on a terminal.
func startProgress(stderr io.Writer) (update func(done float64, doing string), erase func()) {
	if terminal, ok := stderr.(*os.File); !ok || !term.IsTerminal(int(terminal.Fd())) {
		return func(float64, string) {}, func() {}
	}
	const steps = 1000
	bar := progressbar.NewOptions(steps,
		progressbar.OptionSetWriter(stderr),
		progressbar.OptionSetWidth(24),
		progressbar.OptionSetPredictTime(false),
		progressbar.OptionThrottle(100*time.Millisecond),
		progressbar.OptionShowDescriptionAtLineEnd(),
	)
	update = func(done float64, doing string) {
		bar.Describe(report.Plain(doing))
		_ = bar.Set(int(done * steps)) // a bar that cannot be drawn is no reason to stop
	}
	return update, func() { _ = bar.Clear() }
}
