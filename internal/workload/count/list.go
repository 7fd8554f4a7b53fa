package count

import (
	"fmt"
	"regexp"
	"strings"
)

var (
	thousands   = regexp.MustCompile(`^\d{1,3}(,\d{3})+$`)
	paddedGroup = regexp.MustCompile(`\d,0\d\d\b`)
)

// ParseList reads counts and inclusive ranges between commas, such as 1,5,8..16. Repeats are dropped.
func ParseList(text string) ([]int64, error) {
	if paddedGroup.MatchString(text) {
		return nil, ambiguous(text)
	}
	var list []int64
	seen := map[int64]bool{}
	for item := range strings.SplitSeq(text, ",") {
		first, last, err := parseRange(item)
		if err != nil {
			return nil, err
		}
		for n := first; n <= last; n++ {
			if !seen[n] {
				seen[n] = true
				list = append(list, n)
			}
			if len(list) > MaxList {
				return nil, fmt.Errorf("the list holds more than %d values: name the ones you want, like 2^10,2^20", MaxList)
			}
		}
	}
	return list, nil
}

// ParseSizes is ParseList for counts that often run into millions, where 268,435,456 could be one or three.
func ParseSizes(text string) ([]int64, error) {
	if thousands.MatchString(strings.TrimSpace(text)) {
		return nil, ambiguous(text)
	}
	return ParseList(text)
}

func ambiguous(text string) error {
	return fmt.Errorf("%q is ambiguous, because commas separate a list: write %q for one count, or put a space after each comma",
		text, strings.ReplaceAll(text, ",", "_"))
}

func parseRange(text string) (first, last int64, err error) {
	from, to, isRange := strings.Cut(text, "..")
	first, err = Parse(from)
	if err != nil || !isRange {
		return first, first, err
	}
	last, err = Parse(to)
	if err == nil && last < first {
		err = fmt.Errorf("the range %d..%d runs backwards", first, last)
	}
	return first, last, err
}
