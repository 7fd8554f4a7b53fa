package main

import (
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/fp4bench/fp4bench/internal/report"
	"github.com/fp4bench/fp4bench/internal/result"
	"github.com/fp4bench/fp4bench/internal/result/compare"
	"github.com/fp4bench/fp4bench/internal/run/runner"
	"github.com/fp4bench/fp4bench/internal/run/suite"
	"github.com/fp4bench/fp4bench/internal/variants/registry"
)

type compareOptions struct {
	compare.Options
	accept []string
	strict bool
	format string
}

func newCompareCommand() *cobra.Command {
	o := &compareOptions{}
	cmd := &cobra.Command{
		Use:   "compare BASE NEW",
		Short: "Fail if NEW is slower, larger or less right than BASE",
		Long: `Judge each row of NEW against BASE. No GPU is needed.
Each is a result file, a folder of repeat runs, or a folder of shards.

Exit codes:
  0  nothing failed
  1  a row is slower, larger in memory, less accurate, imprecise, wrong, failed,
     missing or newly skipped, or its precision or tolerance was loosened
  2  the two cannot be compared
  4  with --strict: nothing failed, but a row is too noisy to tell`,
		Example: `  fp4bench compare base.json new.json
  fp4bench compare base/ new/ --threshold 2% --format markdown
  fp4bench compare base.json new.json --accept cast/dtype=f32/tuned`,
		Args: func(_ *cobra.Command, args []string) error {
			if len(args) != 2 {
				return fmt.Errorf("compare takes two paths, BASE and NEW, and got %d: for repeat runs, name their folder", len(args))
			}
			return nil
		},
		RunE: o.run,
	}
	cmd.Flags().SortFlags = false
	o.register(cmd)
	return cmd
}

func (o *compareOptions) register(cmd *cobra.Command) {
	o.Options = compare.Options{
		Threshold: compare.DefaultThreshold, MemoryThreshold: compare.DefaultMemoryThreshold, Implied: suite.Defaults(registry.Workloads),
	}
	flags := cmd.Flags()
	flags.Var((*percentage)(&o.Threshold), "threshold", "the change in time that counts")
	flags.Var((*percentage)(&o.MemoryThreshold), "memory-threshold", "the rise in peak memory that counts")
	flags.StringArrayVar(&o.accept, "accept", nil, "waive rows that match this `pattern`, such as cast/tuned; repeatable")
	flags.BoolVar(&o.AllowMissing, "allow-missing", false, "pass rows that are missing or newly skipped")
	flags.BoolVar(&o.AllowMismatch, "allow-mismatch", false, "compare across devices, timing modes or cache modes")
	flags.BoolVar(&o.strict, "strict", false, "exit 4 if a row is too noisy to tell")
	addFormatFlag(cmd, &o.format, report.FormatNames(true))
}

func (o *compareOptions) parseAccept() (err error) {
	o.Accept, err = result.ParsePatterns(o.accept)
	if err != nil {
		return fmt.Errorf("--accept: %w", err)
	}
	return nil
}

func (o *compareOptions) run(cmd *cobra.Command, paths []string) (err error) {
	if err := o.parseAccept(); err != nil {
		return err
	}
	var sides [2][]*result.File
	for i, path := range paths {
		sides[i], err = result.Load(path)
		if err != nil {
			return err
		}
	}
	c, err := compare.Files(sides[0], sides[1], o.Options)
	if err != nil {
		return err
	}
	return o.conclude(cmd, c)
}

// conclude prints the comparison, and gives the error that its outcome calls for.
func (o *compareOptions) conclude(cmd *cobra.Command, c *compare.Comparison) error {
	for _, notice := range c.Notices {
		noticesOf(cmd)(notice)
	}
	if err := report.FormatNamed(o.format).Comparison(cmd.OutOrStdout(), c); err != nil {
		return err
	}
	switch {
	case c.Outcome == compare.Fail:
		return runner.CheckFailure(report.Culprits(c))
	case c.Outcome == compare.Unsure && o.strict:
		return tooNoisy{errors.New(report.Culprits(c))}
	case c.Outcome == compare.Unsure:
		notify(cmd.ErrOrStderr(), "warning: "+report.Culprits(c))
	}
	return nil
}

// percentage is a flag for a fraction. It demands the % sign, because a bare 0.05 could mean 5% or 0.05%.
type percentage float64

const maxPercentage = 1e6

func (*percentage) Type() string     { return "percent" }
func (p *percentage) String() string { return report.Percent(float64(*p)) }

func (p *percentage) Set(text string) error {
	digits, marked := strings.CutSuffix(strings.TrimSpace(text), "%")
	value, err := strconv.ParseFloat(strings.TrimSpace(digits), 64)
	if inRange := value >= 0 && value <= maxPercentage; !marked || err != nil || !inRange {
		return errors.New("write a percentage of 0 or more with its % sign, like 3% or 0.5%")
	}
	*p = percentage(value / 100)
	return nil
}
