package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/fp4bench/fp4bench/internal/fileio/atomicfile"
	"github.com/fp4bench/fp4bench/internal/report"
	"github.com/fp4bench/fp4bench/internal/result"
	"github.com/fp4bench/fp4bench/internal/result/compare"
	"github.com/fp4bench/fp4bench/internal/run/gate"
)

const maxRepeats = 1000

// notForGate are the flags of suite that gate does not hand on to it.
var notForGate = []string{"cases", "other-cases", "list", "profile", "explain", "format", "out"}

type gateOptions struct {
	compareOptions
	cases, build, out string
	repeats           int

	// suiteCommand never runs. It parses and checks the flags that are handed on.
	suite        suiteOptions
	suiteCommand *cobra.Command
}

func newGateCommand() *cobra.Command {
	o := &gateOptions{}
	o.suiteCommand = newSuiteCommand(&o.suite)
	cmd := &cobra.Command{
		Use:   "gate BASE NEW --cases FILE",
		Short: "Run a repository's cases at two git revisions, and compare them",
		Long: `Check out two revisions of the repository that you are in, run each one's cases
in turns on one device, and compare them. The working tree is left untouched.
It takes the flags of suite and compare, and exits as they do.`,
		Example: `  fp4bench gate main HEAD --cases ci/cases.txt
  fp4bench gate HEAD^ HEAD --cases ci/cases.txt --build make -o results
  fp4bench gate main HEAD --cases ci/cases.txt --shard 2/8 -o results`,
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
	c, err := o.compareRevisions(cmd, revisions)
	if err != nil && cmd.Context().Err() != nil {
		return stoppedGate{context.Cause(cmd.Context())}
	}
	if err != nil {
		return err
	}
	if o.OneShard {
		c.Notices = append(c.Notices, fmt.Sprintf("this is shard %s alone: the gate's verdict is `fp4bench compare` of all the shards", &o.suite.shard))
	}
	return o.conclude(cmd, c)
}

func (o *gateOptions) compareRevisions(cmd *cobra.Command, revisions []string) (*compare.Comparison, error) {
	cpu, err := o.check(cmd)
	if err != nil {
		return nil, err
	}
	suiteCommand, err := o.suiteCommandLine()
	if err != nil {
		return nil, err
	}
	g, err := gate.Open(cmd.Context(), gate.Options{
		Base: revisions[0], New: revisions[1], Cases: o.cases, Build: o.build, Repeats: o.repeats,
		Suite: suiteCommand, Log: cmd.ErrOrStderr(), Notice: noticesOf(cmd),
	})
	if err != nil {
		return nil, err
	}
	defer g.Close()
	if err := o.claimFolder(g); err != nil {
		return nil, err
	}
	c, err := o.measure(cmd.Context(), g, cpu)
	if o.out == "" || o.suite.shard.given() || cmd.Context().Err() != nil {
		return c, err
	}
	if err != nil {
		return nil, errors.Join(err, o.saveNoVerdict(err))
	}
	return c, o.saveVerdict(c)
}

// check refuses bad flags before anything is built.
func (o *gateOptions) check(cmd *cobra.Command) (cpu bool, err error) {
	switch {
	case o.cases == "":
		return false, errors.New("gate needs --cases FILE, whose lines are like `gemv --shape 4096x4096 --kernel mine.cu`")
	case o.repeats < 1 || o.repeats > maxRepeats:
		return false, fmt.Errorf("--repeats %d: give a count from 1 to %d", o.repeats, maxRepeats)
	case o.out == "" && cmd.Flags().Changed("out"):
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
	o.OneShard = o.suite.shard.Count > 1
	return r.Device.CPU, nil
}

// suiteCommandLine starts this program's suite with the flags that were given for it.
func (o *gateOptions) suiteCommandLine() ([]string, error) {
	self, err := os.Executable()
	command := []string{self, "suite"}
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
			command = append(command, "--"+flag.Name+"="+value)
		}
	})
	return command, err
}

func (o *gateOptions) claimFolder(g *gate.Gate) error {
	switch {
	case o.out == "":
		return nil
	case o.suite.shard.given():
		return g.ClaimShard(o.out, o.suite.shard.Shard)
	}
	return g.Claim(o.out)
}

func (o *gateOptions) measure(ctx context.Context, g *gate.Gate, cpu bool) (*compare.Comparison, error) {
	if err := g.Prepare(ctx); err != nil {
		return nil, err
	}
	if err := checkCases(g, cpu); err != nil {
		return nil, g.Reword(err)
	}
	runs, err := g.Measure(ctx)
	if err != nil {
		return nil, err
	}
	if o.out != "" {
		if err := g.Save(runs); err != nil {
			return nil, err
		}
	}
	return compare.Files(runs[0], runs[1], o.Options)
}

func (o *gateOptions) saveVerdict(c *compare.Comparison) error {
	save := func(name, format string) error {
		return atomicfile.Write(filepath.Join(o.out, name), func(w io.Writer) error { return report.FormatNamed(format).Comparison(w, c) })
	}
	return errors.Join(save("summary.md", "markdown"), save("comparison.html", "html"))
}

func (o *gateOptions) saveNoVerdict(cause error) error {
	messages := cause.Error()
	if step, ok := errors.AsType[*gate.StepError](cause); ok {
		messages = step.Output + messages
	}
	return atomicfile.Write(filepath.Join(o.out, "summary.md"), func(w io.Writer) error { return report.NoVerdict(w, messages) })
}
