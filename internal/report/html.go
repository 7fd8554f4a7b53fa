package report

import (
	"embed"
	"fmt"
	"html/template"
	"io"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/fp4bench/fp4bench/internal/result"
	"github.com/fp4bench/fp4bench/internal/result/stats"
)

var (
	//go:embed page.html comparison.html
	pageTemplates embed.FS
	//go:embed page.css
	pageCSS string
)

const (
	// colours is how many series colours page.css has.
	colours = 8
	// mostDots is how many samples a strip draws. With more, it draws that many quantiles.
	mostDots = 40
)

// page is what page.html shows. The template escapes its strings.
type page struct {
	Title     string
	Several   bool
	Choices   []choiceView
	Runs      []runCard
	Broken    []brokenRow
	Models    []tableView
	Workloads []workloadView
}

// tableView is a section of a document, shown as a card.
type tableView struct {
	Title   string
	Headers []string
	Numeric []bool
	Rows    [][]string
	Notes   []string
}

func newTableView(s section) tableView {
	view := tableView{Title: s.title, Rows: s.rows, Notes: s.notes}
	for _, c := range s.columns {
		view.Headers, view.Numeric = append(view.Headers, c.header), append(view.Numeric, c.numeric)
	}
	return view
}

type runCard struct {
	Name, Device     string
	Colour           int
	Facts            []string
	Labels, Warnings []string
}

type brokenRow struct{ Anchor, Name, Run, Status, Reason string }

type workloadView struct {
	Anchor, Name, Count string
	Sweeps              []sweepView
	Cases               []caseView
}

type caseView struct {
	Anchor       string
	Params       []string
	Figures      []string
	HasPrecision bool
	// Reach is how far from the median the strips of samples extend.
	Reach    string
	Roofline bound
	Rows     [][]rowView
	Notes    []string
}

// rowView is a row of one file. Positions are percentages of the width of their column.
type rowView struct {
	Variant, Run, Status, Reason                        string
	Colour                                              int
	Measured, Imprecise, Best                           bool
	Time, Spread, Peak, Speedup, Rate, Share            string
	BarWidth, SolidWidth, RooflineAt, BoxFrom, BoxWidth string
	Roofline, Range                                     string
	Dots, Figures, Precision                            []string
}

func writeHTML(w io.Writer, r Runs) error {
	names := r.names()
	p := page{Title: strings.Join(escapeAll(names, Plain), ", "), Several: len(r.Files) > 1, Choices: r.choiceViews()}
	for i, f := range r.Files {
		p.Runs = append(p.Runs, newRunCard(f, names[i], i%colours))
	}
	for _, s := range r.modelSections() {
		p.Models = append(p.Models, newTableView(s))
	}
	for i, cases := range r.byWorkload() {
		view := workloadView{Anchor: fmt.Sprintf("w%d", i), Name: cases[0].first().Workload, Count: plural(len(cases), "case"), Sweeps: r.sweeps(cases, names)}
		for j, c := range cases {
			anchor := fmt.Sprintf("w%dc%d", i, j)
			view.Cases = append(view.Cases, r.newCaseView(c, anchor, names))
			for _, line := range c {
				for k, row := range line {
					if row != nil && row.Broken() {
						p.Broken = append(p.Broken, brokenRow{anchor, row.Name(), names[k], string(row.Status), row.Reason})
					}
				}
			}
		}
		p.Workloads = append(p.Workloads, view)
	}
	return writePage(w, "page.html", p)
}

func writePage(w io.Writer, name string, content any) error {
	functions := template.FuncMap{"plain": Plain, "style": func() template.CSS { return template.CSS(pageCSS) }}
	return template.Must(template.New(name).Funcs(functions).ParseFS(pageTemplates, "*.html")).Execute(w, content)
}

func newRunCard(f *result.File, name string, colour int) runCard {
	card := runCard{Name: name, Colour: colour, Device: strings.TrimSuffix(describeDevice(f.Device), "."), Warnings: slices.Clone(f.Warnings)}
	card.Facts = []string{describeTimes(f)}
	if f.Settings.Profile {
		card.Facts = []string{notTimed}
	}
	if c := f.Conditions; c.LowestCoreMHz > 0 {
		card.Facts = append(card.Facts, fmt.Sprintf("Core clock %d to %d MHz.", c.LowestCoreMHz, c.HighestCoreMHz))
	}
	made := strings.TrimSpace("fp4bench " + f.Tool.Version)
	if !f.Started.IsZero() {
		made += f.Started.UTC().Format(", 2006-01-02 15:04 UTC")
	}
	card.Facts = append(card.Facts, made)
	for _, key := range slices.Sorted(maps.Keys(f.Labels)) {
		card.Labels = append(card.Labels, key+"="+f.Labels[key])
	}
	if !f.Complete {
		card.Warnings = append(card.Warnings, incomplete)
	}
	return card
}

