package main

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/fp4bench/fp4bench/internal/gpu/device"
	"github.com/fp4bench/fp4bench/internal/report"
	"github.com/fp4bench/fp4bench/internal/result"
	"github.com/fp4bench/fp4bench/internal/run/bench"
	"github.com/fp4bench/fp4bench/internal/run/suite"
	"github.com/fp4bench/fp4bench/internal/variants/registry"
)

// gateSpan outlasts the steps of about 1% in which a GPU's speed settles under a new load.
const gateSpan = time.Second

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
	r.device.Fallback = false
	if !r.device.CPU && r.options.Runs == nil {
		r.options.LeastSpanNS = float64(gateSpan)
	}
	entries := suite.Default(registry.Workloads, r.device.CPU)
	// An empty path, as from an unset variable, must not quietly mean the default suite.
	if cmd.Flags().Changed("cases") {
		entries, err = readCases(o.cases, noticesOf(cmd))
		if err != nil {
			return err
		}
	}
	requests, otherRevision, err := o.requests(entries, r.device.CPU)
	if err != nil {
		return err
	}
	part := suite.Part{Requests: requests}
	if o.shard.given() {
		part, err = suite.Split(requests, otherRevision, o.shard.Index, o.shard.Count)
		if err != nil {
			return err
		}
		if len(part.Requests) == 0 {
			noticesOf(cmd)(fmt.Sprintf("shard %s has no case, as the suite has only %d", &o.shard, len(requests)))
		}
	}
	if o.list {
		return listRows(cmd.OutOrStdout(), part.Requests)
	}
	if sameFile(o.out, o.cases) || slices.ContainsFunc(requests, func(r bench.Request) bool { return readsFile(r, o.out) }) {
		return errors.New("-o would overwrite the cases file or one of its inputs: choose another path")
	}
	for _, entry := range entries {
		r.options.Required = append(r.options.Required, entry.Named()...)
	}
	if o.shard.given() {
		return runPart(cmd, r, requests, part)
	}
	return r.run(cmd, func(device.Device) ([]bench.Request, error) { return requests, nil })
}

// requests gives the rows that --filter keeps, of the entries and of --other-cases.
func (o *suiteOptions) requests(entries []suite.Entry, cpu bool) (own, other []bench.Request, err error) {
	patterns, err := result.ParsePatterns(o.filters)
	if err != nil {
		return nil, nil, fmt.Errorf("--filter: %w", err)
	}
	own, err = suite.Requests(entries, cpu)
	if err != nil {
		return nil, nil, err
	}
	if o.otherCases != "" {
		other, err = readRequests(o.otherCases, cpu)
		if err != nil {
			return nil, nil, err
		}
	}
	if err := suite.CheckFilters(slices.Concat(own, other), patterns); err != nil {
		return nil, nil, err
	}
	return suite.Filter(own, patterns), suite.Filter(other, patterns), nil
}

// readRequests gives no notices: those come from the suite that runs the file.
func readRequests(path string, cpu bool) ([]bench.Request, error) {
	entries, err := readCases(path, func(string) {})
	if err != nil {
		return nil, err
	}
	return suite.Requests(entries, cpu)
}

func listRows(stdout io.Writer, requests []bench.Request) error {
	for _, name := range suite.RowNames(requests...) {
		if _, err := fmt.Fprintln(stdout, report.Plain(name)); err != nil {
			return err
		}
	}
	return nil
}

// runPart refuses what a run of the whole suite would refuse, and nothing else.
func runPart(cmd *cobra.Command, r *runner, whole []bench.Request, part suite.Part) error {
	wholeOptions := r.options
	r.options.Required = nil
	return r.run(cmd, func(dev device.Device) ([]bench.Request, error) {
		previews, err := bench.Preview(dev, whole, wholeOptions)
		if err != nil {
			return nil, err
		}
		requests, skipped := part.WithoutIdleKernels(slices.Concat(previews...))
		r.annotate = func(file *result.File) { part.Finish(file, skipped) }
		return requests, nil
	})
}

// shardFlag is a flag for i/n.
type shardFlag struct{ result.Shard }

func (s *shardFlag) given() bool { return s.Count > 0 }
func (*shardFlag) Type() string  { return "i/n" }

func (s *shardFlag) String() string {
	if !s.given() {
		return ""
	}
	return s.Shard.String()
}

func (s *shardFlag) Set(text string) error {
	indexText, countText, _ := strings.Cut(text, "/")
	index, indexErr := strconv.Atoi(indexText)
	count, countErr := strconv.Atoi(countText)
	if indexErr != nil || countErr != nil {
		return errors.New("write the part and the number of parts, like 2/8")
	}
	s.Shard = result.Shard{Index: index, Count: count}
	return s.Check()
}
