// Package report renders results. It never touches a device.
package report

import (
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/fp4bench/fp4bench/internal/result"
)

// Format is one way to render a result file.
type Format struct {
	Name   string
	Render func(io.Writer, *result.File) error
}

// Formats begins with the default.
var Formats = []Format{
	{"table", func(w io.Writer, f *result.File) error { return resultDocument(f).writeText(w) }},
	{"markdown", func(w io.Writer, f *result.File) error { return resultDocument(f).writeMarkdown(w) }},
	{"json", func(w io.Writer, f *result.File) error { return f.Write(w) }},
}

// FormatNames lists the formats' names.
func FormatNames() []string {
	names := make([]string, len(Formats))
	for i, format := range Formats {
		names[i] = format.Name
	}
	return names
}

// FindFormat is the format of that name.
func FindFormat(name string) (Format, error) {
	if i := slices.Index(FormatNames(), name); i >= 0 {
		return Formats[i], nil
	}
	return Format{}, fmt.Errorf("%q is not one of %s", name, strings.Join(FormatNames(), ", "))
}