// caseScale is what the rows of a case share, so that their bars and strips can be compared.
type caseScale struct {
	longestNS, reach float64
	figures          []string
	// bestNS is each file's shortest time among its ranked rows.
	bestNS   []float64
	roofline bound
}

func (r Runs) newCaseScale(c caseLines) caseScale {
	scale := caseScale{bestNS: slices.Repeat([]float64{math.Inf(1)}, len(r.Files))}
	widest := 0.001
	var timed []result.Row
	for _, line := range c {
		for i, row := range line {
			if row != nil {
				scale.figures = slices.AppendSeq(scale.figures, maps.Keys(row.Metrics))
			}
			if !hasTime(row) {
				continue
			}
			ns := row.Time(r.Files[i].Settings.Statistic)
			scale.longestNS = max(scale.longestNS, ns, row.RooflineNS())
			if row.Ranked() {
				scale.bestNS[i] = min(scale.bestNS[i], ns)
			}
			timed = append(timed, *row)
			if len(row.SamplesNS) > 1 {
				widest = max(widest, stats.Quantile(row.SamplesNS, 0.9)/row.MedianNS-1, 1-stats.Quantile(row.SamplesNS, 0.1)/row.MedianNS)
			}
		}
	}
	scale.reach, scale.figures = roundUp(widest), slices.Compact(slices.Sorted(slices.Values(scale.figures)))
	scale.roofline = rooflineOf(timed)
	return scale
}

func (r Runs) newCaseView(c caseLines, anchor string, names []string) caseView {
	scale := r.newCaseScale(c)
	view := caseView{Anchor: anchor, Params: strings.Split(c.first().Case, "/"), Figures: scale.figures, Reach: Percent(scale.reach), Roofline: scale.roofline}
	for _, line := range c {
		var rows []rowView
		for i, row := range line {
			if row == nil {
				continue
			}
			statistic := r.Files[i].Settings.Statistic
			v := scale.newRowView(*row, statistic)
			v.Run, v.Colour, v.Best = names[i], i%colours, len(c) > 1 && row.Ranked() && row.Time(statistic) == scale.bestNS[i]
			rows, view.HasPrecision = append(rows, v), view.HasPrecision || len(row.Precision) > 0
			if details := strings.Join(rowDetails(*row), "; "); v.Measured && details != "" {
				subject := row.Variant
				if len(r.Files) > 1 {
					subject += " in " + names[i]
				}
				view.Notes = append(view.Notes, subject+": "+details)
			}
		}
		view.Rows = append(view.Rows, rows)
	}
	return view
}

func (s caseScale) newRowView(row result.Row, statistic string) rowView {
	cells := byHeader(caseColumns(s.roofline), rowCells(row, statistic, s.roofline))
	v := rowView{
		Variant: cells["variant"], Time: cells["time"], Spread: cells["spread"], Peak: cells["peak"],
		Speedup: cells["speedup"], Rate: cells[s.roofline.Unit], Share: cells[s.roofline.Name],
		Status: string(row.Status), Reason: row.Reason, Measured: hasTime(&row), Imprecise: row.Status == result.Imprecise, Precision: row.Precision,
	}
	for _, name := range s.figures {
		text := absent
		if value, has := row.Metrics[name]; has {
			text = strconv.FormatFloat(value, 'g', 4, 64)
		}
		v.Figures = append(v.Figures, text)
	}
	if !v.Measured {
		return v
	}
	v.BarWidth = position(row.Time(statistic) / s.longestNS)
	if rooflineNS := s.roofline.ns(row); rooflineNS > 0 {
		v.RooflineAt, v.Roofline = position(rooflineNS/s.longestNS), s.roofline.Name+" "+duration(rooflineNS)
		v.SolidWidth = position(min(rooflineNS, row.Time(statistic)) / s.longestNS)
	}
	if count := min(len(row.SamplesNS), mostDots); count > 1 {
		sorted := slices.Sorted(slices.Values(row.SamplesNS))
		across := func(p float64) float64 {
			return min(max(0.5+(stats.Quantile(sorted, p)/row.MedianNS-1)/s.reach/2, 0), 1)
		}
		for i := range count {
			v.Dots = append(v.Dots, position(across(float64(i)/float64(count-1))))
		}
		v.BoxFrom, v.BoxWidth = position(across(0.25)), position(across(0.75)-across(0.25))
		v.Range = fmt.Sprintf("%d samples, from %s to %s", len(sorted), duration(sorted[0]), duration(sorted[len(sorted)-1]))
	}
	return v
}

// byHeader lets a page take a table's cells in an order of its own.
func byHeader(columns []column, cells []string) map[string]string {
	named := map[string]string{}
	for i, c := range columns {
		named[c.header] = cells[i]
	}
	return named
}

func position(share float64) string { return fmt.Sprintf("%.1f%%", 100*share) }
