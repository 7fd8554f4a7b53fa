package report

import (
	"bytes"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/mitchellh/go-wordwrap"
	"github.com/olekukonko/tablewriter"
	"github.com/olekukonko/tablewriter/pkg/twwidth"
	"github.com/olekukonko/tablewriter/renderer"
	"github.com/olekukonko/tablewriter/tw"
)

// TextWidth is where prose wraps. Tables are built to fit it too.
const TextWidth = 80

func (d document) writeText(w io.Writer) error {
	var out bytes.Buffer
	for i, s := range d {
		s = s.withPrecisionFitted()
		if i > 0 {
			out.WriteString("\n")
		}
		if s.title != "" {
			writeWrapped(&out, s.title)
		}
		for part, s := range s.narrowed() {
			if part > 0 {
				out.WriteString("\n")
			}
			if err := s.writeTextTable(&out); err != nil {
				return err
			}
		}
		for _, note := range s.notes {
			writeWrapped(&out, note)
		}
	}
	_, err := out.WriteTo(w)
	return err
}

func writeWrapped(out *bytes.Buffer, text string) {
	fmt.Fprintln(out, strings.ReplaceAll(wordwrap.WrapString(Plain(text), TextWidth-2), "\n", "\n  "))
}

// narrowed splits a table between its columns into parts that fit TextWidth.
func (s section) narrowed() []section {
	if s.keyColumns == 0 {
		return []section{s}
	}
	for i := range s.columns {
		if s.widthOf(i+1) > TextWidth && i > s.keyColumns {
			return append([]section{s.without(i, len(s.columns))}, s.without(s.keyColumns, i).narrowed()...)
		}
	}
	return []section{s}
}

// widthOf is the width of that many leading columns, with a space on each side of each.
func (s section) widthOf(columns int) (width int) {
	const padding = 2
	for i, c := range s.columns[:columns] {
		widest := twwidth.Width(Plain(c.header))
		for _, row := range s.rows {
			widest = max(widest, twwidth.Width(Plain(row[i])))
		}
		width += widest + padding
	}
	return width
}

// without leaves out a range of columns.
func (s section) without(first, end int) section {
	s.columns, s.rows = slices.Concat(s.columns[:first], s.columns[end:]), slices.Clone(s.rows)
	for i, row := range s.rows {
		s.rows[i] = slices.Concat(row[:first], row[end:])
	}
	return s
}

func (s section) writeTextTable(out *bytes.Buffer) error {
	if len(s.rows) == 0 {
		return nil
	}
	headers, alignment := make([]string, len(s.columns)), make(tw.Alignment, len(s.columns))
	for i, c := range s.columns {
		headers[i], alignment[i] = Plain(c.header), tw.AlignLeft
		if c.numeric {
			alignment[i] = tw.AlignRight
		}
	}
	// A table that cannot be split gets less padding.
	padding := tw.PaddingDefault
	if s.widthOf(len(s.columns)) > TextWidth {
		padding.Right = ""
	}
	var text strings.Builder
	table := tablewriter.NewTable(&text,
		tablewriter.WithRenderer(renderer.NewBlueprint(tw.Rendition{
			Borders:  tw.BorderNone,
			Symbols:  tw.NewSymbols(tw.StyleASCII),
			Settings: tw.Settings{Separators: tw.Separators{BetweenColumns: tw.Off}},
		})),
		tablewriter.WithHeaderAutoFormat(tw.Off),
		tablewriter.WithHeaderAutoWrap(tw.WrapNone),
		tablewriter.WithRowAutoWrap(tw.WrapNone),
		tablewriter.WithPadding(padding),
		tablewriter.WithAlignment(alignment),
		tablewriter.WithEastAsian(tw.Off),
	)
	table.Header(headers)
	for _, row := range s.rows {
		if err := table.Append(escapeAll(row, Plain)); err != nil {
			return err
		}
	}
	if err := table.Render(); err != nil {
		return err
	}
	for line := range strings.Lines(text.String()) {
		fmt.Fprintln(out, strings.TrimRight(line, " \n"))
	}
	return nil
}
