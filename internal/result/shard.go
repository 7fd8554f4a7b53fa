package result

import (
	"cmp"
	"fmt"
	"maps"
	"path/filepath"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"github.com/maruel/natural"
)

// MaxShards allows one shard for each case of the largest suite.
const MaxShards = 4096

// CommitLabel is the label that holds a run's git commit.
const CommitLabel = "commit"

// Shard says which part of a suite a file holds. Index counts from 1.
type Shard struct {
	Index int `json:"index"`
	Count int `json:"count"`
	// Both hashes cover the whole suite, so all its shards agree on them. RowsSHA256 covers each row's name and
	// shard, and KernelsSHA256 the user's kernel files.
	RowsSHA256    string `json:"rows_sha256"`
	KernelsSHA256 string `json:"kernels_sha256,omitempty"`
}

func (s Shard) String() string { return fmt.Sprintf("%d/%d", s.Index, s.Count) }

// Check refuses numbers that name no shard.
func (s Shard) Check() error {
	if s.Index < 1 || s.Index > s.Count || s.Count > MaxShards {
		return fmt.Errorf("there is no shard %s: in i/n, i runs from 1 to n, and n is at most %d", s, MaxShards)
	}
	return nil
}

// Parts lists the files that a run was read from: its shards, or else itself.
func (f *File) Parts() []*File {
	if f.Joined == nil {
		return []*File{f}
	}
	return f.Joined
}

// CheckWhole refuses one shard of several.
func (f *File) CheckWhole() error {
	if f.Shard == nil || f.Shard.Count == 1 {
		return nil
	}
	return fmt.Errorf("%s is only shard %s, so %s: name a folder that holds them all", f.Path, f.Shard, missingShards([]*File{f}))
}

func isShard(f *File) bool { return f.Shard != nil }

// sharedTraits must be equal in all the shards of one run. Each entry completes "it has ...".
var sharedTraits = []func(*File) string{
	func(f *File) string { return fmt.Sprintf("a split into %d", f.Shard.Count) },
	func(f *File) string { return "the commit label " + strconv.Quote(f.Labels[CommitLabel]) },
	func(f *File) string { return "fp4bench " + f.Tool.Version },
	func(f *File) string { return "the device " + f.Device.Name + " (" + f.Device.Kind + ")" },
	func(f *File) string { return f.Settings.Timing + " timing" },
	func(f *File) string { return "a " + f.Settings.Cache + " cache" },
	func(f *File) string { return "the statistic " + f.Settings.Statistic },
	func(f *File) string { return fmt.Sprint("the seed ", f.Settings.Seed) },
	func(f *File) string { return fmt.Sprint("--profile=", f.Settings.Profile) },
	func(f *File) string { return fmt.Sprintf("the cases %.12s", f.Shard.RowsSHA256) },
	func(f *File) string {
		// One commit built on two nodes can give two binaries.
		if f.Labels[CommitLabel] != "" {
			return ""
		}
		return fmt.Sprintf("the kernel files %.12s", f.Shard.KernelsSHA256)
	},
}

// JoinIfWhole joins the files if they are exactly the shards of one run, as from a shell glob, and else returns them as they are.
func JoinIfWhole(files []*File) []*File {
	run, err := joinShards(filepath.Dir(files[0].Path), slices.Clone(files))
	if err != nil || len(files) == 1 {
		return files
	}
	return []*File{run}
}

// joinShards joins a folder's files, which must be exactly the shards of one run.
func joinShards(folder string, files []*File) (*File, error) {
	if err := checkSameRun(files); err != nil {
		return nil, err
	}
	slices.SortStableFunc(files, func(a, b *File) int { return cmp.Compare(a.Shard.Index, b.Shard.Index) })
	for i, f := range files[1:] {
		if earlier := files[i]; earlier.Shard.Index == f.Shard.Index {
			return nil, fmt.Errorf("shard %s is doubled, in %s and %s: remove one, or give each repeat run a folder of its own", f.Shard, earlier.Path, f.Path)
		}
	}
	if len(files) < files[0].Shard.Count {
		return nil, fmt.Errorf("%s: %s: run what is missing into that folder", folder, missingShards(files))
	}
	if err := checkDisjoint(files); err != nil {
		return nil, err
	}
	return merged(folder, files), nil
}

