// Package variants says what a workload and a variant are. Each workload is a folder beside this file,
// and the registry folder lists them.
package variants

import (
	"fmt"
	"slices"
	"strings"

	"github.com/fp4bench/fp4bench/internal/device"
	"github.com/fp4bench/fp4bench/internal/result"
	"github.com/fp4bench/fp4bench/internal/tensor"
)

// Workload is a computation and the variants that race at it.
type Workload struct {
	Name, Summary, Example string
	Flags                  []Flag
	// Presets are named sets of flag values, which the user's own flags override.
	Presets map[string]map[string]string
	// Suite is this workload's part of the default suite, as sets of flag values. Only those in
	// GPUSuite may name a shape too large for two CPU cores; they are left out on the CPU.
	Suite, GPUSuite []map[string]string
	// Exact says that outputs must match bit for bit, so that no kernel may ask for a tolerance.
	Exact bool
	// Variants begins with the baseline.
	Variants []Variant

	// Cases validates flag values and expands their sweeps.
	Cases func(Values) ([]Case, error)
	// EdgeCases lists what `verify` runs: the inputs that break such kernels.
	EdgeCases func(large bool) []Case
	// Open describes a case on a device. It must be quick and allocate nothing there.
	Open func(c Case, dev device.Device, seed uint64) (Problem, error)
}

// Problem is one case on one device.
type Problem interface {
	Inputs() []tensor.Spec
	Outputs() []tensor.Spec
	// BytesMoved is the least traffic that solves the problem: each input read and each output written once.
	BytesMoved() int64
	// HostBytes is the host memory that Fill and the checks need.
	HostBytes() int64
	// Fill writes the inputs.
	Fill(inputs Buffers) error
	// Floor lists kernels that only move BytesMoved. The fastest is the floor.
	Floor() []Plan
	// Checker judges outputs as it does tuned's. Unless the workload is exact, each sum may also be off
	// by that share of the norm of its terms.
	Checker(tolerance float64) Check
}

// Expecter is a Problem whose reference outputs are too large for the host, and stay on the device.
// Fill writes them, and Fill and the checks find them among the inputs. They are never dumped.
type Expecter interface {
	Expected() []tensor.Spec
}

// Deriver is a Problem with numbers that follow from its parameters, and that users' kernels need too.
type Deriver interface {
	Derived() map[string]int64
}

// Variant is one method of solving a workload's problems.
type Variant struct {
	Name, Summary string
	// OnlyWhenNamed keeps a variant that is known to be wrong out of default runs.
	OnlyWhenNamed bool
	// Library keeps a variant that runs NVIDIA's kernels out of the default suite. Their time can differ
	// by 7% between two processes, and no change to this code mends that.
	Library bool
	// UserKernel describes a kernel of the user's, so that another process can run it. It is nil for ours.
	UserKernel any
	// Plans lists configurations, the likeliest first. A short trial picks the fastest.
	// It returns Unsupported for a problem or a device that the variant cannot take.
	Plans func(Posed) ([]Plan, error)
}

// Posed is a problem with what it was opened from.
type Posed struct {
	Problem
	Case   Case
	Device result.Device
}

// Define makes a variant of a workload whose Open returns a P.
func Define[P Problem](name, summary string, plans func(P) ([]Plan, error)) Variant {
	return Variant{Name: name, Summary: summary, Plans: func(p Posed) ([]Plan, error) { return plans(p.Problem.(P)) }}
}

// OnLibrary is the variant with Library set.
func (v Variant) OnLibrary() Variant {
	v.Library = true
	return v
}

// Unsupported is the reason that a variant is skipped.
type Unsupported string

func (u Unsupported) Error() string { return string(u) }

// VariantNames lists all the variants.
func (w *Workload) VariantNames() []string {
	names := make([]string, len(w.Variants))
	for i, v := range w.Variants {
		names[i] = v.Name
	}
	return names
}

// With is the workload with more variants.
func (w Workload) With(more ...Variant) *Workload {
	w.Variants = slices.Concat(w.Variants, more)
	return &w
}

// Select returns the named variants in the workload's order, or the default ones for no names.
func (w *Workload) Select(names []string) ([]Variant, error) {
	known := w.VariantNames()
	var selected []Variant
	for _, v := range w.Variants {
		if slices.Contains(names, v.Name) || len(names) == 0 && !v.OnlyWhenNamed {
			selected = append(selected, v)
		}
	}
	for _, name := range names {
		if !slices.Contains(known, name) {
			return nil, fmt.Errorf("%s has no variant %q: choose from %s", w.Name, name, strings.Join(known, ", "))
		}
	}
	return selected, nil
}
