package report

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/fp4bench/fp4bench/internal/result"
)

// sweepView is the charts of cases that differ in one number.
type sweepView struct {
	Along  string
	Fixed  []string
	Legend []series
	Charts []chart
}

// sweep is cases in order of x.
type sweep struct {
	along string
	cases []caseLines
	x     func(caseLines) float64
}

const alongBytes = "bytes moved"

// findSweeps takes as x the numeric parameter that gives the fewest charts. Cases that are left alone,
// as in a list of shapes, are plotted against bytes moved.
func findSweeps(cases []caseLines) (sweeps []sweep) {
	numeric := numericParams(cases)
	groupsWithout := func(cases []caseLines, params ...string) [][]caseLines {
		return groupBy(cases, func(c caseLines) string {
			rest := maps.Clone(c.first().Params)
			for _, param := range params {
				delete(rest, param)
			}
			return fmt.Sprintf("%q", rest)
		})
	}
	if len(numeric) == 0 {
		return nil
	}
	along := slices.MinFunc(numeric, func(a, b string) int { return cmp.Compare(len(groupsWithout(cases, a)), len(groupsWithout(cases, b))) })
	var alone []caseLines
	for _, group := range groupsWithout(cases, along) {
		if len(group) == 1 {
			alone = append(alone, group...)
		}
		sweeps = append(sweeps, sweep{along, group, func(c caseLines) float64 { return paramValue(c, along) }})
	}
	for _, group := range groupsWithout(alone, numeric...) {
		sweeps = append(sweeps, sweep{alongBytes, group, func(c caseLines) float64 { return float64(c.first().BytesMoved) }})
	}
	for _, s := range sweeps {
		slices.SortStableFunc(s.cases, func(a, b caseLines) int { return cmp.Compare(s.x(a), s.x(b)) })
	}
	return slices.DeleteFunc(sweeps, func(s sweep) bool { return s.x(s.cases[0]) == s.x(s.cases[len(s.cases)-1]) })
}

func paramValue(c caseLines, name string) float64 {
	value, _ := strconv.ParseInt(c.first().Params[name], 10, 64)
	return float64(value)
}

// numericParams names the parameters that are a count in every case.
func numericParams(cases []caseLines) []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(cases[0].first().Params)), func(name string) bool {
		return slices.ContainsFunc(cases, func(c caseLines) bool { return paramValue(c, name) <= 0 })
	})
}

// fixed lists the flag=value pairs that all the cases share.
func (s sweep) fixed() []string {
	return slices.DeleteFunc(strings.Split(s.cases[0].first().Case, "/"), func(pair string) bool {
		return slices.ContainsFunc(s.cases, func(c caseLines) bool { return !slices.Contains(strings.Split(c.first().Case, "/"), pair) })
	})
}

// curve has a point for each case in which a row of one file has a time.
func (s sweep) curve(file int, timeOf func(result.Row) float64) (points []point) {
	for _, c := range s.cases {
		i := slices.IndexFunc(c, func(line result.Line) bool { return hasTime(line[file]) && timeOf(*line[file]) > 0 })
		if i >= 0 {
			row := *c[i][file]
			points = append(points, point{x: s.x(c), ns: timeOf(row), bytes: row.BytesMoved, operations: row.Operations, of: row.Case})
		}
	}
	return points
}

// variantCurves returns a variant's line, and its imprecise rows as rings off that line, where they have points.
func (s sweep) variantCurves(file int, statistic, variant, name string, colour int) []series {
	with := func(status result.Status) []point {
		return s.curve(file, func(row result.Row) float64 {
			if row.Variant != variant || row.Status != status {
				return 0
			}
			return row.Time(statistic)
		})
	}
	return drawable([]series{
		{Name: name, Colour: colour, points: with(result.OK)},
		{Name: name + " (imprecise)", Dashes: "unranked", Colour: colour, points: with(result.Imprecise)},
	})
}

// boundCurves returns one file's floor and compute bound, where they have points. The suffix tells one file's from another's.
func (s sweep) boundCurves(file, colour int, suffix string) (curves []series) {
	for _, b := range []bound{floorBound, computeBound} {
		curves = append(curves, series{Name: b.Name + suffix, Dashes: b.dashes, Colour: colour, points: s.curve(file, b.ns)})
	}
	return drawable(curves)
}

// sweeps colours the curves by variant for one file. For several, colours go by file as they do on
// the rest of the page, and each variant has a chart.
func (r Runs) sweeps(cases []caseLines, names []string) (views []sweepView) {
	var variants []string
	for _, lines := range groupBy(slices.Concat(cases...), func(l result.Line) string { return l.Row().Variant }) {
		variants = append(variants, lines[0].Row().Variant)
	}
	for _, s := range findSweeps(cases) {
		view := sweepView{Along: s.along, Fixed: s.fixed()}
		if len(r.Files) == 1 {
			view.Legend, view.Charts = r.chartsOfOne(s, variants)
		} else {
			view.Legend, view.Charts = r.chartsOfSeveral(s, variants, names)
		}
		if len(view.Charts) > 0 {
			views = append(views, view)
		}
	}
	return views
}

func (r Runs) chartsOfOne(s sweep, variants []string) (curves []series, charts []chart) {
	for i, variant := range variants {
		curves = append(curves, s.variantCurves(0, r.Files[0].Settings.Statistic, variant, variant, i%colours)...)
	}
	curves = append(curves, s.boundCurves(0, -1, "")...)
	if len(curves) == 0 {
		return nil, nil
	}
	charts = []chart{newChart("Time", timeMeasure, s.along, curves, wide)}
	if !slices.ContainsFunc(s.cases, func(c caseLines) bool { return c.first().BytesMoved == 0 }) {
		charts = append(charts, newChart("Bandwidth, GB/s", rateMeasure, s.along, curves, wide))
	}
	if hasComputeBound(curves) && !slices.ContainsFunc(s.cases, func(c caseLines) bool { return c.first().Operations == 0 }) {
		charts = append(charts, newChart("Throughput, TFLOP/s", flopsMeasure, s.along, curves, wide))
	}
	return curves, charts
}

func (r Runs) chartsOfSeveral(s sweep, variants, names []string) (legend []series, charts []chart) {
	var bounds []series
	byVariant := make([][]series, len(variants))
	for file, f := range r.Files {
		bounds = append(bounds, s.boundCurves(file, file%colours, " in "+names[file])...)
		for i, variant := range variants {
			for _, curve := range s.variantCurves(file, f.Settings.Statistic, variant, names[file], file%colours) {
				byVariant[i] = append(byVariant[i], curve)
				if !slices.ContainsFunc(legend, func(s series) bool { return s.Name == curve.Name && s.Colour == curve.Colour }) {
					legend = append(legend, curve)
				}
			}
		}
	}
	for i, curves := range byVariant {
		if len(curves) > 0 {
			charts = append(charts, newChart(variants[i], timeMeasure, s.along, slices.Concat(bounds, curves), narrow))
		}
	}
	legend = append(legend, series{Name: floorBound.Name, Dashes: floorBound.dashes, Colour: -1})
	if hasComputeBound(bounds) {
		legend = append(legend, series{Name: computeBound.Name, Dashes: computeBound.dashes, Colour: -1})
	}
	return legend, charts
}

func hasComputeBound(curves []series) bool {
	return slices.ContainsFunc(curves, func(s series) bool { return s.Dashes == computeBound.dashes })
}

func drawable(curves []series) []series {
	return slices.DeleteFunc(slices.Clone(curves), func(s series) bool { return len(s.points) == 0 })
}
