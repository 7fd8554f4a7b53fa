package result

import (
	"maps"
	"slices"
	"strconv"
)

// Implied reports whether a run from before a parameter existed can be taken to have had this value of it.
type Implied func(workload, param, value string) bool

// Line is one row across several files. It holds nil for a file without the row.
type Line []*Row

// Row is the line's row in the last file that has it, which is likely to know the most parameters.
func (l Line) Row() *Row {
	for _, row := range slices.Backward(l) {
		if row != nil {
			return row
		}
	}
	return nil
}

// Match lines up the rows of several files, in the order that they first appear. A parameter that
// some file lacks is ignored where it has its implied value, unless two rows would then collide.
func Match(files []*File, implied Implied) []Line {
	everywhere := paramsEverywhere(files)
	var lines []Line
	lineOf := map[string]int{}
	for i, f := range files {
		identities, sharing := make([]string, len(f.Results)), map[string]int{}
		for j, row := range f.Results {
			identities[j] = row.identity(func(param string) bool {
				return !everywhere[row.Workload][param] && implied(row.Workload, param, row.Params[param])
			})
			sharing[identities[j]]++
		}
		for j, identity := range identities {
			if sharing[identity] > 1 {
				identity = f.Results[j].identity(nil)
			}
			if _, seen := lineOf[identity]; !seen {
				lineOf[identity], lines = len(lines), append(lines, make(Line, len(files)))
			}
			lines[lineOf[identity]][i] = &f.Results[j]
		}
	}
	return lines
}

// paramsEverywhere holds, by workload, the parameters that occur in every file with that workload.
func paramsEverywhere(files []*File) map[string]map[string]bool {
	everywhere := map[string]map[string]bool{}
	for _, f := range files {
		here := map[string]map[string]bool{}
		for _, row := range f.Results {
			if here[row.Workload] == nil {
				here[row.Workload] = map[string]bool{}
			}
			for param := range row.Params {
				earlier := everywhere[row.Workload]
				here[row.Workload][param] = earlier == nil || earlier[param]
			}
		}
		maps.Copy(everywhere, here)
	}
	return everywhere
}

// identity is equal for rows of one workload, variant and set of parameters, less those ignored.
func (r Row) identity(ignored func(param string) bool) string {
	text := strconv.AppendQuote(strconv.AppendQuote(nil, r.Workload), r.Variant)
	for _, param := range slices.Sorted(maps.Keys(r.Params)) {
		if ignored == nil || !ignored(param) {
			text = strconv.AppendQuote(strconv.AppendQuote(text, param), r.Params[param])
		}
	}
	return string(text)
}
