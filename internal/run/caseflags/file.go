package caseflags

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
	"github.com/fp4bench/fp4bench/internal/run/bench"
	"github.com/fp4bench/fp4bench/internal/run/suite"
	"github.com/fp4bench/fp4bench/internal/userkernel"
	"github.com/fp4bench/fp4bench/internal/userkernel/custom"
	"github.com/fp4bench/fp4bench/internal/variants/registry"
	"github.com/fp4bench/fp4bench/internal/workload"
	"github.com/fp4bench/fp4bench/internal/workload/sweep"
)

const maxCasesMiB = 4

// ReadFile reads a cases file, in which each line is a workload and its flags, quoted as in a shell. It copies
// definitions, as another revision's cases name other files by the same stems.
func ReadFile(path string, definitions custom.Reader, notice func(string)) (entries []suite.Entry, err error) {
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
		entry, err := parseCase(words, filepath.Dir(path), &definitions, func(text string) { notice(origin + ": " + text) })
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

func parseCase(words []string, folder string, definitions *custom.Reader, notice func(string)) (suite.Entry, error) {
	if words[0] == "fp4bench" && len(words) > 1 {
		words = words[1:] // pasted from a terminal
	}
	w, err := registry.Find(words[0])
	isCustom := words[0] == custom.Command
	if err != nil && !isCustom {
		return suite.Entry{}, fmt.Errorf("%w\neach line is a workload and its flags, like `cast --size 2^24`", err)
	}
	c, flags := Flags{Workload: w}, pflag.NewFlagSet(words[0], pflag.ContinueOnError)
	c.Register(flags)
	WatchRepeats(flags, notice)
	flags.SetOutput(io.Discard)
	err = flags.ParseAll(words[1:], func(flag *pflag.Flag, value string) error {
		if holdsPath(w, flag, value) && !filepath.IsAbs(value) {
			value = filepath.Join(folder, value)
		}
		return flags.Set(flag.Name, value)
	})
	definition, stray := "", flags.Args()
	if isCustom && len(stray) > 0 {
		definition, stray = stray[0], stray[1:]
	}
	if err == nil && len(stray) > 0 {
		return suite.Entry{}, fmt.Errorf("%q follows no flag: write a list without spaces, and quote a path that has them", stray[0])
	}
	if err != nil {
		var names []string
		flags.VisitAll(func(flag *pflag.Flag) { names = append(names, "--"+flag.Name) })
		return suite.Entry{}, errors.Join(err, fmt.Errorf("a line of %s takes %s; flags for the whole run go after `suite`", words[0], strings.Join(names, ", ")))
	}
	if isCustom {
		if definition != "" && !filepath.IsAbs(definition) {
			definition = filepath.Join(folder, definition)
		}
		if c.Workload, err = definitions.Read(definition); err != nil {
			return suite.Entry{}, err
		}
	}
	return c.Entry(flags, notice)
}

// holdsPath reports whether a value is a path: the flag's help calls it a file or a folder, or the flag takes
// either a choice or a file and the value is no choice.
func holdsPath(w *workload.Workload, flag *pflag.Flag, value string) bool {
	kind, _ := pflag.UnquoteUsage(flag)
	return (kind == "file" || kind == "folder") && value != "" ||
		w != nil && slices.ContainsFunc(w.Flags, func(own sweep.Flag) bool { return own.Name == flag.Name && own.NamesFile(value) })
}

// Inputs lists the files and include folders that the cases in a file read.
func Inputs(path string, definitions custom.Reader, cpu bool) (paths []string, _ error) {
	entries, err := ReadFile(path, definitions, func(string) {})
	if err != nil {
		return nil, err
	}
	requests, err := suite.Requests(entries, cpu)
	if err != nil {
		return nil, err
	}
	for _, request := range requests {
		paths = append(paths, request.Files()...)
	}
	for _, group := range bench.UserKernels(requests...) {
		for _, kernel := range group.(userkernel.Group) {
			for _, option := range kernel.Options {
				if folder, includes := strings.CutPrefix(option, "-I"); includes {
					paths = append(paths, folder)
				}
			}
		}
	}
	return slices.Compact(slices.Sorted(slices.Values(paths))), nil
}
