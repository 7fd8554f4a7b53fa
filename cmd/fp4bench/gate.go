package main

import (
	"context"
	"fmt"
	"path/filepath"
	"slices"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/fp4bench/fp4bench/internal/report"
	"github.com/fp4bench/fp4bench/internal/result"
	"github.com/fp4bench/fp4bench/internal/run/caseflags"
	"github.com/fp4bench/fp4bench/internal/run/gate"
)

// notForGate are the flags of suite that gate does not pass on to it.
var notForGate = []string{"cases", "other-cases", "list", "profile", "explain", "format", "out"}

type gateOptions struct {
	compareOptions
	cases, build, tool, out string
	repeats                 int

	// suiteCommand never runs. It parses and checks the flags that are passed on.
	suite        suiteOptions
	suiteCommand *cobra.Command
}

func newGateCommand() *cobra.Command {
	o := &gateOptions{}
	o.suiteCommand = newSuiteCommand(&o.suite)
	cmd := &cobra.Command{
		Use:   "gate BASE NEW --cases FILE",
		Short: "Run a repository's cases at two git revisions, and compare them",
		Long: `Check out two revisions of the repository that you are in, run their cases
alternately on one device, and compare them. The working tree is left untouched.
It takes the flags of suite and compare, and exits as they do.`,
		Example: `  fp4bench gate main HEAD --cases ci/cases.txt
  fp4bench gate HEAD^ HEAD --cases ci/cases.txt --build make -o results
  fp4bench gate main HEAD --cases ci/cases.txt --shard 2/8 -o results
  fp4bench gate main HEAD --build 'go build ./cmd/fp4bench' --tool fp4bench`,
		Args: func(_ *cobra.Command, args []string) error {
			if len(args) != 2 {
				return fmt.Errorf("gate takes two git revisions, BASE and NEW, and got %d: try `fp4bench gate main HEAD --cases FILE`", len(args))
			}
			return nil
		},
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE:              o.run,
	}
	flags := cmd.Flags()
	flags.SortFlags = false
	flags.StringVar(&o.cases, "cases", "", "run the cases in this `file`, as each revision has it")
	flags.StringVar(&o.build, "build", "", "run this shell `command` in each revision's checkout first")
	flags.StringVar(&o.tool, "tool", "", "run the fp4bench at this `path` in each checkout; --cases is then optional")
	flags.IntVarP(&o.repeats, "repeats", "n", 5, "the `count` of runs of each revision")
	flags.StringVarP(&o.out, "out", "o", "", "save the runs, summary.md and comparison.html in this `folder`")
	o.register(cmd)
	o.suiteCommand.Flags().VisitAll(func(flag *pflag.Flag) {
		if !slices.Contains(notForGate, flag.Name) {
			flags.AddFlag(flag)
		}
	})
	return cmd
}

func (o *gateOptions) run(cmd *cobra.Command, revisions []string) error {
	cpu, err := o.checkFlags(cmd)
	if err != nil {
		return err
	}
	options := gate.Options{
		Base: revisions[0], New: revisions[1], Cases: o.cases, Build: o.build, Tool: o.tool, Repeats: o.repeats,
		SuiteFlags: o.suiteFlags(), Compare: o.Options, Out: o.out,
		Reports: gate.Reports{
			Markdown: report.FormatNamed("markdown").Comparison, HTML: report.FormatNamed("html").Comparison, NoVerdict: report.NoVerdict,
		},
		Inputs: func(casesFile string) ([]string, error) {
			return caseflags.Inputs(casesFile, o.suite.worker.definitions(cmd), cpu)
		},
		Log: cmd.ErrOrStderr(), Notice: noticesOf(cmd),
	}
	if o.suite.shard.given() {
		options.Shard = &o.suite.shard.Shard
	}
	c, err := gate.Run(cmd.Context(), options)
	if err != nil && cmd.Context().Err() != nil {
		return stoppedGate{context.Cause(cmd.Context())}
	}
	if err != nil {
		return err
	}
	return o.conclude(cmd, c)
}

// checkFlags refuses bad flags of suite and compare before anything is built.
func (o *gateOptions) checkFlags(cmd *cobra.Command) (cpu bool, err error) {
	// An empty path, as from an unset variable, must not quietly mean the default.
	for _, name := range []string{"cases", "tool"} {
		if flag := cmd.Flags().Lookup(name); flag.Changed && flag.Value.String() == "" {
			return false, fmt.Errorf("--%s is empty: give a path", name)
		}
	}
	if o.out == "" && cmd.Flags().Changed("out") {
		noticesOf(cmd)("-o is empty, so nothing is saved")
	}
	if err := o.parseAccept(); err != nil {
		return false, err
	}
	if _, err := result.ParsePatterns(o.suite.filters); err != nil {
		return false, fmt.Errorf("--filter: %w", err)
	}
	r, err := o.suite.newRunner(o.suiteCommand)
	if err != nil {
		return false, err
	}
	if _, given := r.Labels[result.CommitLabel]; given {
		return false, fmt.Errorf("--label: gate sets %q itself, to each revision", result.CommitLabel)
	}
	return r.Device.CPU, nil
}

// suiteFlags lists the flags of suite that the user set.
func (o *gateOptions) suiteFlags() (args []string) {
	o.suiteCommand.Flags().VisitAll(func(flag *pflag.Flag) {
		if !flag.Changed {
			return
		}
		values := []string{flag.Value.String()}
		if list, repeatable := flag.Value.(pflag.SliceValue); repeatable {
			values = list.GetSlice()
		}
		for _, value := range values {
			// The suite runs in another folder.
			if kind, _ := pflag.UnquoteUsage(flag); slices.Contains([]string{"file", "folder", "path"}, kind) && filepath.Base(value) != value {
				value, _ = filepath.Abs(value) // fails only with no current folder, which git reports
			}
			args = append(args, "--"+flag.Name+"="+value)
		}
	})
	return args
}
