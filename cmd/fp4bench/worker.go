package main

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/fp4bench/fp4bench/internal/gpu/device"
	"github.com/fp4bench/fp4bench/internal/report"
	"github.com/fp4bench/fp4bench/internal/result"
	"github.com/fp4bench/fp4bench/internal/run/isolate"
	"github.com/fp4bench/fp4bench/internal/userkernel"
	"github.com/fp4bench/fp4bench/internal/userkernel/python"
	"github.com/fp4bench/fp4bench/internal/workload"
)

const workerCommand = "worker"

// workerFlags say how users' kernels are run.
type workerFlags struct {
	timeLimit, compileLimit timeLimit
	python                  string
}

func (f *workerFlags) register(cmd *cobra.Command) {
	f.timeLimit.Duration = 10 * time.Second
	flags := cmd.Flags()
	flags.Var(&f.timeLimit, "time-limit", "fail a --kernel when one pass or sample takes this long")
	flags.Var(&f.compileLimit, "compile-limit", "the same for a .py kernel's import, prepare or first call (default: 30 time limits, and a minute or more)")
	flags.StringVar(&f.python, "python", "", "run .py kernels with the interpreter at this `path` (default: the active environment's)")
}

// timeLimit is a flag for a duration above zero.
type timeLimit struct{ time.Duration }

func (*timeLimit) Type() string { return "duration" }

func (t *timeLimit) String() string {
	if t.Duration == 0 {
		return ""
	}
	return t.Duration.String()
}

func (t *timeLimit) Set(text string) (err error) {
	t.Duration, err = time.ParseDuration(text)
	if err != nil || t.Duration <= 0 {
		return errors.New("give a time above zero, like 500ms or 2m")
	}
	return nil
}

// workerSetup is the worker command's one argument, as JSON.
type workerSetup struct {
	Device       device.Choice
	Python       python.Interpreter
	CompileLimit time.Duration
}

// newIsolator has this program start itself as the worker. A profiler sees only this process, so it gets none.
func (f *workerFlags) newIsolator(cmd *cobra.Command, dev device.Device, kernels []userkernel.Kernel, profile bool) (_ isolate.Runner, err error) {
	setup := workerSetup{
		Device:       device.Choice{CPU: dev.Info().Kind == result.CPU, Ordinal: dev.Info().Index},
		CompileLimit: cmp.Or(f.compileLimit.Duration, max(30*min(f.timeLimit.Duration, 24*time.Hour), time.Minute)),
	}
	if slices.ContainsFunc(kernels, userkernel.Kernel.IsPython) {
		setup.Python, err = python.Find(cmd.Context(), f.python)
		if err != nil {
			return isolate.Runner{}, err
		}
	}
	stderr := cmd.ErrOrStderr()
	if profile {
		overrun := func(reason string) {
			notify(stderr, "a kernel has failed: "+reason)
			os.Exit(exitCheckFailed)
		}
		loader := setup.loader(dev, stderr, overrun)
		return isolate.Runner{Overrun: overrun, InProcess: func(group workload.UserKernel) (isolate.Kernel, error) {
			return loader.Load(group.(userkernel.Group))
		}}, nil
	}
	self, err := os.Executable()
	if err != nil {
		return isolate.Runner{}, err
	}
	argument, err := json.Marshal(setup)
	return isolate.Runner{Command: []string{self, workerCommand, string(argument)}, Output: stderr}, err
}

func (s workerSetup) loader(dev device.Device, stderr io.Writer, overrun func(string)) *userkernel.Loader {
	show := func(log string) {
		for line := range strings.Lines(log) {
			_, _ = fmt.Fprintln(stderr, report.Plain(strings.TrimRight(line, "\r\n")))
		}
	}
	return &userkernel.Loader{Device: dev, Show: show, Python: s.Python, CompileLimit: s.CompileLimit, Overrun: overrun}
}

func newWorkerCommand() *cobra.Command {
	return &cobra.Command{
		Use:    workerCommand + " SETUP",
		Short:  "Run a user's kernel for another fp4bench process",
		Hidden: true,
		Args:   cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			var setup workerSetup
			if err := json.Unmarshal([]byte(args[0]), &setup); err != nil {
				return err
			}
			dev, err := device.Open(setup.Device, noticesOf(cmd))
			if err != nil {
				return err
			}
			isolate.Serve(dev, func(group userkernel.Group, overrun func(string)) (isolate.Kernel, error) {
				return setup.loader(dev, cmd.ErrOrStderr(), overrun).Load(group)
			})
			return nil
		},
	}
}
