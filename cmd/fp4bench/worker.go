package main

import (
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/fp4bench/fp4bench/internal/report"
	"github.com/fp4bench/fp4bench/internal/run/runner"
	"github.com/fp4bench/fp4bench/internal/userkernel/custom"
)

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

func (f *workerFlags) workers(stderr io.Writer) runner.Workers {
	return runner.Workers{
		TimeLimit: f.timeLimit.Duration, CompileLimit: f.compileLimit.Duration, Python: f.python,
		Output: stderr, ShowLog: logsTo(stderr),
		Abort: func(reason string) {
			notify(stderr, "a kernel has failed: "+reason)
			os.Exit(exitCheckFailed)
		},
	}
}

func (f *workerFlags) definitions(cmd *cobra.Command) custom.Reader {
	return f.workers(cmd.ErrOrStderr()).Definitions(cmd.Context())
}

// logsTo prints a compiler's logs. They may quote a user's file, so they are escaped.
func logsTo(stderr io.Writer) func(string) {
	return func(log string) {
		for line := range strings.Lines(log) {
			_, _ = fmt.Fprintln(stderr, report.Plain(strings.TrimRight(line, "\r\n")))
		}
	}
}

func newWorkerCommand() *cobra.Command {
	return &cobra.Command{
		Use:    runner.WorkerCommand + " SETUP",
		Short:  "Run a user's kernel for another fp4bench process",
		Hidden: true,
		Args:   cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			return runner.Serve(args[0], noticesOf(cmd), logsTo(cmd.ErrOrStderr()))
		},
	}
}
