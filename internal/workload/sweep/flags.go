package sweep

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
)

// Flag is one of a workload's own flags. Backquotes in Usage name its value.
type Flag struct {
	Name, Usage, Default string
	// CPUDefault replaces Default on the CPU, where a run should also end in seconds.
	CPUDefault string
	// Choices lists the words that the flag takes. The first is the default, unless Default is set.
	Choices []string
	// OrFile says that it also takes a path in their place.
	OrFile bool
	// OmitsDefault says that a case with the default value has no such parameter.
	OmitsDefault bool
}

// NamesFile reports whether the value of a flag with OrFile is a path, and no list of its choices.
func (f Flag) NamesFile(value string) bool {
	first, _, _ := strings.Cut(value, ",")
	return f.OrFile && value != "" && !slices.Contains(f.Choices, strings.ToLower(strings.TrimSpace(first)))
}

// Help is the usage with the choices.
func (f Flag) Help() string {
	if len(f.Choices) == 0 {
		return f.Usage
	}
	help := f.Usage + ": " + strings.Join(f.Choices, ", ")
	if f.OrFile {
		help += ", or a file"
	}
	return help
}

// DefaultOn is the flag's value when the user gives none.
func (f Flag) DefaultOn(cpu bool) string {
	switch {
	case len(f.Choices) > 0:
		return cmp.Or(f.Default, f.Choices[0])
	case cpu:
		return cmp.Or(f.CPUDefault, f.Default)
	}
	return f.Default
}

// Values is a workload's flags as the user typed them.
type Values struct {
	flags []Flag
	given map[string]string
	cpu   bool
	// lacksFP4Cores is nil where the device is not known.
	lacksFP4Cores func() bool
}

// NewValues holds the given values of flags, with the defaults of the CPU or of a GPU for the rest.
func NewValues(flags []Flag, given map[string]string, cpu bool) Values {
	return Values{flags: flags, given: given, cpu: cpu}
}

// AskingGPU lets defaults depend on the GPU. It is asked only when one does, as the driver is slow to start.
func (v Values) AskingGPU(lacksFP4Cores func() bool) Values {
	v.lacksFP4Cores = lacksFP4Cores
	return v
}

// LacksFP4Cores reports whether the cases will run on a GPU without FP4 tensor cores.
func (v Values) LacksFP4Cores() bool { return v.lacksFP4Cores != nil && v.lacksFP4Cores() }

func (v Values) flag(name string) Flag {
	return v.flags[slices.IndexFunc(v.flags, func(f Flag) bool { return f.Name == name })]
}

// Given reports whether the user set the flag.
func (v Values) Given(name string) bool {
	_, given := v.given[name]
	return given
}

// Text is the flag's value or its default.
func (v Values) Text(name string) string {
	if v.Given(name) {
		return v.given[name]
	}
	return v.flag(name).DefaultOn(v.cpu)
}

// Int is the value of a flag that holds one valid number.
func (v Values) Int(name string) int64 {
	value, _ := strconv.ParseInt(v.Text(name), 10, 64)
	return value
}

// With overrides flags, as if the user had given them. An empty value restores the default.
func (v Values) With(flags map[string]string) Values {
	given := map[string]string{}
	maps.Copy(given, v.given)
	for name, value := range flags {
		given[name] = value
		if value == "" {
			delete(given, name)
		}
	}
	v.given = given
	return v
}

// at narrows each of the user's lists to its value in one case of the sweep.
func (v Values) at(point Case) Values {
	narrowed := map[string]string{}
	for name := range v.given {
		narrowed[name] = cmp.Or(point.Path(name), point.Text(name))
		if flag := v.flag(name); flag.OmitsDefault {
			narrowed[name] = cmp.Or(narrowed[name], flag.DefaultOn(v.cpu))
		}
	}
	return v.With(narrowed)
}

// Counts reads a flag as a list of counts.
func (v Values) Counts(name string, parse func(string) ([]int64, error)) Axis {
	counts, err := parse(v.Text(name))
	if err != nil {
		return Axis{Err: fmt.Errorf("--%s: %w", name, err)}
	}
	return Along(name, counts...)
}

// Choices reads a flag as a list of its choices.
func (v Values) Choices(name string) Axis {
	allowed := v.flag(name).Choices
	var chosen []string
	for word := range strings.SplitSeq(v.Text(name), ",") {
		word = strings.ToLower(strings.TrimSpace(word))
		if !slices.Contains(allowed, word) {
			return Axis{Err: fmt.Errorf("--%s: %q is not one of %s", name, word, strings.Join(allowed, ", "))}
		}
		if !slices.Contains(chosen, word) {
			chosen = append(chosen, word)
		}
	}
	return Along(name, chosen...)
}
