// Package report renders results and comparisons. It never touches a device.
package report

import (
	"encoding/json"
	"io"
	"slices"

	"github.com/fp4bench/fp4bench/internal/result/compare"
)

// Format is one way to render.
type Format struct {
	Name       string
	Runs       func(io.Writer, Runs) error
	Comparison func(io.Writer, *compare.Comparison) error
}

// Formats begins with the default.
var Formats = []Format{
	{"table", func(w io.Writer, r Runs) error { return r.document().writeText(w) }, writeComparisonText},
	{"markdown", func(w io.Writer, r Runs) error { return r.document().writeMarkdown(w) }, writeComparisonMarkdown},
	{"json", writeRunsJSON, func(w io.Writer, c *compare.Comparison) error { return writeJSON(w, c) }},
	{"csv", writeRunsCSV, writeComparisonCSV},
	{"gobench", writeRunsGobench, writeComparisonGobench},
	{"html", writeHTML, writeComparisonHTML},
}

// FormatNames lists all the formats, or only those of the commands that run cases, which have no HTML.
func FormatNames(all bool) (names []string) {
	for _, format := range Formats {
		if all || format.Name != "html" {
			names = append(names, format.Name)
		}
	}
	return names
}

// FormatNamed takes one of FormatNames.
func FormatNamed(name string) Format { return Formats[slices.Index(FormatNames(true), name)] }

// writeRunsJSON writes a single run as a plain result file, which can be loaded again.
func writeRunsJSON(w io.Writer, r Runs) error {
	if len(r.Files) == 1 {
		return r.Files[0].Write(w)
	}
	return writeJSON(w, r.Files)
}

func writeJSON(w io.Writer, value any) error {
	encoder := json.NewEncoder(w)
	encoder.SetIndent("", "  ")
	return encoder.Encode(value)
}
