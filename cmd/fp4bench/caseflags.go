package main

import (
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"slices"
	"strings"

	"github.com/google/shlex"
	"github.com/spf13/pflag"

	"github.com/fp4bench/fp4bench/internal/fileio/textfile"
	"github.com/fp4bench/fp4bench/internal/run/suite"
	"github.com/fp4bench/fp4bench/internal/userkernel"
	"github.com/fp4bench/fp4bench/internal/variants/registry"
	"github.com/fp4bench/fp4bench/internal/workload"
	"github.com/fp4bench/fp4bench/internal/workload/sweep"
)

const maxCasesMiB = 4

// caseFlags say what to run, as opposed to how to time it. A workload's command and a line of a
// cases file both take them.
type caseFlags struct {
	workload *workload.Workload
	variants []string
	baseline string
	kernels  kernelFlags
}

func (c *caseFlags) register(flags *pflag.FlagSet) {
	for _, flag := range c.workload.Flags {
		usage := flag.Help()
		if flag.CPUDefault != "" {
			usage += "; on the CPU " + flag.CPUDefault
		}
		flags.String(flag.Name, flag.DefaultOn(false), usage)
	}
	flags.StringSliceVar(&c.variants, "variant", nil, "run only the variants with these `names`")
	flags.StringVar(&c.baseline, "baseline", "", "the `variant` that speedups refer to (default: the first that runs)")
	c.kernels.register(flags)
}

func (c *caseFlags) entry(flags *pflag.FlagSet, notice func(string)) (suite.Entry, error) {
	kernels, err := c.kernels.read(notice)
	if err != nil {
		return suite.Entry{}, err
	}
	entry := suite.Entry{Flags: map[string]string{}, Baseline: c.baseline}
	for _, flag := range c.workload.Flags {
		if flags.Changed(flag.Name) {
			entry.Flags[flag.Name] = flags.Lookup(flag.Name).Value.String()
		}
	}
	for _, name := range c.variants {
		entry.Variants = append(entry.Variants, strings.TrimSpace(name))
	}
	entry.Variants = withKernels(entry.Variants, kernels)
	entry.Workload, err = userkernel.Join(c.workload, kernels)
	return entry, err
}

// readCases reads a file in which each line is a workload and its flags, quoted as in a shell.
func readCases(path string, notice func(string)) (entries []suite.Entry, err error) {
	lines, err := textfile.ReadLines(path, maxCasesMiB)
	if err != nil {
		return nil, err
	}
	for i, line := range lines {
		origin := fmt.Sprintf("%s:%d", path, i+1)
		words, err := shlex.Split(line)
		if err != nil {
			return nil, fmt.Errorf("%s: a quote is left open, or the line ends in a backslash: keep each command on one line", origin)
		}
		if len(words) == 0 {
			continue
		}
		entry, err := parseCase(words, filepath.Dir(path), func(text string) { notice(origin + ": " + text) })
		if err != nil {
			return nil, fmt.Errorf("%s: %w", origin, err)
		}
		entry.Origin = origin
		entries = append(entries, entry)
	}
	if len(entries) == 0 {
		return nil, fmt.Errorf("%s names no case: write a workload and its flags on each line, like `cast --size 2^24`", path)
	}
	return entries, nil
}

func parseCase(words []string, folder string, notice func(string)) (suite.Entry, error) {
	if words[0] == "fp4bench" && len(words) > 1 {
		words = words[1:] // pasted from a terminal
	}
	workload, err := registry.Find(words[0])
	if err != nil {
		return suite.Entry{}, fmt.Errorf("%w\neach line is a workload and its flags, like `cast --size 2^24`", err)
	}
	c, flags := caseFlags{workload: workload}, pflag.NewFlagSet(workload.Name, pflag.ContinueOnError)
	c.register(flags)
	watchRepeats(flags, notice)
	flags.SetOutput(io.Discard)
	err = flags.ParseAll(words[1:], func(flag *pflag.Flag, value string) error {
		if holdsPath(workload, flag, value) && !filepath.IsAbs(value) {
			value = filepath.Join(folder, value)
		}
		return flags.Set(flag.Name, value)
	})
	if err == nil && flags.NArg() > 0 {
		return suite.Entry{}, fmt.Errorf("%q follows no flag: write a list without spaces, and quote a path that has them", flags.Arg(0))
	}
	if err != nil {
		var names []string
		flags.VisitAll(func(flag *pflag.Flag) { names = append(names, "--"+flag.Name) })
		return suite.Entry{}, errors.Join(err, fmt.Errorf("a line of %s takes %s; flags for the whole run go after `suite`", workload.Name, strings.Join(names, ", ")))
	}
	return c.entry(flags, notice)
}

// holdsPath goes by whether a flag's help calls the value a file or a folder, unless the flag takes words too.
func holdsPath(workload *workload.Workload, flag *pflag.Flag, value string) bool {
	kind, _ := pflag.UnquoteUsage(flag)
	return (kind == "file" || kind == "folder") && value != "" ||
		slices.ContainsFunc(workload.Flags, func(own sweep.Flag) bool { return own.Name == flag.Name && own.NamesFile(value) })
}
