package report

import (
	"bytes"
	"fmt"
	"io"
	"strings"

	"github.com/mitchellh/go-wordwrap"
	"github.com/olekukonko/tablewriter"
	"github.com/olekukonko/tablewriter/renderer"
	"github.com/olekukonko/tablewriter/tw"
)

// textWidth is where prose wraps. Tables are built to fit it too.
const textWidth = 80

// document is what the terminal and markdown both show. Its strings are raw; each writer escapes them.
type document []section

// section is a title, a table and notes, each of them optional.
type section struct {
	title   string
	columns []column
	rows    [][]string
	notes   []string
	// foldedAs, if set, is the line that markdown hides the section behind.
	foldedAs string
}

type column struct {
	header  string
	numeric bool
}

func (d document) writeText(w io.Writer) error {
	var out bytes.Buffer
	for i, s := range d {
		if i > 0 {
			out.WriteString("\n")
		}
		if s.title != "" {
			fmt.Fprintln(&out, Plain(s.title))
		}
		if err := s.writeTextTable(&out); err != nil {
			return err
		}
		for _, note := range s.notes {
			fmt.Fprintln(&out, strings.ReplaceAll(wordwrap.WrapString(Plain(note), textWidth-2), "\n", "\n  "))
		}
	}
	_, err := out.WriteTo(w)
	return err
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

func (d document) writeMarkdown(w io.Writer) error {
	var blocks []string
	for _, s := range d {
		if s.foldedAs != "" {
			blocks = append(blocks, "<details><summary>"+Markdown(s.foldedAs)+"</summary>\n")
		}
		if s.title != "" {
			blocks = append(blocks, "**"+Markdown(strings.TrimSpace(s.title))+"**\n")
		}
		if len(s.rows) > 0 {
			blocks = append(blocks, s.markdownTable())
		}
		if len(s.notes) > 0 {
			blocks = append(blocks, "- "+strings.Join(escapeAll(s.notes, Markdown), "\n- ")+"\n")
		}
		if s.foldedAs != "" {
			blocks = append(blocks, "</details>\n")
		}
	}
	_, err := io.WriteString(w, strings.Join(blocks, "\n"))
	return err
}

func markdownLine(cells []string) string { return "| " + strings.Join(cells, " | ") + " |\n" }

func (s section) markdownTable() string {
	headers, rules := make([]string, len(s.columns)), make([]string, len(s.columns))
	for i, c := range s.columns {
		headers[i], rules[i] = Markdown(c.header), "---"
		if c.numeric {
			rules[i] = "---:"
		}
	}
	var table strings.Builder
	table.WriteString(markdownLine(headers) + markdownLine(rules))
	for _, row := range s.rows {
		table.WriteString(markdownLine(escapeAll(row, Markdown)))
	}
	return table.String()
}
