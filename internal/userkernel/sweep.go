package userkernel

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// MaxConfigurations bounds the combinations of one kernel's sweeps.
const MaxConfigurations = 256

// Sweep is a name, and the values to try for it.
type Sweep struct {
	Name   string
	Values []string
}

var (
	validSweepName  = regexp.MustCompile(`^[A-Za-z_]\w{0,39}$`)
	validSweepValue = regexp.MustCompile(`^[\w.+-]{1,40}$`)
)

// ParseSweep reads NAME=1,2,4 or NAME=1..4.
func ParseSweep(text string) (Sweep, error) {
	name, list, paired := strings.Cut(text, "=")
	s := Sweep{Name: strings.TrimSpace(name)}
	if !paired || !validSweepName.MatchString(s.Name) {
		return s, fmt.Errorf("%q is not a name and its values, like BLOCK=64,128", text)
	}
	values, err := expandRanges(list)
	if err != nil {
		return s, fmt.Errorf("%s: %w", s.Name, err)
	}
	for _, value := range values {
		switch {
		case !validSweepValue.MatchString(value):
			return s, fmt.Errorf("%s: %q is not a number or a word; give one name to each sweep, like BLOCK=64,128", s.Name, value)
		case len(s.Values) == MaxConfigurations:
			return s, fmt.Errorf("%s has more values than the limit of %d", s.Name, MaxConfigurations)
		case !slices.Contains(s.Values, value):
			s.Values = append(s.Values, value)
		}
	}
	return s, nil
}

// expandRanges cuts a range off just past MaxConfigurations, so that the caller reports the excess.
func expandRanges(list string) (values []string, err error) {
	for item := range strings.SplitSeq(list, ",") {
		item = strings.TrimSpace(item)
		from, to, isRange := strings.Cut(item, "..")
		if !isRange {
			values = append(values, item)
			continue
		}
		first, firstErr := strconv.ParseInt(from, 10, 32)
		last, lastErr := strconv.ParseInt(to, 10, 32)
		if firstErr != nil || lastErr != nil || last < first {
			return nil, fmt.Errorf("%.40q is not a rising range of whole numbers, like 0..3", item)
		}
		for number := first; number <= min(last, first+MaxConfigurations); number++ {
			values = append(values, fmt.Sprint(number))
		}
	}
	return values, nil
}

func (k Kernel) sweepNamed(name string) int {
	return slices.IndexFunc(k.Sweeps, func(s Sweep) bool { return s.Name == name })
}

// WithSweep adds a sweep from the command line, replacing any `sweep` directive of that name. It reports
// false, and changes nothing, for a kernel that never uses the name.
func (k Kernel) WithSweep(s Sweep) (_ Kernel, applies bool, err error) {
	k.Sweeps = slices.Clone(k.Sweeps)
	if at := k.sweepNamed(s.Name); at >= 0 {
		k.Sweeps[at] = s
		return k, true, k.checkSweeps()
	}
	applies, err = k.hasName(s.Name)
	if err != nil || !applies {
		return k, false, err
	}
	k.Sweeps = append(k.Sweeps, s)
	return k, true, k.checkSweeps()
}

// hasName looks for an identifier in the directives, the source and the user's headers.
func (k Kernel) hasName(name string) (bool, error) {
	word := wholeWord(name)
	for _, value := range k.Directives {
		if word.MatchString(value) {
			return true, nil
		}
	}
	if k.kind() != source && k.kind() != script {
		return false, nil
	}
	texts, _, err := k.sourceTexts()
	return slices.ContainsFunc(texts, word.Match), err
}

func wholeWord(name string) *regexp.Regexp { return regexp.MustCompile(`\b` + name + `\b`) }

func (k Kernel) checkSweeps() error {
	combinations := 1
	for _, s := range k.Sweeps {
		combinations *= len(s.Values)
		if combinations > MaxConfigurations {
			return fmt.Errorf("%s: its sweeps make more combinations than the limit of %d", k.Path, MaxConfigurations)
		}
		if slices.ContainsFunc(k.Options, func(o string) bool { return strings.HasPrefix(o+"=", "-D"+s.Name+"=") }) {
			return fmt.Errorf("%s: %s is swept, so -D cannot set it: use --sweep %[2]s=VALUE", k.Path, s.Name)
		}
	}
	return nil
}

// setting is one value of a sweep.
type setting struct{ name, value string }

// settings is one configuration: a value for each sweep. A kernel without sweeps has one, which is empty.
type settings []setting

func (s settings) String() string {
	pairs := make([]string, len(s))
	for i, each := range s {
		pairs[i] = each.name + "=" + each.value
	}
	return strings.Join(pairs, " ")
}

// combine is the Cartesian product of the sweeps, with the last one varying fastest.
func combine(sweeps []Sweep) []settings {
	all := []settings{nil}
	for _, s := range sweeps {
		var longer []settings
		for _, start := range all {
			for _, value := range s.Values {
				longer = append(longer, append(slices.Clip(start), setting{s.Name, value}))
			}
		}
		all = longer
	}
	return all
}