// checkSameRun names a file that differs from the majority in one of sharedTraits.
func checkSameRun(files []*File) error {
	if i := slices.IndexFunc(files, func(f *File) bool { return !isShard(f) }); i >= 0 {
		return fmt.Errorf("%s is foreign among shards, as it is a whole run: move it out of their folder", files[i].Path)
	}
	for _, trait := range sharedTraits {
		holders := map[string]int{}
		for _, f := range files {
			holders[trait(f)]++
		}
		usual := slices.MaxFunc(files, func(a, b *File) int { return cmp.Compare(holders[trait(a)], holders[trait(b)]) })
		for _, f := range files {
			if trait(f) != trait(usual) {
				return fmt.Errorf("%s (shard %s) is foreign: it has %s, and %s has %s\nremove it, or run it again as the others were run",
					f.Path, f.Shard, trait(f), usual.Path, trait(usual))
			}
		}
	}
	return nil
}

// missingShards names the first few shards that the files lack.
func missingShards(files []*File) string {
	const mostNamed = 16
	count := files[0].Shard.Count
	var missing []string
	for index := 1; index <= count; index++ {
		if !slices.ContainsFunc(files, func(f *File) bool { return f.Shard.Index == index }) {
			missing = append(missing, Shard{Index: index, Count: count}.String())
		}
	}
	switch {
	case len(missing) == 1:
		return "shard " + missing[0] + " is missing"
	case len(missing) > mostNamed:
		return fmt.Sprintf("shards %s and %d more are missing", strings.Join(missing[:mostNamed], ", "), len(missing)-mostNamed)
	}
	return "shards " + strings.Join(missing, ", ") + " are missing"
}

func checkDisjoint(files []*File) error {
	holder := map[string]*File{}
	for _, f := range files {
		for _, row := range f.Results {
			if earlier := holder[row.identity(nil)]; earlier != nil {
				return fmt.Errorf("%s is doubled, in %s and %s: run those shards again", row.Name(), earlier.Path, f.Path)
			}
			holder[row.identity(nil)] = f
		}
	}
	return nil
}

// merged keeps only the labels, and the card's identity, that all the shards share.
func merged(folder string, shards []*File) *File {
	first := shards[0]
	run := &File{
		Schema: Schema, Complete: true, Tool: first.Tool, Started: first.Started, Labels: maps.Clone(first.Labels),
		Settings: first.Settings, Device: first.Device, Results: []Row{}, Path: folder, Joined: shards,
	}
	var models []Model
	for _, f := range shards {
		run.Complete = run.Complete && f.Complete
		if f.Started.Before(run.Started) {
			run.Started = f.Started
		}
		maps.DeleteFunc(run.Labels, func(key, value string) bool { return f.Labels[key] != value })
		if f.Device.UUID != first.Device.UUID {
			run.Device.UUID, run.Device.Index = "", 0
		}
		run.Conditions.Merge(f.Conditions)
		for _, warning := range f.Warnings {
			run.Warnings = append(run.Warnings, fmt.Sprintf("%s (shard %s)", warning, f.Shard))
		}
		run.Results = append(run.Results, f.Results...)
		for _, m := range f.Models {
			m.PerTokenNS, m.FloorPerTokenNS = nil, 0
			if !slices.ContainsFunc(models, func(seen Model) bool { return reflect.DeepEqual(seen, m) }) {
				models = append(models, m)
			}
		}
	}
	slices.SortStableFunc(run.Results, func(a, b Row) int {
		return cmp.Or(cmp.Compare(a.Workload, b.Workload), natural.Compare(a.Case, b.Case))
	})
	slices.SortStableFunc(models, func(a, b Model) int {
		return cmp.Or(cmp.Compare(a.Workload, b.Workload), cmp.Compare(a.Name, b.Name), cmp.Compare(a.TP, b.TP),
			natural.Compare(joinParams(a.Params), joinParams(b.Params)))
	})
	run.SetModels(models)
	return run
}
