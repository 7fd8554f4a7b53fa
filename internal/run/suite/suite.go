// Package suite turns sets of flag values from many workloads into one list of requests.
package suite

import (
	"cmp"
	"fmt"
	"reflect"
	"slices"

	"github.com/fp4bench/fp4bench/internal/gpu/device"
	"github.com/fp4bench/fp4bench/internal/result"
	"github.com/fp4bench/fp4bench/internal/run/bench"
	"github.com/fp4bench/fp4bench/internal/workload"
	"github.com/fp4bench/fp4bench/internal/workload/sweep"
)

// Entry is what one benchmark command would run.
type Entry struct {
	Workload *workload.Workload
	Flags    map[string]string
	Variants []string
	Baseline string
	// Origin says where the entry was written, for messages.
	Origin string
}

// Requests expands the entry, with the defaults of the CPU or of a GPU.
func (e Entry) Requests(cpu bool) ([]bench.Request, error) {
	return bench.Requests(e.Workload, e.Flags, e.Variants, e.Baseline, cpu)
}

// Select expands the entry with the defaults of a device.
func (e Entry) Select(dev device.Device) (Selection, error) {
	requests, err := e.Requests(dev.Info().Kind == result.CPU)
	return Selection{Whole: requests, Required: e.named()}, err
}

// named lists the variants that the entry asks for by name.
func (e Entry) named() []string { return append(slices.Clone(e.Variants), e.Baseline) }

// Default is each workload's own part of the suite, without the variants that run a library's kernels.
func Default(workloads []*workload.Workload, cpu bool) (entries []Entry) {
	for _, w := range workloads {
		sets := w.Suite
		if !cpu {
			sets = slices.Concat(sets, w.GPUSuite)
		}
		own := *w
		own.Variants = slices.DeleteFunc(slices.Clone(w.Variants), func(v workload.Variant) bool { return v.RunsCuBLASLt })
		for _, flags := range sets {
			entries = append(entries, Entry{Workload: &own, Flags: flags, Origin: "the default suite"})
		}
	}
	return entries
}

// Requests expands the entries. A case that several of them name runs once, with all their variants,
// because a result file cannot hold a row twice.
func Requests(entries []Entry, cpu bool) ([]bench.Request, error) {
	var all []bench.Request
	indexOf := map[string]int{}
	for _, entry := range entries {
		requests, err := entry.Requests(cpu)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", entry.Origin, err)
		}
		for _, request := range requests {
			name := caseName(request)
			if i, seen := indexOf[name]; !seen {
				indexOf[name], all = len(all), append(all, request)
			} else if err := merge(&all[i], request); err != nil {
				return nil, fmt.Errorf("%s: %s %w", entry.Origin, name, err)
			}
		}
		if len(all) > sweep.MaxCases {
			return nil, fmt.Errorf("%s: the suite passes the limit of %d cases: split it", entry.Origin, sweep.MaxCases)
		}
	}
	return all, nil
}

func caseName(request bench.Request) string {
	return request.Workload.Name + " " + request.Case.String()
}

func merge(into *bench.Request, again bench.Request) error {
	for _, p := range into.Case.Params {
		if other := again.Case.Path(p.Name); other != p.Path {
			return fmt.Errorf("would name the rows of both %s and %s: rename one file", p.Path, other)
		}
	}
	into.Baseline = cmp.Or(into.Baseline, again.Baseline)
	if again.Baseline != "" && again.Baseline != into.Baseline {
		return fmt.Errorf("already has the baseline %s: give a case only one", into.Baseline)
	}
	into.Case.Absorb(again.Case)
	for _, variant := range again.Variants {
		i := slices.IndexFunc(into.Variants, func(v workload.Variant) bool { return v.Name == variant.Name })
		if i < 0 {
			into.Variants = append(slices.Clip(into.Variants), variant) // the cases of a sweep share one slice
		} else if !reflect.DeepEqual(into.Variants[i].UserKernel, variant.UserKernel) {
			return fmt.Errorf("already has another kernel named %s: give each its own name", variant.Name)
		} else if into.Variants[i].Optional && !variant.Optional {
			into.Variants = slices.Clone(into.Variants)
			into.Variants[i] = variant
		}
	}
	return nil
}

// RowNames lists the rows that the requests make.
func RowNames(requests ...bench.Request) (names []string) {
	for _, request := range requests {
		for _, variant := range request.Variants {
			names = append(names, request.RowName(variant))
		}
	}
	return names
}
