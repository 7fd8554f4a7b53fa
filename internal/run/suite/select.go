package suite

import (
	"fmt"
	"slices"

	"github.com/fp4bench/fp4bench/internal/result"
	"github.com/fp4bench/fp4bench/internal/run/bench"
	"github.com/fp4bench/fp4bench/internal/workload"
)

// Selection is what one process runs.
type Selection struct {
	// Whole holds the requests of all shards.
	Whole []bench.Request
	// Required names the variants that must be able to run at least one of those.
	Required []string
	// Part is this process's shard, or nil if it runs the whole.
	Part *Part
}

// Requests lists those that this process runs.
func (s Selection) Requests() []bench.Request {
	if s.Part != nil {
		return s.Part.Requests
	}
	return s.Whole
}

// Options narrow a suite.
type Options struct {
	// Filters holds patterns of the rows to keep. None keeps all.
	Filters []string
	// Shard is the part to run. The zero value runs the whole suite.
	Shard result.Shard
	// OtherRevision holds the requests of the revision that a gate compares with. A filter may match only
	// those, and they are sharded along with the suite's own.
	OtherRevision []bench.Request
}

// Select expands the entries, with the defaults of the CPU or of a GPU, then filters and shards them.
func Select(entries []Entry, cpu bool, o Options) (Selection, error) {
	patterns, err := result.ParsePatterns(o.Filters)
	if err != nil {
		return Selection{}, fmt.Errorf("--filter: %w", err)
	}
	requests, err := Requests(entries, cpu)
	if err != nil {
		return Selection{}, err
	}
	if err := checkFilters(slices.Concat(requests, o.OtherRevision), patterns); err != nil {
		return Selection{}, err
	}
	s := Selection{Whole: filter(requests, patterns)}
	for _, entry := range entries {
		s.Required = append(s.Required, entry.named()...)
	}
	if o.Shard.Count == 0 {
		return s, nil
	}
	part, err := Split(s.Whole, filter(o.OtherRevision, patterns), o.Shard, timingCost)
	s.Part = &part
	return s, err
}

// checkFilters refuses a pattern that picks no row.
func checkFilters(requests []bench.Request, patterns []result.Pattern) error {
	names := RowNames(requests...)
	for _, pattern := range patterns {
		if !slices.ContainsFunc(names, pattern.Matches) {
			return fmt.Errorf("--filter %q matches no row: `fp4bench suite --list` names them\n%s", pattern, result.PatternRule)
		}
	}
	return nil
}

// filter keeps the rows that a pattern picks, or all for no patterns.
func filter(requests []bench.Request, patterns []result.Pattern) (kept []bench.Request) {
	if len(patterns) == 0 {
		return requests
	}
	for _, request := range requests {
		request.Variants = slices.DeleteFunc(slices.Clone(request.Variants), func(v workload.Variant) bool {
			return !result.AnyMatches(patterns, request.RowName(v))
		})
		if len(request.Variants) > 0 {
			kept = append(kept, request)
		}
	}
	return kept
}
