package userkernel

import (
	"fmt"
	"slices"
	"strings"

	"github.com/fp4bench/fp4bench/internal/result"
	"github.com/fp4bench/fp4bench/internal/workload"
	"github.com/fp4bench/fp4bench/internal/workload/sweep"
)

// Group is the kernel files that make one variant. Most have one. Several share a name if their requirements
// share no case. It is plain data, for a worker to load.
type Group []Kernel

// Name is the variant's name.
func (g Group) Name() string { return g[0].Name() }

// Workload is the name of the workload that it solves.
func (g Group) Workload() string { return g[0].Workload() }

// Groups sorts kernels by workload and name, in the order that those first appear.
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

// Join is the workload with the kernels as variants, if their statements suit it.
func Join(w *workload.Workload, kernels []Kernel) (*workload.Workload, error) {
	for i, k := range kernels {
		rival := func(earlier Kernel) bool { return earlier.Name() == k.Name() && !mayShareName(earlier, k) }
		switch {
		case k.Workload() != w.Name:
			return nil, fmt.Errorf("%s states that its workload is %s, not %s", k.Path, k.Workload(), w.Name)
		case slices.Contains(w.VariantNames(), k.Name()):
			return nil, fmt.Errorf("%s: %s already has a variant %s: state another with `fp4bench name: ...`", k.Path, w.Name, k.Name())
		case slices.ContainsFunc(kernels[:i], rival):
			return nil, fmt.Errorf("%s: %s already has a variant %s: state another with `fp4bench name: ...`, or give each file its own `requires`",
				k.Path, w.Name, k.Name())
		case w.Exact && k.tolerance() > 0:
			return nil, fmt.Errorf("%s: %s is checked bit for bit, so it takes no tolerance", k.Path, w.Name)
		case k.Statements["recipe"] != "" && len(w.Recipes) == 0:
			return nil, fmt.Errorf("%s: %s has no recipes", k.Path, w.Name)
		case k.Statements["recipe"] != "" && !slices.Contains(w.Recipes, k.Statements["recipe"]):
			return nil, fmt.Errorf("%s: there is no recipe %q: choose from %s", k.Path, k.Statements["recipe"], strings.Join(w.Recipes, ", "))
		}
	}
	for _, g := range Groups(kernels) {
		w = w.With(g.unloaded().Variant())
	}
	return w, nil
}

// mayShareName rules out what is sure to overlap. Only a case can show the rest.
func mayShareName(a, b Kernel) bool {
	first, second := a.Statements["requires"], b.Statements["requires"]
	return first != "" && second != "" && first != second
}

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

// plans are those of the one file that takes the case.
func (l *Loaded) plans(problem workload.Problem, c sweep.Case, dev result.Device) ([]workload.Plan, error) {
	var taker *file
	var takerScopes []*scope
	var requirements []string
	for _, f := range l.files {
		scopes := f.scopes(problem, c, dev)
		if !slices.ContainsFunc(scopes, (*scope).mayApply) {
			requirements = append(requirements, f.Statements["requires"])
			continue
		}
		if taker != nil {
			return nil, workload.Ambiguous(fmt.Sprintf("%s and %s are both named %s, and both take %s: their `requires` must share no case",
				taker.Path, f.Path, f.Name(), c))
		}
		taker, takerScopes = f, scopes
	}
	if taker == nil {
		return nil, workload.Unsupported("it requires " + strings.Join(requirements, ", or "))
	}
	return taker.plans(problem, takerScopes)
}
