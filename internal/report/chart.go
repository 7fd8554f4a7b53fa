package report

import (
	"fmt"
	"math"
	"math/bits"
	"slices"
	"strings"
)

// A chart's size and margins, in SVG units.
const (
	wide, narrow, chartHeight = 540, 356, 250

	marginLeft, marginRight, marginTop, marginBottom = 54, 24, 12, 40
	letterWidth                                      = 9
	// An axis is logarithmic where its values span more than this ratio.
	widestLinear = 20
)

// chart is ready to draw: every position is in SVG units.
type chart struct {
	Title, Along                            string
	Width, Height, Left, Right, Top, Bottom int
	XTicks, YTicks                          []mark
	Curves                                  []series
}

// mark is a tick or a dot.
type mark struct {
	X, Y float64
	Text string
}

type series struct {
	Name   string
	Colour int
	// Dashes is the class in page.css of a bound's line, or of imprecise rows' rings.
	Dashes string
	points []point
	// Path and Dots are set in a chart's copy.
	Path string
	Dots []mark
}

type point struct {
	x, ns      float64
	bytes      int64
	operations float64
	of         string
}

// measure is what a y axis shows.
type measure struct {
	of         func(point) float64
	tick, text func(float64) string
}

var (
	timeMeasure = measure{
		func(p point) float64 { return p.ns }, func(ns float64) string { return brief(ns, " ns", " µs", " ms", " s") }, duration,
	}
	rateMeasure = measure{
		func(p point) float64 { return float64(p.bytes) / p.ns }, number, func(rate float64) string { return number(significant(rate, 4)) + " GB/s" },
	}
	flopsMeasure = measure{
		func(p point) float64 { return p.operations / p.ns / 1000 }, number,
		func(rate float64) string { return number(significant(rate, 4)) + " TFLOP/s" },
	}
)

// axis maps values to fractions of its length.
type axis struct {
	low, high   float64
	logarithmic bool
}

func (a axis) share(value float64) float64 {
	switch {
	case a.high == a.low:
		return 0.5
	case a.logarithmic:
		return math.Log(value/a.low) / math.Log(a.high/a.low)
	}
	return (value - a.low) / (a.high - a.low)
}

func spanning(values []float64) axis {
	low, high := slices.Min(values), slices.Max(values)
	return axis{low, high, low > 0 && high > widestLinear*low}
}

// withTicks widens the axis to round values: powers of ten, or even steps from zero.
func (a axis) withTicks() (_ axis, ticks []float64) {
	if a.logarithmic {
		first, last := math.Floor(math.Log10(a.low)), math.Ceil(math.Log10(a.high))
		for power := first; power <= last; power++ {
			ticks = append(ticks, math.Pow(10, power))
		}
	} else {
		step := roundUp(a.high / 7)
		for i := range int(math.Ceil(a.high/step)) + 1 {
			ticks = append(ticks, float64(i)*step)
		}
	}
	return axis{ticks[0], ticks[len(ticks)-1], a.logarithmic}, ticks
}

// roundUp is the next of 1, 2, 5, 10, 20... at any power of ten.
func roundUp(value float64) float64 {
	power := math.Pow(10, math.Floor(math.Log10(value)))
	for _, multiple := range []float64{1, 2, 5} {
		if value <= multiple*power {
			return multiple * power
		}
	}
	return 10 * power
}

func newChart(title string, m measure, along string, curves []series, width int) chart {
	c := chart{
		Title: title, Along: along, Width: width, Height: chartHeight,
		Left: marginLeft, Right: width - marginRight, Top: marginTop, Bottom: chartHeight - marginBottom,
	}
	var xs, ys []float64
	for _, curve := range curves {
		for _, p := range curve.points {
			xs, ys = append(xs, p.x), append(ys, m.of(p))
		}
	}
	xAxis := spanning(xs)
	yAxis, yTicks := spanning(ys).withTicks()
	between := func(from, to int, share float64) float64 { return significant(float64(from)+float64(to-from)*share, 4) }
	atX := func(x float64) float64 { return between(c.Left, c.Right, xAxis.share(x)) }
	atY := func(y float64) float64 { return between(c.Bottom, c.Top, yAxis.share(y)) }

	for _, y := range yTicks {
		c.YTicks = append(c.YTicks, mark{Y: atY(y), Text: m.tick(y)})
	}
	for _, x := range slices.Sorted(slices.Values(xs)) {
		if text := countLabel(x, along); len(c.XTicks) == 0 || atX(x)-c.XTicks[len(c.XTicks)-1].X >= float64(letterWidth*(len(text)+1)) {
			c.XTicks = append(c.XTicks, mark{X: atX(x), Text: text})
		}
	}
	for _, curve := range curves {
		var path []string
		for _, p := range curve.points {
			dot := mark{atX(p.x), atY(m.of(p)), fmt.Sprintf("%s, %s: %s", curve.Name, p.of, m.text(m.of(p)))}
			curve.Dots, path = append(curve.Dots, dot), append(path, fmt.Sprintf("%g,%g", dot.X, dot.Y))
		}
		curve.Path = strings.Join(path, " ")
		c.Curves = append(c.Curves, curve)
	}
	return c
}

// countLabel writes a count as it would be typed.
func countLabel(count float64, along string) string {
	switch whole := uint64(count); {
	case along == alongBytes:
		return size(int64(count))
	case count < 65536:
		return number(count)
	case bits.OnesCount64(whole) == 1:
		return fmt.Sprintf("2^%d", bits.TrailingZeros64(whole))
	}
	return brief(count, "", "k", "M", "G", "T")
}

// brief is scaled without trailing zeros.
func brief(value float64, units ...string) string {
	if value == 0 {
		return "0"
	}
	digits, unit, _ := strings.Cut(scaled(value, 3, units...), " ")
	if strings.Contains(digits, ".") {
		digits = strings.TrimSuffix(strings.TrimRight(digits, "0"), ".")
	}
	return digits + unit
}
