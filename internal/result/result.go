// Package result defines the result file.
// A field that a release has written keeps its name and meaning for good.
package result

import (
	"encoding/json"
	"io"
	"slices"
	"time"
)

// Schema is the format version that this build writes.
const Schema = 1

// File is one run of the tool.
type File struct {
	Schema     int               `json:"schema"`
	Complete   bool              `json:"complete"`
	Tool       Tool              `json:"tool"`
	Started    time.Time         `json:"started,omitzero"`
	Labels     map[string]string `json:"labels,omitempty"`
	Shard      *Shard            `json:"shard,omitempty"`
	Settings   Settings          `json:"settings"`
	Device     Device            `json:"device"`
	Conditions Conditions        `json:"conditions,omitzero"`
	Warnings   []string          `json:"warnings,omitempty"`
	Results    []Row             `json:"results"`
	Models     []Model           `json:"models,omitempty"`

	// Path is where the file was read from. It is empty for a run that has just ended.
	Path string `json:"-"`
	// Joined lists the shards that the run was joined from.
	Joined []*File `json:"-"`
}

// Tool is the build that made the file.
type Tool struct {
	Version string `json:"version"`
	Binding string `json:"binding,omitempty"`
}

// The values of Settings.
const (
	KernelTiming   = "kernel"
	EndToEndTiming = "end-to-end"
	ColdCache      = "cold"
	WarmCache      = "warm"
	Median         = "median"
	Mean           = "mean"
)

// Settings is how the times were taken. Warmup and Runs are nil where they were chosen adaptively.
type Settings struct {
	Timing    string `json:"timing"`
	Cache     string `json:"cache"`
	Statistic string `json:"statistic,omitempty"`
	Warmup    *int   `json:"warmup,omitempty"`
	Runs      *int   `json:"runs,omitempty"`
	Rounds    int    `json:"rounds,omitempty"`
	Seed      uint64 `json:"seed"`
	Profile   bool   `json:"profile,omitempty"`
	// LeastSpanNS is the approximate minimum duration of all a case's rounds. Runs overrides it.
	LeastSpanNS float64 `json:"least_span_ns,omitempty"`
}

// The kinds of Device.
const (
	CPU  = "cpu"
	CUDA = "cuda"
)

// Device is the hardware that ran the variants.
type Device struct {
	Kind        string `json:"kind"`
	Name        string `json:"name"`
	Index       int    `json:"index"`
	UUID        string `json:"uuid,omitempty"`
	Capability  string `json:"compute_capability,omitempty"`
	KernelArch  int    `json:"kernel_arch,omitempty"`
	Processors  int    `json:"processors,omitempty"`
	MemoryBytes int64  `json:"memory_bytes,omitempty"`
	CacheBytes  int64  `json:"cache_bytes,omitempty"`
	Driver      string `json:"driver,omitempty"`
	CUDAVersion string `json:"cuda_version,omitempty"`
}

// Conditions is the state of a GPU while it was timed.
type Conditions struct {
	LowestCoreMHz     int      `json:"lowest_core_mhz,omitempty"`
	HighestCoreMHz    int      `json:"highest_core_mhz,omitempty"`
	MemoryMHz         int      `json:"memory_mhz,omitempty"`
	Throttling        []string `json:"throttling,omitempty"`
	ThrottlingUnknown bool     `json:"throttling_unknown,omitempty"`
	OtherProcesses    int      `json:"other_processes,omitempty"`
}

// Merge widens the conditions to cover one more observation.
func (c *Conditions) Merge(seen Conditions) {
	if seen.LowestCoreMHz > 0 && (c.LowestCoreMHz == 0 || seen.LowestCoreMHz < c.LowestCoreMHz) {
		c.LowestCoreMHz = seen.LowestCoreMHz
	}
	c.HighestCoreMHz = max(c.HighestCoreMHz, seen.HighestCoreMHz)
	c.MemoryMHz = max(c.MemoryMHz, seen.MemoryMHz)
	c.OtherProcesses = max(c.OtherProcesses, seen.OtherProcesses)
	c.Throttling = slices.Compact(slices.Sorted(slices.Values(append(c.Throttling, seen.Throttling...))))
	c.ThrottlingUnknown = c.ThrottlingUnknown || seen.ThrottlingUnknown
}

// Write encodes the file.
func (f *File) Write(w io.Writer) error {
	encoder := json.NewEncoder(w)
	encoder.SetIndent("", "  ")
	return encoder.Encode(f)
}
