package report

import (
	"cmp"
	_ "embed"
	"fmt"
	"html/template"
	"io"
	"math"
	"slices"
	"strings"

	"github.com/fp4bench/fp4bench/internal/quant/loss"
)

//go:embed accuracy.html
var accuracyHTML string

// mostLayerDots limits the points on a curve. With more layers, each point is the worst of several adjacent ones.
const mostLayerDots = 256

// accuracyPage is what accuracy.html shows.
type accuracyPage struct {
	Style   template.CSS
	Model   string
	Schemes tableView
	Chart   chart
	Layers  []tableView
}

func writeAccuracyHTML(w io.Writer, r *loss.Report, worst int) error {
	p := accuracyPage{Style: template.CSS(pageCSS), Model: r.Model, Schemes: newTableView(schemeSection(r)), Chart: sqnrChart(r)}
	for _, s := range worstLayerSections(r, worst) {
		p.Layers = append(p.Layers, newTableView(s))
	}
	return template.Must(template.New("accuracy").Funcs(template.FuncMap{"plain": Plain}).Parse(accuracyHTML)).Execute(w, p)
}

// sqnrChart has a curve for each scheme, along the layers in the model's order. A layer with no error has no dot.
func sqnrChart(r *loss.Report) chart {
	const width, height = 2 * wide, 3 * chartHeight / 2
	c := chart{
		Title: "SQNR in dB; higher is better", Along: "linear layers, from the model's first to its last", Width: width, Height: height,
		Left: marginLeft, Right: width - marginRight, Top: marginTop, Bottom: height - marginBottom,
	}
	along, decibelRange := axis{}, axis{low: math.Inf(1), high: math.Inf(-1)}
	for _, row := range r.Layers {
		if row.SQNR != nil {
			along.high = max(along.high, float64(row.Number))
			decibelRange.low, decibelRange.high = min(decibelRange.low, *row.SQNR), max(decibelRange.high, *row.SQNR)
		}
	}
	if decibelRange.low > decibelRange.high {
		return c
	}
	step := roundUp(max(decibelRange.high-decibelRange.low, 1) / 8)
	first, last := math.Floor(decibelRange.low/step), math.Floor(decibelRange.high/step)+1
	decibelRange = axis{low: first * step, high: last * step}
	between := func(from, to int, share float64) float64 { return significant(float64(from)+float64(to-from)*share, 5) }
	for tick := first; tick <= last; tick++ {
		c.YTicks = append(c.YTicks, mark{Y: between(c.Bottom, c.Top, decibelRange.share(tick*step)), Text: number(tick * step)})
	}
	for i, scheme := range r.Schemes {
		curve := series{Name: scheme.Title(), Colour: i % colours}
		var path []string
		for _, row := range worstOfNeighbours(r.LayersIn(scheme.Scheme)) {
			dot := mark{
				X: between(c.Left, c.Right, along.share(float64(row.Number))), Y: between(c.Bottom, c.Top, decibelRange.share(*row.SQNR)),
				Text: fmt.Sprintf("%s, %s: %s dB", row.Name, curve.Name, decibels(row)),
			}
			curve.Dots, path = append(curve.Dots, dot), append(path, fmt.Sprintf("%g,%g", dot.X, dot.Y))
		}
		curve.Path = strings.Join(path, " ")
		c.Curves = append(c.Curves, curve)
	}
	return c
}

func worstOfNeighbours(rows []loss.Row) (worst []loss.Row) {
	rows = slices.DeleteFunc(rows, func(row loss.Row) bool { return row.SQNR == nil })
	slices.SortFunc(rows, func(a, b loss.Row) int { return a.Number - b.Number })
	for neighbours := range slices.Chunk(rows, (len(rows)-1)/mostLayerDots+1) {
		worst = append(worst, slices.MinFunc(neighbours, func(a, b loss.Row) int { return cmp.Compare(*a.SQNR, *b.SQNR) }))
	}
	return worst
}
