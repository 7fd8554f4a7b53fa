package source

import (
	"errors"
	"fmt"
	"slices"

	"github.com/fp4bench/fp4bench/internal/model/checkpoint"
	"github.com/fp4bench/fp4bench/internal/quant"
	"github.com/fp4bench/fp4bench/internal/workload/sweep"
)

// Symmetric is the parameter of a case whose zero points are all half the range. Other cases omit it.
var Symmetric = sweep.P("symmetric", "yes")

// SymmetricFlag chooses Symmetric.
var SymmetricFlag = sweep.Flag{
	Name: Symmetric.Name, Usage: "`whether` integer zero points are all half the range", Choices: []string{"no", Symmetric.Value}, OmitsDefault: true,
}

// SymmetricNeedsIntegers wraps a workload's Cases. It looks at the cases, and not at --weights, as a model may bring the format.
func SymmetricNeedsIntegers(expand func(sweep.Values) ([]sweep.Case, error)) func(sweep.Values) ([]sweep.Case, error) {
	return func(v sweep.Values) ([]sweep.Case, error) {
		cases, err := expand(v)
		if err == nil && v.Given(Symmetric.Name) && !slices.ContainsFunc(cases, isInteger) {
			return nil, errors.New("--symmetric applies only to integer weights")
		}
		return cases, err
	}
}

func isInteger(c sweep.Case) bool { return quant.Format(c.Text("weights")).IsInteger() }

// IsSymmetric reports whether a case has Symmetric.
func IsSymmetric(c sweep.Case) bool { return slices.Contains(c.Params, Symmetric) }

// SymmetricAxis has a point for each value of the flag, to pair with an integer format. That of "no" is empty.
func SymmetricAxis(v sweep.Values) sweep.Axis {
	return withoutDefault(v, SymmetricFlag)
}

// AsSymmetric gives verify's search the symmetric form of an integer case, for a kernel that takes no other.
func AsSymmetric(c sweep.Case) []sweep.Case {
	if !isInteger(c) {
		return nil
	}
	return []sweep.Case{sweep.NewCase(append(slices.Clip(c.Params), Symmetric)...)}
}

// CheckSymmetric holds the flag against quantised layers, which keep their own zero points.
func CheckSymmetric(v sweep.Values, layers ...*checkpoint.Layer) error {
	asked := slices.ContainsFunc(SymmetricAxis(v).Points, func(point []sweep.Param) bool { return point != nil })
	for _, l := range layers {
		if asked && l.IsQuantised() && !l.IsSymmetric() {
			return fmt.Errorf("%s is not stored as symmetric integers: leave out --symmetric", l.Name)
		}
	}
	return nil
}
