// Package workload says what a workload and a variant are. The workloads are in internal/variants.
package workload

import (
	"fmt"
	"slices"
	"strings"

	"github.com/fp4bench/fp4bench/internal/gpu/device"
	"github.com/fp4bench/fp4bench/internal/result"
	"github.com/fp4bench/fp4bench/internal/tensor"
	"github.com/fp4bench/fp4bench/internal/workload/sweep"
	"github.com/fp4bench/fp4bench/internal/workload/synth"
)

// Workload is a computation and the variants that race at it.
type Workload struct {
	Name, Summary, Example string
	Flags                  []sweep.Flag
	// Presets are named sets of flag values, which the user's own flags override.
	Presets map[string]map[string]string
	// Suite is this workload's part of the default suite, as sets of flag values. Only those in
	// GPUSuite may name a shape too large for two CPU cores; they are left out on the CPU.
	Suite, GPUSuite []map[string]string
	// Exact says that outputs must match bit for bit, so that no kernel may ask for a tolerance.
	Exact bool
	// BatchFlag names the flag that counts the output's rows, if the workload has one.
	BatchFlag string
	// Recipes lists the quantisation recipes that a kernel's directive may name.
	Recipes []string
	// ScaleLayouts lists the layouts in which a kernel's directive may ask for its scales.
	ScaleLayouts []string
	// Variants begins with the baseline.
	Variants []Variant
	// Precision is what Allowing was given.
	Precision []string
	// Definition is nil for a built-in workload.
	Definition *Definition

	// Cases validates flag values and expands their sweeps.
	Cases func(sweep.Values) ([]sweep.Case, error)
	// EdgeCases lists what `verify` runs: the inputs that break such kernels.
	EdgeCases func(large bool) []sweep.Case
	// Search is how `verify` finds more cases for a user's kernel, within what it requires.
	Search sweep.Search
	// Open describes a case on a device. It must be quick and allocate nothing there.
	Open func(c sweep.Case, dev device.Device, seed uint64) (Problem, error)
}

// Definition is the Python file of a custom workload. It is plain data, from which a worker makes the workload again.
type Definition struct {
	Name, Path, Text string
	// SHA256 covers the file, and the modules that it imports from its folder.
	SHA256 string
}

// BadDefinition refuses a run, for a fault in a custom workload's file.
type BadDefinition string

func (b BadDefinition) Error() string { return string(b) }

// EveryTiling marks an edge case in which a tuned variant has a plan for every tiling. The cost model chooses most
// tilings only for cases too large to verify.
var EveryTiling = sweep.P("tilings", "every")

// Problem is one case on one device. Its inputs are of two kinds: weights, which are fixed and may be prepared,
// and activations, which no two passes share.
//
// Its methods look up device buffers by name in sources: the weights, the Kept tensors, and each activation
// tensor, with the values of consecutive passes back to back.
type Problem interface {
	Inputs() []tensor.Spec
	// Activations lists the inputs that change with each pass.
	Activations() []tensor.Spec
	Outputs() []tensor.Spec
	// Kept is the other device memory that it needs, to generate and check that many passes at a time.
	Kept(passes int64) []tensor.Spec
	// BytesMoved is the least traffic that solves the problem: each input read and each output written once.
	BytesMoved() int64
	// HostBytes is the host memory that Fill and the checks need.
	HostBytes() int64

	// Fill writes the weights, and whatever of Kept stays the same.
	Fill(sources device.Buffers) error
	// Draw writes the activations of some passes.
	Draw(sources device.Buffers, passes synth.Passes) error
	// Floor lists kernels that only move BytesMoved. The fastest is the floor.
	Floor() []Plan
	// UserCheck checks a user kernel, whose rounding is known only from its claims.
	UserCheck(Claims) Check
}

// Claims is what a user kernel's directives say about its numerics and its layouts.
type Claims struct {
	// Tolerance is extra error allowed in each dot product, relative to the norm of its terms.
	Tolerance float64
	// Precision has the words of package result.
	Precision []string
	// verify fails a kernel that claims one of these two and lacks it.
	Deterministic, BatchInvariant bool
	// Recipe overrides the case's quantisation recipe.
	Recipe string
	// ScaleLayout is how it takes block scales, or empty for row-major.
	ScaleLayout string
}

// Allows reports whether the precision has that word.
func (c Claims) Allows(word string) bool { return slices.Contains(c.Precision, word) }

// WithHardData is a Problem that can draw the values that any real model has. A user's kernel gets them before it is timed.
type WithHardData interface {
	// HardData lists values for synth.Passes.Data, one for each call.
	HardData() []string
}

// WithRereading is a Problem whose BytesMoved has reads that a kernel may not need, such as a second one of
// an input that fits on the chip.
type WithRereading interface {
	RereadBytes() int64
}

// WithComputeBound is a Problem that can be compute bound.
type WithComputeBound interface {
	ComputeBound() ComputeBound
}

// ComputeBound is a problem's FLOP count, and a plan that measures the tensor cores' rate for its type.
type ComputeBound struct {
	// Operations counts two for each multiply-add.
	Operations float64
	// Plan only issues MMAs, and does PlanOperations. It is nil if the case is memory bound on any GPU, or the
	// device's rate cannot be measured.
	Plan           *Plan
	PlanOperations float64
}

