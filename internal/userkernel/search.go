package userkernel

import (
	"go/ast"
	"go/token"
	"maps"
	"slices"

	"github.com/fp4bench/fp4bench/internal/gpu/device"
	"github.com/fp4bench/fp4bench/internal/workload"
	"github.com/fp4bench/fp4bench/internal/workload/count"
	"github.com/fp4bench/fp4bench/internal/workload/sweep"
)

// SearchCases finds cases that meet the kernel's requirements, for `verify`.
func (k Kernel) SearchCases(w *workload.Workload, dev device.Device) []sweep.Case {
	var conditions []ast.Expr
	for _, e := range k.list("requires") {
		conditions = append(conditions, conjuncts(e)...)
	}
	info := dev.Info()
	// Sweeps that `requires` does not mention cannot change the result.
	k.Sweeps = slices.DeleteFunc(slices.Clone(k.Sweeps), func(s Sweep) bool { return !wholeWord(s.Name).MatchString(k.Directives["requires"]) })
	unmet := func(c sweep.Case) int {
		problem, err := w.Open(c, dev, 0)
		if err != nil {
			return len(conditions) + 1
		}
		fewest := len(conditions)
		for _, s := range k.scopes(problem, c, info) {
			fewest = min(fewest, s.countUnmet(conditions))
		}
		return fewest
	}
	excludes := func(kind sweep.Case) bool {
		problem, err := w.Open(kind, dev, 0)
		return err == nil && !slices.ContainsFunc(k.scopes(problem, kind, info), func(s *scope) bool { return !s.failsOnWords(conditions) })
	}
	var numbers []int64
	for _, swept := range combine(k.Sweeps) {
		constants := exprNames{"sms": int64(info.Processors)}
		for _, each := range swept {
			constants[each.name] = numberOrWord(each.value)
		}
		numbers = appendNumbers(numbers, conditions, constants)
	}
	return w.Search.Find(sweep.Requirement{
		Unmet: unmet, Excludes: excludes, Numbers: numbers,
		Mentions: func(name string) bool { return wholeWord(name).MatchString(k.Directives["requires"]) },
	})
}

func (s *scope) countUnmet(conditions []ast.Expr) (count int) {
	for _, condition := range conditions {
		if holds, _ := s.names.Bool(condition); !holds {
			count++
		}
	}
	return count
}

// failsOnWords reports whether a condition is false without a look at any number, and so at any size.
func (s *scope) failsOnWords(conditions []ast.Expr) bool {
	words := maps.Clone(s.names)
	maps.DeleteFunc(words, func(_ string, value any) bool {
		_, isWord := value.(string)
		return !isWord
	})
	return slices.ContainsFunc(conditions, func(condition ast.Expr) bool {
		holds, err := words.Bool(condition)
		return err == nil && !holds
	})
}

// conjuncts splits a && b, so that the search can satisfy one condition at a time.
func conjuncts(e ast.Expr) []ast.Expr {
	if both, isBinary := ast.Unparen(e).(*ast.BinaryExpr); isBinary && both.Op == token.LAND {
		return slices.Concat(conjuncts(both.X), conjuncts(both.Y))
	}
	return []ast.Expr{e}
}

// appendNumbers adds the values of the constant subexpressions, such as 256 or 4 * sms.
func appendNumbers(numbers []int64, conditions []ast.Expr, constants exprNames) []int64 {
	for _, condition := range conditions {
		ast.Inspect(condition, func(node ast.Node) bool {
			part, isExpr := node.(ast.Expr)
			if !isExpr {
				return true
			}
			number, err := constants.Int(part)
			if err == nil && number > 0 && number <= count.Max && !slices.Contains(numbers, number) {
				numbers = append(numbers, number)
			}
			return err != nil
		})
	}
	return numbers
}
