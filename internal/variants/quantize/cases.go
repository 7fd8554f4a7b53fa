package quantize

import (
	"errors"
	"fmt"
	"slices"

	"github.com/fp4bench/fp4bench/internal/quant"
	"github.com/fp4bench/fp4bench/internal/tensor"
	"github.com/fp4bench/fp4bench/internal/workload/count"
	"github.com/fp4bench/fp4bench/internal/workload/source"
	"github.com/fp4bench/fp4bench/internal/workload/sweep"
)

var swizzled = sweep.P("scale-layout", quant.Swizzled)

func cases(v sweep.Values) (all []sweep.Case, err error) {
	rules := withLayouts(ruleAxis(v.Choices("scheme"), v.Choices("amax"), v.Choices("recipe")), v.Choices("scale-layout"))
	switch {
	case !source.IsGiven(v):
		all, err = sweep.Combine(withRowLengths(rules, v.Counts("k", count.ParseList)), v.Counts("size", count.ParseSizes), v.Choices("dtype"))
	case v.Given("k"):
		err = errors.New("--input brings its own shape: leave out --k")
	default:
		all, err = source.Cases(v, rules)
	}
	if err != nil {
		return nil, err
	}
	for _, c := range all {
		if err := checkShape(c); err != nil {
			return nil, err
		}
	}
	return all, refuseUnused(v, all)
}

// refuseUnused refuses a flag that no case of the sweep follows.
func refuseUnused(v sweep.Values, all []sweep.Case) error {
	noneHas := func(name string) bool {
		return !slices.ContainsFunc(all, func(c sweep.Case) bool { return c.Text(name) != "" })
	}
	isOther := func(recipe []sweep.Param) bool { return recipe[0].Value != torchao }
	hasByteCodes := func(c sweep.Case) bool { return slices.Contains(byteSchemes, schemeOf(c)) }
	switch {
	case slices.Contains(slices.Concat(v.Choices("scale-layout").Points...), swizzled) && noneHas("scale-layout"):
		return errors.New("--scale-layout swizzled is for the schemes nvfp4, mxfp4 and mxfp8")
	case v.Given("k") && noneHas("k"):
		return errors.New("--k is for fp8-block, fp8-token, int8-token and swizzled scales: these cases do not depend on the rows")
	case slices.ContainsFunc(v.Choices("recipe").Points, isOther) && noneHas("recipe") && slices.ContainsFunc(all, hasByteCodes):
		return errors.New("--recipe is for nvfp4 and mxfp4: each 8-bit scheme has one rule")
	}
	return nil
}

// extend pairs the points that it applies to with every point of another axis, leaving out the parameters that are defaults.
func extend(axis, by sweep.Axis, applies func(sweep.Case) bool, defaults ...sweep.Param) (extended sweep.Axis) {
	for _, each := range []sweep.Axis{axis, by} {
		if each.Err != nil {
			return each
		}
	}
	for _, point := range axis.Points {
		if !applies(sweep.NewCase(point...)) {
			extended.Points = append(extended.Points, point)
			continue
		}
		for _, more := range by.Points {
			longer := slices.DeleteFunc(slices.Concat(point, more), func(p sweep.Param) bool { return slices.Contains(defaults, p) })
			extended.Points = append(extended.Points, longer)
		}
	}
	return extended
}

func schemeOf(c sweep.Case) quant.Format { return quant.Format(c.Text("scheme")) }

// ruleAxis pairs only nvfp4 with the --amax values, as no other scheme needs the tensor's amax, and only the scaled FP4 schemes
// with the recipes. Cases omit the default recipe, so that their result rows keep their names.
func ruleAxis(schemes, amaxModes, chosen sweep.Axis) sweep.Axis {
	withAmax := extend(schemes, amaxModes, func(c sweep.Case) bool { return schemeOf(c) == nvfp4 })
	return extend(withAmax, chosen, func(c sweep.Case) bool { return schemeOf(c).IsFP4() }, sweep.P("recipe", torchao))
}

func withLayouts(rules, layouts sweep.Axis) sweep.Axis {
	return extend(rules, layouts, func(c sweep.Case) bool { return wholeBlock(schemeOf(c)) > 1 }, sweep.P("scale-layout", quant.RowMajor))
}

func withRowLengths(rules, lengths sweep.Axis) sweep.Axis {
	return extend(rules, lengths, dependsOnRows)
}

// dependsOnRows reports whether the same elements give other bytes in another shape.
func dependsOnRows(c sweep.Case) bool {
	return slices.Contains(c.Params, swizzled) || scalesByRow(schemeOf(c))
}

// scalesByRow holds for the schemes of F32 scales, whose blocks end with their row.
func scalesByRow(s quant.Format) bool { return s == fp8Block || s == fp8Token || s == int8Token }

// wholeBlock is the block of a scheme with one-byte scales, which a row must fill. It is 1 for any other.
func wholeBlock(s quant.Format) int64 { return max(s.Block(), 1) }

// The kernels index rows, their elements and swizzled scales in 32 bits.
const maxRows, maxK, maxSwizzledBytes = 1 << 30, 1 << 24, 1 << 31

func tilesOf(input tensor.Spec, s quant.Format) quant.ScaleTiles {
	return quant.ScaleTiles{Rows: input.Elements() / lastAxis(input), Columns: lastAxis(input) / s.Block()}
}

// inputOf is flat unless the case has a row length, or a real tensor.
func inputOf(c sweep.Case) (tensor.Spec, error) {
	spec, err := source.Spec(c)
	if k := c.Int("k"); k > 0 {
		spec.Shape = []int64{c.Int("size") / k, k}
	}
	return spec, err
}

func checkShape(c sweep.Case) error {
	s, size, k := schemeOf(c), c.Int("size"), c.Int("k")
	spec, err := inputOf(c)
	switch block := wholeBlock(s); {
	case err != nil:
		return err
	case k%block != 0:
		return fmt.Errorf("--k %d is not a multiple of %d, the block of %s: try %d", k, block, s, tensor.RoundUp(k, block))
	case k > 0 && size%k != 0:
		return fmt.Errorf("--size %d is not whole rows of --k %d: try %d, or another --k", size, k, tensor.RoundUp(size, k))
	case scalesByRow(s) && (lastAxis(spec) > maxK || size/lastAxis(spec) > maxRows):
		return fmt.Errorf("%s has shape %v, and %s takes up to 2^30 rows of up to 2^24 elements", describeInput(c), spec.Shape, s)
	case slices.Contains(c.Params, swizzled) && tilesOf(spec, s).Spec("").Bytes() > maxSwizzledBytes:
		return fmt.Errorf("%s has shape %v, and its swizzled scales would pass the limit of 2 GiB", describeInput(c), spec.Shape)
	case lastAxis(spec)%block == 0:
		return nil
	case c.Path("input") == "":
		return fmt.Errorf("--size %d is not a multiple of %d, the block of %s: try %d", size, block, s, tensor.RoundUp(size, block))
	default:
		return fmt.Errorf("%s has shape %v, and %s needs a last axis that is a multiple of %d: choose another tensor, or --scheme e2m1",
			describeInput(c), spec.Shape, s, block)
	}
}

func describeInput(c sweep.Case) string {
	if c.Path("input") == "" {
		return "the input"
	}
	return fmt.Sprintf("%s: tensor %q", c.Path("input"), c.Text("tensor"))
}

// lastAxis takes a scalar as one element.
func lastAxis(spec tensor.Spec) int64 {
	if len(spec.Shape) == 0 {
		return 1
	}
	return spec.Shape[len(spec.Shape)-1]
}
