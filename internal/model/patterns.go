package model

import (
	"fmt"
	"iter"
	"maps"
	"path"
	"regexp/syntax"
	"slices"
	"strings"
	"time"
	"unicode"

	"github.com/dlclark/regexp2/v2"
)

// matcher reports whether a pattern in the quantization config matches a module's name.
type matcher func(name string) bool

// regexSigns are the metacharacters of a regular expression, except the dot, which plain names have too.
const regexSigns = `\*+?()[]{}|^$`

func sortedKeys[V any](m map[string]V) []string { return slices.Sorted(maps.Keys(m)) }

// lineage yields a module's name, and then its ancestors' names.
func lineage(name string) iter.Seq[string] {
	return func(yield func(string) bool) {
		for name != "" && yield(name) {
			name = name[:max(strings.LastIndexByte(name, '.'), 0)]
		}
	}
}

// maxPatternTime bounds the matching of all a config's regular expressions, which may backtrack.
const maxPatternTime = 5 * time.Second

// regex matches from the start of a name, as Python's re.match does. It uses regexp2, as Go's regexp has no look-ahead.
func (q *Quantization) regex(expression string) matcher {
	compiled, err := regexp2.Compile("^(?:" + strings.ReplaceAll(expression, "(?P<", "(?<") + ")")
	if err != nil {
		q.fail(fmt.Errorf("%.80q in %s is not a regular expression", expression, q.quantConfigName()))
		return func(string) bool { return false }
	}
	compiled.MatchTimeout = time.Second
	mayMatch := prefilter(expression)
	return func(name string) bool {
		if !mayMatch(name) || q.err != nil {
			return false
		}
		start := time.Now()
		matches, err := compiled.MatchString(name)
		q.patternTime += time.Since(start)
		if err != nil || q.patternTime > maxPatternTime {
			q.fail(fmt.Errorf("%.80q in %s takes too long to match", expression, q.quantConfigName()))
		}
		return matches
	}
}

// lookArounds turns each look-around into a group that may be empty, which regexp/syntax can parse.
var lookArounds = strings.NewReplacer("(?=", "(?:|", "(?!", "(?:|", "(?<=", "(?:|", "(?<!", "(?:|")

// prefilter rejects a name that lacks the literals of an expression. Thousands of patterns on thousands of experts
// would otherwise take minutes.
func prefilter(expression string) matcher {
	parsed, err := syntax.Parse(lookArounds.Replace(expression), syntax.Perl)
	if err != nil {
		return anyName
	}
	return literalsOf(parsed)
}

func anyName(string) bool { return true }

func literalsOf(re *syntax.Regexp) matcher {
	// Patterns usually differ only in a layer or expert index, so literals with digits are tried first.
	subs := slices.Clone(re.Sub)
	slices.SortStableFunc(subs, func(a, b *syntax.Regexp) int { return digitsIn(b) - digitsIn(a) })
	var parts []matcher
	for _, sub := range subs {
		parts = append(parts, literalsOf(sub))
	}
	switch literal := string(re.Rune); {
	case re.Op == syntax.OpLiteral && re.Flags&syntax.FoldCase == 0:
		return func(name string) bool { return strings.Contains(name, literal) }
	case re.Op == syntax.OpAlternate:
		return func(name string) bool { return anyOf(parts, name) }
	case re.Op == syntax.OpConcat, re.Op == syntax.OpCapture, re.Op == syntax.OpPlus:
		return func(name string) bool { return !slices.ContainsFunc(parts, func(m matcher) bool { return !m(name) }) }
	}
	return anyName
}

func digitsIn(re *syntax.Regexp) (count int) {
	for _, r := range re.Rune {
		if re.Op == syntax.OpLiteral && unicode.IsDigit(r) {
			count++
		}
	}
	for _, sub := range re.Sub {
		count += digitsIn(sub)
	}
	return count
}

func (q *Quantization) quantConfigName() string {
	return strings.TrimSuffix(strings.TrimSuffix(q.quantConfig.prefix, "."), "'s ")
}

func anyOf(matchers []matcher, name string) bool {
	return slices.ContainsFunc(matchers, func(m matcher) bool { return m(name) })
}

// notConverted follows transformers: an entry matches as a regular expression at the start of a name, or as a suffix.
// transformers treats all of a layer's experts as one module.
func (q *Quantization) notConverted() matcher {
	literal, lengths := map[string]bool{}, map[int]bool{}
	var patterns []matcher
	for _, entry := range q.quantConfig.texts("modules_to_not_convert", "ignored_layers", "llm_int8_skip_modules") {
		if !strings.ContainsAny(entry, regexSigns) {
			literal[entry], lengths[len(entry)] = true, true
			continue
		}
		if strings.HasPrefix(entry, "*") { // a glob, which Python would refuse
			entry = "." + entry
		}
		patterns = append(patterns, q.regex(entry))
	}
	sizes := slices.Collect(maps.Keys(lengths))
	return func(name string) bool {
		experts := name
		if at := strings.Index(name, ".experts."); at >= 0 {
			experts = name[:at+len(".experts")]
		}
		for _, size := range sizes {
			if size <= len(name) && (literal[name[:size]] || literal[name[len(name)-size:]] || literal[experts[max(len(experts)-size, 0):]]) {
				return true
			}
		}
		return anyOf(patterns, name)
	}
}

// ignored follows compressed-tensors: an entry is a module's whole name, or re: and a regular expression.
func (q *Quantization) ignored() matcher {
	named := map[string]bool{}
	var patterns []matcher
	for _, entry := range q.quantConfig.texts("ignore") {
		named[entry] = true
		if expression, isPattern := strings.CutPrefix(entry, "re:"); isPattern {
			patterns = append(patterns, q.regex(expression))
		}
	}
	return func(name string) bool { return named[name] || anyOf(patterns, name) }
}

// globs follows ModelOpt: an entry is a glob that matches the module or one of its ancestors.
func (q *Quantization) globs(entries []string) matcher {
	named := map[string]bool{}
	var patterns []matcher
	for _, entry := range entries {
		named[entry] = true
		if wildcard := strings.IndexAny(entry, "*?["); wildcard >= 0 {
			patterns = append(patterns, func(name string) bool {
				if !strings.HasPrefix(name, entry[:wildcard]) {
					return false
				}
				matches, err := path.Match(entry, name)
				if err != nil {
					q.fail(fmt.Errorf("%.80q in %s is not a pattern", entry, q.quantConfigName()))
				}
				return matches
			})
		}
	}
	return func(name string) bool {
		for module := range lineage(name) {
			if named[module] || anyOf(patterns, module) {
				return true
			}
		}
		return false
	}
}
