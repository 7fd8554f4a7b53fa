package report

import (
	"io"
	"strings"
)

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
