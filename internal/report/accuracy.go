package report

import (
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/fp4bench/fp4bench/internal/quant/loss"
)

// AccuracyFormats lists the output formats of `accuracy`, the default first.
var AccuracyFormats = []string{"table", "markdown", "json", "csv", "html"}

// Accuracy renders the report of `accuracy`. worst limits the layers in each scheme's table. JSON and CSV have every
// layer.
func Accuracy(w io.Writer, format string, r *loss.Report, worst int) error {
	switch format {
	case "json":
		return writeJSON(w, r)
	case "csv":
		return writeAccuracyCSV(w, r)
	case "html":
		return writeAccuracyHTML(w, r, worst)
	}
	d := append(worstLayerSections(r, worst), schemeSection(r))
	if format == "markdown" {
		return d.writeMarkdown(w)
	}
	return d.writeText(w)
}

func lossColumns(subject string) []column {
	return []column{{subject, false}, {"bits", true}, {"SQNR, dB", true}, {"max error", true}, {"clipped", true}, {"flushed", true}}
}

func lossCells(subject string, row loss.Row) []string {
	return []string{
		subject, fmt.Sprintf("%.3f", row.BitsPerWeight), decibels(row), fmt.Sprintf("%.3g", row.MaxError),
		fmt.Sprintf("%.2f%%", 100*row.Clipped), fmt.Sprintf("%.2f%%", 100*row.Flushed),
	}
}

func decibels(row loss.Row) string {
	if row.SQNR == nil {
		return "exact"
	}
	return fmt.Sprintf("%.2f", *row.SQNR)
}

func schemeSection(r *loss.Report) section {
	s := section{title: "All layers of " + r.Model, columns: lossColumns("scheme")}
	for _, row := range r.Schemes {
		s.rows = append(s.rows, lossCells(row.Title(), row))
	}
	s.notes = slices.Concat([]string{
		"Bits are per weight, with the scales. Clipped weights lie past their block's range, and flushed ones became zero.",
	}, r.Notes)
	if !r.Complete {
		s.notes = append(s.notes, "Incomplete: the run stopped early, and only finished layers are counted.")
	}
	return s
}

func worstLayerSections(r *loss.Report, worst int) (d document) {
	for _, scheme := range r.Schemes {
		rows := r.LayersIn(scheme.Scheme)
		s := section{title: scheme.Title() + ": the worst layers first", columns: lossColumns("layer"), keyColumns: 1}
		for _, row := range rows[:min(len(rows), worst)] {
			s.rows = append(s.rows, lossCells(nameFromLayers(row.Name), row))
		}
		if len(rows) > worst {
			s.notes = []string{fmt.Sprintf("And %d more, which --top or --format csv shows.", len(rows)-worst)}
		}
		d = append(d, s)
	}
	return d
}

// nameFromLayers drops the prefix before "layers.", so that a table fits a terminal.
func nameFromLayers(name string) string { return name[max(strings.Index(name, "layers."), 0):] }

func writeAccuracyCSV(w io.Writer, r *loss.Report) error {
	var records []record
	for _, row := range r.Layers {
		fields := record{
			"name": row.Name, "k": fmt.Sprint(row.K), "n": fmt.Sprint(row.N), "scheme": string(row.Format), "recipe": row.Recipe,
			"group_size": unlessZero(row.Group), "weights": fmt.Sprint(row.Weights), "bits_per_weight": number(row.BitsPerWeight),
			"max_error": number(row.MaxError), "clipped": number(row.Clipped), "flushed": number(row.Flushed),
		}
		if row.SQNR != nil {
			fields["sqnr_db"] = number(*row.SQNR)
		}
		records = append(records, fields)
	}
	return writeCSV(w, strings.Fields("name k n scheme recipe group_size weights bits_per_weight sqnr_db max_error clipped flushed"), records)
}