// WithDerivedNames is a Problem that offers user kernels more named values, derived from its parameters.
type WithDerivedNames interface {
	Derived() map[string]any
}

// WithUserPlans is a Problem that adds work of its own to a user's kernel.
type WithUserPlans interface {
	// ForUserKernel returns Unsupported for a kernel that cannot take the case.
	ForUserKernel(UserNeeds) (UserProblem, error)
}

// UserNeeds is what a user's kernel says of itself.
type UserNeeds struct {
	Claims
	// Names reports whether the kernel asks for a tensor by name.
	Names func(name string) bool
	// NamesAny holds for a Python file that is not yet imported. Names is then always true.
	NamesAny bool
}

// UserProblem is a problem as one kernel sees it. Its Inputs include those that Adapt derives.
type UserProblem interface {
	Problem
	// Adapt adds the problem's own work to the kernel's plan.
	Adapt(Plan) Plan
}

// WithPrecision is a Problem whose built-in variants can use a looser precision than their own.
type WithPrecision interface {
	// Allow is called before they are planned.
	Allow(Claims)
}

// Variant is one method of solving a workload's problems.
type Variant struct {
	Name, Summary string
	// OnlyWhenNamed keeps a variant that is known to be wrong out of default runs.
	OnlyWhenNamed bool
	// Concerns, if set, picks the cases in which the variant has a row without being named.
	Concerns func(sweep.Case) bool
	// RunsCuBLASLt keeps a variant out of the default suite. That library's time can differ
	// by 7% between two processes, which would trip a regression gate.
	RunsCuBLASLt bool
	// UserKernel is nil for a built-in variant.
	UserKernel UserKernel
	// Optional lets a user kernel skip every case of a run, unless it is the baseline.
	Optional bool
	// Source has a built-in variant's precision, and identifies a user kernel in rows that have no plan, such as skipped ones.
	Source result.Source
	// Plans lists configurations, the likeliest first. Autotuning picks the fastest.
	// It returns Unsupported for a problem or a device that the variant cannot take.
	Plans func(Problem, sweep.Case, result.Device) ([]Plan, error)
}

// UserKernel describes the user's kernel behind a variant. It must be plain data: a worker process receives it as
// JSON, and two that are deeply equal are the same kernel.
type UserKernel interface {
	// Files lists the files that the kernel is read from.
	Files() []string
	// NeedsGPU reports whether the kernel cannot run on the CPU.
	NeedsGPU() bool
	// NeedsPython reports whether its worker must load a Python interpreter.
	NeedsPython() bool
}

// Define makes a variant of a workload whose Open returns a P.
func Define[P Problem](name, summary string, plans func(P) ([]Plan, error)) Variant {
	return Variant{Name: name, Summary: summary, Plans: func(p Problem, _ sweep.Case, _ result.Device) ([]Plan, error) {
		return plans(p.(P))
	}}
}

// OnCuBLASLt is the variant with RunsCuBLASLt set.
func (v Variant) OnCuBLASLt() Variant {
	v.RunsCuBLASLt = true
	return v
}

// OnlyFor is the variant with Concerns set.
func (v Variant) OnlyFor(concerns func(sweep.Case) bool) Variant {
	v.Concerns = concerns
	return v
}

// ForCase leaves out the variants that a case does not concern, unless they are named.
func ForCase(c sweep.Case, variants []Variant, named []string) []Variant {
	return slices.DeleteFunc(slices.Clone(variants), func(v Variant) bool {
		return v.Concerns != nil && !v.Concerns(c) && !slices.Contains(named, v.Name)
	})
}

// With is the variant with a precision.
func (v Variant) With(precision ...string) Variant {
	v.Source.Precision = precision
	return v
}

// Unsupported is the reason that a variant is skipped.
type Unsupported string

func (u Unsupported) Error() string { return string(u) }

// Ambiguous refuses a run in which a variant's name stands for two kernels on one case.
type Ambiguous string

func (a Ambiguous) Error() string { return string(a) }

// Expand turns flag values into cases, with the defaults of the CPU or of a GPU for those not given.
func (w *Workload) Expand(given map[string]string, cpu bool) ([]sweep.Case, error) {
	return w.Cases(sweep.NewValues(w.Flags, given, cpu))
}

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

// Allowing is the workload with a precision that its built-in variants may use.
func (w Workload) Allowing(precision []string) *Workload {
	open := w.Open
	w.Precision, w.Open = precision, func(c sweep.Case, dev device.Device, seed uint64) (Problem, error) {
		p, err := open(c, dev, seed)
		if loose, takesPrecision := p.(WithPrecision); takesPrecision {
			loose.Allow(Claims{Precision: precision})
		}
		return p, err
	}
	return &w
}

// AskingGPU is the workload with defaults that suit the GPU: see sweep.Values.AskingGPU.
func (w Workload) AskingGPU(lacksFP4Cores func() bool) *Workload {
	cases := w.Cases
	w.Cases = func(v sweep.Values) ([]sweep.Case, error) { return cases(v.AskingGPU(lacksFP4Cores)) }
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
