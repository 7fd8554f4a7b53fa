package main

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/fp4bench/fp4bench/internal/report"
	"github.com/fp4bench/fp4bench/internal/result"
	"github.com/fp4bench/fp4bench/internal/workload/count"
)

const maxRuns = 1_000_000

// runFlags are the flags of every command that times cases.
type runFlags struct {
	device, format, out  string
	warmup, runs, rounds runCount
	labels               []string
	worker               workerFlags
	explain              bool
	settings             result.Settings
}

func (f *runFlags) register(cmd *cobra.Command) {
	flags := cmd.Flags()
	addDeviceFlag(cmd, &f.device)
	addChoiceFlag(cmd, &f.settings.Timing, "timing", "what a time covers", result.KernelTiming, result.EndToEndTiming)
	addChoiceFlag(cmd, &f.settings.Cache, "cache", "the cache's state before a pass", result.ColdCache, result.WarmCache)
	addChoiceFlag(cmd, &f.settings.Statistic, "statistic", "the time that tables and speedups use", result.Median, result.Mean)
	f.warmup.zeroAllowed = true
	flags.Var(&f.warmup, "warmup", "warm-up passes (default: until the time is steady)")
	flags.Var(&f.runs, "runs", "timed samples in all (default: until the time is steady)")
	flags.Var(&f.rounds, "rounds", "rounds that the samples are split among (default 10, or --runs if fewer)")
	flags.BoolVar(&f.settings.Profile, "profile", false, "one plain pass of each variant and no timing, for use under ncu")
	addExplainFlag(cmd, &f.explain)
	f.worker.register(cmd)
	addSeedFlag(cmd, &f.settings.Seed)
	addFormatFlag(cmd, &f.format, report.FormatNames(false))
	flags.StringVarP(&f.out, "out", "o", "", "also save the result `file`")
	flags.StringArrayVar(&f.labels, "label", nil, "save `KEY=VALUE` in the result file; repeatable")
}

func addDeviceFlag(cmd *cobra.Command, value *string) {
	cmd.Flags().StringVar(value, "device", "auto", "`where` to run: auto, cpu, cuda or cuda:N")
	complete(cmd, "device", "auto", "cpu", "cuda")
}

func addFormatFlag(cmd *cobra.Command, value *string, names []string) {
	addChoiceFlag(cmd, value, "format", "what goes to stdout", names...)
}

func addSeedFlag(cmd *cobra.Command, value *uint64) {
	cmd.Flags().Uint64Var(value, "seed", 0, "a `number`; the same seed gives the same inputs on every device")
}

func (f *runFlags) parsedLabels() (map[string]string, error) {
	labels := map[string]string{}
	for _, label := range f.labels {
		key, value, paired := strings.Cut(label, "=")
		if !paired || key == "" {
			return nil, fmt.Errorf("--label: %q is not KEY=VALUE", label)
		}
		if _, repeated := labels[key]; repeated {
			return nil, fmt.Errorf("--label: %q is given twice", key)
		}
		labels[key] = value
	}
	return labels, nil
}

// runCount is a flag for a number of passes, samples or rounds. Its value is nil until it is set.
type runCount struct {
	value       *int
	zeroAllowed bool
}

func (*runCount) Type() string { return "count" }

func (c *runCount) String() string {
	if c.value == nil {
		return ""
	}
	return strconv.Itoa(*c.value)
}

func (c *runCount) Set(text string) error {
	if c.zeroAllowed && text == "0" {
		c.value = new(0)
		return nil
	}
	n, err := count.Parse(text)
	if n > maxRuns {
		return fmt.Errorf("the limit is %d", maxRuns)
	}
	c.value = new(int(n))
	return err
}

// choice is a flag that takes one of a few words.
type choice struct {
	value   *string
	allowed []string
}

func (choice) Type() string     { return "word" }
func (c choice) String() string { return *c.value }

func (c choice) Set(text string) error {
	*c.value = strings.ToLower(text)
	if !slices.Contains(c.allowed, *c.value) {
		return fmt.Errorf("choose one of %s", strings.Join(c.allowed, ", "))
	}
	return nil
}

// addChoiceFlag takes the first allowed word as the default.
func addChoiceFlag(cmd *cobra.Command, value *string, name, usage string, allowed ...string) {
	*value = allowed[0]
	cmd.Flags().Var(choice{value, allowed}, name, usage+": "+strings.Join(allowed, ", "))
	complete(cmd, name, allowed...)
}

func complete(cmd *cobra.Command, flag string, words ...string) {
	cobra.CheckErr(cmd.RegisterFlagCompletionFunc(flag, cobra.FixedCompletions(words, cobra.ShellCompDirectiveNoFileComp)))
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
