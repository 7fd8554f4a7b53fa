package source

import (
	"errors"
	"slices"

	"github.com/fp4bench/fp4bench/internal/quant"
	"github.com/fp4bench/fp4bench/internal/workload/sweep"
)

// ActOrder is the parameter of an act-order case. Other cases omit it, so that their result rows keep their names.
var ActOrder = sweep.P("act-order", "yes")

// ActOrderFlag chooses ActOrder.
var ActOrderFlag = sweep.Flag{
	Name: ActOrder.Name, Usage: "`whether` integer groups are scattered along K", Choices: []string{"no", ActOrder.Value}, OmitsDefault: true,
}

// HasActOrder reports whether a case has ActOrder.
func HasActOrder(c sweep.Case) bool { return slices.Contains(c.Params, ActOrder) }

func isIntegerPoint(format []sweep.Param) bool { return quant.Format(format[0].Value).IsInteger() }

// CheckIntegerFlags refuses a flag of integer weights where there are none.
func CheckIntegerFlags(v sweep.Values) error {
	switch chosen := v.Choices("weights"); {
	case chosen.Err != nil || slices.ContainsFunc(chosen.Points, isIntegerPoint):
		return chosen.Err
	case v.Given("group-size"):
		return errors.New("--group-size does not apply to FP4 weights, FP8 or 16bit: nvfp4 has blocks of 16, mxfp4 and mxfp8 of 32, and fp8 of 128x128")
	case v.Given(ActOrder.Name):
		return errors.New("--act-order applies only to integer weights")
	}
	return nil
}

// FormatAxis pairs each integer format with each group size, order and symmetry. Any other format has none of them.
func FormatAxis(v sweep.Values) (axis sweep.Axis) {
	chosen, groups, orders, symmetries := v.Choices("weights"), v.Choices("group-size"), withoutDefault(v, ActOrderFlag), SymmetricAxis(v)
	for _, own := range []sweep.Axis{chosen, groups, orders, symmetries} {
		if own.Err != nil {
			return own
		}
	}
	for _, format := range chosen.Points {
		if !isIntegerPoint(format) {
			axis.Points = append(axis.Points, format)
			continue
		}
		for _, c := range sweep.Grid(sweep.Axis{Points: [][]sweep.Param{format}}, groups, orders, symmetries) {
			axis.Points = append(axis.Points, c.Params)
		}
	}
	return axis
}

// ModelPoints gives 16bit one point in a model's sweep of --act-quant, which applies only to the other weights, as do the
// parameters named in also.
func ModelPoints(all []sweep.Case, also ...string) (points []sweep.Case) {
	isQuantised := func(c sweep.Case) bool { return c.Text("weights") != string(quant.Unquantised) }
	anyQuantised, seen := slices.ContainsFunc(all, isQuantised), map[string]bool{}
	for _, c := range all {
		if anyQuantised && !isQuantised(c) {
			c.Params = slices.DeleteFunc(c.Params, func(p sweep.Param) bool { return p.Name == ActQuantFlag.Name || slices.Contains(also, p.Name) })
		}
		if !seen[c.String()] {
			seen[c.String()], points = true, append(points, c)
		}
	}
	return points
}
