package manifest

import (
	"regexp"
	"strings"
)

// SourceHash is the SHA-256 of a CUDA source without its comments, so that editing one needs no rebuild.
// It ignores line numbers, and so must the build: no -lineinfo, __LINE__ or assert.
func SourceHash(source []byte) string { return Hash([]byte(withoutComments(string(source)))) }

var (
	lineSplices = strings.NewReplacer("\\\n", "", "\\\r\n", "")
	// token matches a C++ preprocessing token that may hide a comment marker or a quote, or else one character.
	token = regexp.MustCompile(`^(?:` + strings.Join([]string{
		`//[^\n]*`,
		`/\*(?s:.*?)\*/`,
		`#[ \t]*include[ \t]*<[^>\n]*>`,
		`"(?:\\.|[^"\\\n])*"`,
		`'(?:\\.|[^'\\\n])*'`,
		`\d(?:'?\w|\.)*`, // the ' in 1'000 opens no character literal
		`\w+`,
		`(?s:.)`,
	}, "|") + `)`)
	rawStringStart = regexp.MustCompile(`^(?:u8|[uUL])?R"`)
)

// withoutComments replaces each run of comments and white space with one space, or with a newline where it
// begins or ends a preprocessor directive.
func withoutComments(source string) string {
	rest := lineSplices.Replace(source)
	var code strings.Builder
	atLineStart, inDirective, afterSpace := true, false, false
	for rest != "" {
		if rawStringStart.MatchString(rest) {
			return source // a raw string has other rules for quotes and line splices, so every byte counts
		}
		next := token.FindString(rest)
		rest = rest[len(next):]
		switch {
		case next == "\n":
			atLineStart, afterSpace = true, true
			continue
		case isBlank(next):
			afterSpace = true
			continue
		}
		startsDirective := atLineStart && next[0] == '#'
		switch {
		case code.Len() == 0:
		case startsDirective || atLineStart && inDirective:
			code.WriteByte('\n')
		case afterSpace:
			code.WriteByte(' ')
		}
		code.WriteString(next)
		inDirective = startsDirective || inDirective && !atLineStart
		atLineStart, afterSpace = false, false
	}
	return code.String()
}

func isBlank(token string) bool {
	return strings.HasPrefix(token, "//") || strings.HasPrefix(token, "/*") || strings.Trim(token, " \t\r") == ""
}
