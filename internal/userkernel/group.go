package userkernel

import (
	"fmt"
	"slices"
	"strings"

	"github.com/fp4bench/fp4bench/internal/result"
	"github.com/fp4bench/fp4bench/internal/workload"
	"github.com/fp4bench/fp4bench/internal/workload/sweep"
)

// Group is the kernel files of one variant: usually one, or several with one name and disjoint `requires`.
// It is plain data, so that it can be sent to a worker process.
type Group []Kernel

// Name is the variant's name.
func (g Group) Name() string { return g[0].Name() }

// Workload is the name of the workload that it solves.
func (g Group) Workload() string { return g[0].Workload() }

// Groups groups kernels by workload and name, in order of first appearance.
func Groups(kernels []Kernel) (groups []Group) {
	for _, k := range kernels {
		i := slices.IndexFunc(groups, func(g Group) bool { return g.Name() == k.Name() && g.Workload() == k.Workload() })
		if i < 0 {
			groups = append(groups, Group{k})
		} else {
			groups[i] = append(groups[i], k)
		}
	}
	return groups
}

// Join returns the workload with the kernels added as variants. It refuses directives that do not suit the workload.
func Join(w *workload.Workload, kernels []Kernel) (*workload.Workload, error) {
	for i, k := range kernels {
		rival := func(earlier Kernel) bool { return earlier.Name() == k.Name() && !mayShareName(earlier, k) }
		switch {
		case k.Workload() != w.Name:
			return nil, fmt.Errorf("%s declares that its workload is %s, not %s", k.Path, k.Workload(), w.Name)
		case slices.Contains(w.VariantNames(), k.Name()):
			return nil, fmt.Errorf("%s: %s already has a variant %s: rename yours with `fp4bench name: ...`", k.Path, w.Name, k.Name())
		case k.isPeer() && slices.ContainsFunc(kernels[:i], func(earlier Kernel) bool { return earlier.Name() == k.Name() }):
			return nil, fmt.Errorf("a --kernel has the name of the peer %s: rename it with `fp4bench name: ...`", k.Name())
		case slices.ContainsFunc(kernels[:i], rival):
			return nil, fmt.Errorf("%s: %s already has a variant %s: rename yours with `fp4bench name: ...`, or give each file its own `requires`",
				k.Path, w.Name, k.Name())
		case w.Exact && k.tolerance() > 0:
			return nil, fmt.Errorf("%s: %s is checked bit for bit, so it takes no tolerance", k.Path, w.Name)
		case w.Exact && k.Directives["precision"] != "":
			return nil, fmt.Errorf("%s: %s is checked bit for bit, so it takes no precision", k.Path, w.Name)
		case w.Definition != nil && k.Directives["precision"] != "":
			return nil, fmt.Errorf("%s: the reference of %s sets its precision: to allow more error, state a tolerance", k.Path, w.Name)
		case w.BatchFlag == "" && k.claims().BatchInvariant:
			return nil, fmt.Errorf("%s: %s has no batch, so nothing tests batch-invariant", k.Path, w.Name)
		case k.Directives[scaleLayout] != "" && len(w.ScaleLayouts) == 0:
			return nil, fmt.Errorf("%s: %s takes no %s directive", k.Path, w.Name, scaleLayout)
		case k.Directives[scaleLayout] != "" && !slices.Contains(w.ScaleLayouts, k.Directives[scaleLayout]):
			return nil, fmt.Errorf("%s: there is no %s %q: choose from %s", k.Path, scaleLayout, k.Directives[scaleLayout], strings.Join(w.ScaleLayouts, ", "))
		case k.Directives["recipe"] != "" && len(w.Recipes) == 0:
			return nil, fmt.Errorf("%s: %s has no recipes", k.Path, w.Name)
		case k.Directives["recipe"] != "" && !slices.Contains(w.Recipes, k.Directives["recipe"]):
			return nil, fmt.Errorf("%s: there is no recipe %q: choose from %s", k.Path, k.Directives["recipe"], strings.Join(w.Recipes, ", "))
		}
	}
	kernels = slices.Clone(kernels)
	for i := range kernels {
		if kernels[i].Definition = w.Definition; w.Exact || w.Definition != nil {
			kernels[i].Precision = nil // --precision may be meant for other workloads' kernels
		}
	}
	for _, g := range Groups(kernels) {
		optional := g[0].optional
		g[0].optional = false // the same peer, whether or not another line of a cases file names it
		variant := g.Variant()
		variant.Optional = optional
		w = w.With(variant)
	}
	return w, nil
}

// mayShareName rules out two `requires` that are sure to overlap. Any other overlap shows once a case meets both.
func mayShareName(a, b Kernel) bool {
	first, second := a.Directives["requires"], b.Directives["requires"]
	return first != "" && second != "" && first != second
}

// Variant is the group as a variant whose plans can be listed, and run only in a worker.
func (g Group) Variant() workload.Variant { return g.unloaded().Variant() }

func (g Group) unloaded() *Loaded {
	l := &Loaded{group: g}
	for _, k := range g {
		l.files = append(l.files, &file{Kernel: k})
	}
	return l
}

// Variant implements isolate.Kernel.
func (l *Loaded) Variant() workload.Variant {
	first := l.group[0]
	return workload.Variant{Name: first.Name(), Summary: first.Path, UserKernel: l.group, Source: first.source(), Plans: l.plans}
}

// plans returns the plans of the one file whose `requires` the case meets.
func (l *Loaded) plans(problem workload.Problem, c sweep.Case, dev result.Device) ([]workload.Plan, error) {
	if missing := l.group[0].Library.Missing; missing != "" {
		return nil, workload.Unsupported(missing)
	}
	var match *file
	var matchScopes []*scope
	var requirements []string
	for _, f := range l.files {
		scopes := f.scopes(problem, c, dev)
		if !slices.ContainsFunc(scopes, (*scope).mayApply) {
			requirements = append(requirements, scopes[0].unmet())
			continue
		}
		if match != nil {
			return nil, workload.Ambiguous(fmt.Sprintf("%s and %s are both named %s, and both take %s: their `requires` must share no case",
				match.Path, f.Path, f.Name(), c))
		}
		match, matchScopes = f, f.withoutIdleSweeps(scopes)
	}
	if match == nil {
		return nil, workload.Unsupported("it requires " + strings.Join(requirements, ", or "))
	}
	return match.plans(problem, matchScopes)
}
