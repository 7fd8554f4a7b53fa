package result

import (
	"fmt"
	"path"
	"slices"
	"strings"
)

// Name is how messages and patterns refer to a row: workload/case/variant.
func Name(workload, caseText, variant string) string {
	return strings.Join(slices.DeleteFunc([]string{workload, caseText, variant}, func(s string) bool { return s == "" }), "/")
}

// Pattern picks rows by name. Each of its parts between slashes is a glob that must match one whole
// part of the name, so that gemv/batch=1 cannot also pick batch=16.
type Pattern string

// PatternRule explains a pattern that matched nothing.
const PatternRule = "each part between slashes must match a whole part of a row's name, with * as the wildcard"

// ParsePatterns validates patterns as the user typed them.
func ParsePatterns(texts []string) ([]Pattern, error) {
	patterns := make([]Pattern, len(texts))
	for i, text := range texts {
		for part := range strings.SplitSeq(text, "/") {
			if _, err := path.Match(part, ""); err != nil || part == "" {
				return nil, fmt.Errorf("%q is not a pattern: write parts of a row's name, like tuned or 'cast/dtype=f*'", text)
			}
		}
		patterns[i] = Pattern(text)
	}
	return patterns, nil
}

// Matches reports whether the pattern picks the row of that Name.
func (p Pattern) Matches(name string) bool {
	parts := strings.Split(name, "/")
	for glob := range strings.SplitSeq(string(p), "/") {
		fits := func(part string) bool {
			matched, _ := path.Match(glob, part) // ParsePatterns has checked the syntax
			return matched || glob == part
		}
		if !slices.ContainsFunc(parts, fits) {
			return false
		}
	}
	return true
}

// AnyMatches reports whether one of the patterns picks the row of that Name.
func AnyMatches(patterns []Pattern, name string) bool {
	return slices.ContainsFunc(patterns, func(p Pattern) bool { return p.Matches(name) })
}
