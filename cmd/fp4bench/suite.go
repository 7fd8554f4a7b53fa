package main

import (
	"errors"
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"github.com/fp4bench/fp4bench/internal/report"
	"github.com/fp4bench/fp4bench/internal/run/bench"
	"github.com/fp4bench/fp4bench/internal/run/caseflags"
	"github.com/fp4bench/fp4bench/internal/run/runner"
	"github.com/fp4bench/fp4bench/internal/run/suite"
	"github.com/fp4bench/fp4bench/internal/variants/registry"
)

type suiteOptions struct {
	runFlags
	cases   string
	filters []string
	shard   shardFlag
	list    bool
	// otherCases is the cases file of the revision that `gate` compares this one with.
	otherCases string
}

func newSuiteCommand(o *suiteOptions) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "suite",
		Short: "Run a set of cases from every workload, for CI",
		Long: `Run a set of cases from every workload, or your own set, into one result file.
It uses the CPU only with --device cpu, so a runner that lost its GPU fails.

Each line of a cases file is a workload and its flags. Paths are relative to it:
  cast --size 2^24,2^28 --variant direct,tuned  # a comment`,
		Example: `  fp4bench suite -o base.json
  fp4bench suite --filter cast/tuned --list
  fp4bench suite --cases ci/cases.txt -o new.json
  fp4bench suite --cases ci/cases.txt --shard 2/8 -o new/2.json`,
		Args:              cobra.NoArgs,
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE:              o.run,
	}
	flags := cmd.Flags()
	flags.SortFlags = false
	flags.StringVar(&o.cases, "cases", "", "run the cases in this `file` in place of the default ones")
	flags.StringArrayVar(&o.filters, "filter", nil, "run only rows that match this `pattern`, such as cast/tuned; repeatable")
	flags.Var(&o.shard, "shard", "run only part i of n, with i from 1")
	flags.BoolVar(&o.list, "list", false, "name the rows and run nothing")
	flags.StringVar(&o.otherCases, "other-cases", "", "split and filter the cases along with those in this `file`")
	flags.Lookup("other-cases").Hidden = true
	o.register(cmd)
	return cmd
}

func (o *suiteOptions) run(cmd *cobra.Command, _ []string) error {
	r, err := o.newRunner(cmd)
	if err != nil {
		return err
	}
	r.ForSuite()
	selection, err := o.selection(cmd, r.Device.CPU)
	if err != nil {
		return err
	}
	if len(selection.Requests()) == 0 && o.shard.given() {
		noticesOf(cmd)(fmt.Sprintf("shard %s has no case, as the suite has only %d", &o.shard, len(selection.Whole)))
	}
	if o.list {
		return listRows(cmd.OutOrStdout(), selection.Requests())
	}
	if runner.IsAmong(o.out, o.cases) || runner.Reads(selection.Whole, o.out) {
		return errors.New("-o would overwrite the cases file or one of its inputs: choose another path")
	}
	return r.Run(cmd.Context(), selection)
}

func (o *suiteOptions) selection(cmd *cobra.Command, cpu bool) (_ suite.Selection, err error) {
	entries := suite.Default(registry.Workloads, cpu)
	// An empty path, as from an unset variable, must not quietly mean the default suite.
	if cmd.Flags().Changed("cases") {
		entries, err = o.readCases(cmd, o.cases, noticesOf(cmd))
		if err != nil {
			return suite.Selection{}, err
		}
	}
	options := suite.Options{Filters: o.filters, Shard: o.shard.Shard}
	if o.otherCases != "" {
		other, err := o.readCases(cmd, o.otherCases, func(string) {})
		if err != nil {
			return suite.Selection{}, err
		}
		options.OtherRevision, err = suite.Requests(other, cpu)
		if err != nil {
			return suite.Selection{}, err
		}
	}
	return suite.Select(entries, cpu, options)
}

func (o *suiteOptions) readCases(cmd *cobra.Command, path string, notice func(string)) ([]suite.Entry, error) {
	entries, err := caseflags.ReadFile(path, o.worker.definitions(cmd), notice)
	for i, entry := range entries {
		entries[i].Workload = entry.Workload.AskingGPU(o.lacksFP4Cores)
	}
	return entries, err
}

func listRows(stdout io.Writer, requests []bench.Request) error {
	for _, name := range suite.RowNames(requests...) {
		if _, err := fmt.Fprintln(stdout, report.Plain(name)); err != nil {
			return err
		}
	}
	return nil
}
