package report

import (
	"strconv"
	"strings"
	"unicode"
)

// Plain spells out control and direction characters, so that text from a user's file cannot drive a terminal.
func Plain(text string) string {
	var plain strings.Builder
	for _, r := range text {
		if unicode.IsGraphic(r) {
			plain.WriteRune(r)
		} else {
			plain.WriteString(strings.Trim(strconv.QuoteRuneToASCII(r), "'"))
		}
	}
	return plain.String()
}

// markdownEscapes covers emphasis, code, links, images, tables, HTML and mathematics,
// and what GitHub would turn into a link or a mention.
var markdownEscapes = strings.NewReplacer(
	`\`, `\\`, "`", "\\`", `*`, `\*`, `_`, `\_`, `~`, `\~`, `[`, `\[`, `]`, `\]`, `|`, `\|`, `#`, `\#`, `$`, `\$`,
	`<`, `&lt;`, `>`, `&gt;`, `&`, `&amp;`,
	`://`, `\://`, `www.`, `www\.`, `@`, `@&#8203;`,
)

// Markdown is Plain for a markdown cell or line.
func Markdown(text string) string { return markdownEscapes.Replace(Plain(text)) }

func escapeAll(texts []string, escape func(string) string) []string {
	escaped := make([]string, len(texts))
	for i, text := range texts {
		escaped[i] = escape(text)
	}
	return escaped
}
