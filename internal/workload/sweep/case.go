// Package sweep turns a workload's flags into cases: one for each combination of their values.
package sweep

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/fp4bench/fp4bench/internal/result"
)

// MaxCases is the most cases in one sweep.
const MaxCases = 4096

// Param is one of a workload's flags with a single value.
type Param struct {
	Name, Value string
	// Path is the file or folder behind it, if any. Value is then only a name, so that results from two checkouts match.
	Path string `json:",omitempty"`
}

// P makes a Param of a number or a word.
func P(name string, value any) Param { return Param{Name: name, Value: fmt.Sprint(value)} }

// Case is one point of a sweep. It is plain data, so that it can be sent to another process.
type Case struct {
	Params []Param
	// Workload is set only for a layer that a different workload runs than the model's other layers.
	Workload string `json:",omitempty"`
	// Only, if set, is the one variant that can run a model's layer. It runs whichever variants were asked for.
	Only string `json:",omitempty"`
	// InputFiles lists the files that hold the input, or that describe the model.
	InputFiles []string
	// Models lists the models that have a layer of this shape. They are no part of a row's identity.
	Models []result.Model
	// Warnings says where a real layer does not run as its checkpoint asks.
	Warnings []string `json:",omitempty"`
}

// Absorb makes the case also stand for the models of another with the same parameters.
func (c *Case) Absorb(same Case) {
	c.Models = append(slices.Clip(c.Models), same.Models...)
	c.Warnings = append(slices.Clip(c.Warnings), same.Warnings...)
	if c.Only != same.Only {
		c.Only = ""
	}
	if !slices.Equal(c.InputFiles, same.InputFiles) {
		c.InputFiles = slices.Concat(c.InputFiles, same.InputFiles)
	}
}

// Files lists the user's files that the case came from.
func (c Case) Files() (files []string) {
	for _, p := range c.Params {
		if p.Path != "" {
			files = append(files, p.Path)
		}
	}
	return append(files, c.InputFiles...)
}

// NewCase makes a case of the parameters.
func NewCase(params ...Param) Case { return Case{Params: params} }

// String shows the parameters as flag=value pairs joined by slashes.
func (c Case) String() string {
	pairs := make([]string, len(c.Params))
	for i, p := range c.Params {
		pairs[i] = p.Name + "=" + p.Value
	}
	return strings.Join(pairs, "/")
}

// Map holds the parameters by name.
func (c Case) Map() map[string]string {
	params := map[string]string{}
	for _, p := range c.Params {
		params[p.Name] = p.Value
	}
	return params
}

// With is the case with another value for one of its parameters.
func (c Case) With(name string, value any) Case {
	c.Params = slices.Clone(c.Params)
	c.Params[slices.IndexFunc(c.Params, func(p Param) bool { return p.Name == name })] = P(name, value)
	return c
}

func (c Case) param(name string) Param {
	if i := slices.IndexFunc(c.Params, func(p Param) bool { return p.Name == name }); i >= 0 {
		return c.Params[i]
	}
	return Param{}
}

// Text is a parameter's value, or "" if the case has none by that name.
func (c Case) Text(name string) string { return c.param(name).Value }

// Path is the file or folder behind a parameter, or "".
func (c Case) Path(name string) string { return c.param(name).Path }

// Int is a numeric parameter's value, or 0 if the case has none by that name.
func (c Case) Int(name string) int64 {
	value, _ := strconv.ParseInt(c.Text(name), 10, 64)
	return value
}

// Axis is one dimension of a sweep. Each point sets one parameter or a few.
type Axis struct {
	Points [][]Param
	Err    error
}

// Along makes an axis of one parameter's values.
func Along[T any](name string, values ...T) Axis {
	var axis Axis
	for _, value := range values {
		axis.Points = append(axis.Points, []Param{P(name, value)})
	}
	return axis
}

// Combine is every combination of the axes' points, with the last axis changing fastest.
func Combine(axes ...Axis) ([]Case, error) {
	total := 1.0
	for _, axis := range axes {
		if axis.Err != nil {
			return nil, axis.Err
		}
		total *= float64(len(axis.Points))
	}
	if total > MaxCases {
		return nil, fmt.Errorf("this sweep has %.0f cases, and the limit is %d: shorten the lists", total, MaxCases)
	}
	return Grid(axes...), nil
}

// Grid is Combine for axes that are written in the source and need no validation.
func Grid(axes ...Axis) []Case {
	cases := []Case{{}}
	for _, axis := range axes {
		var longer []Case
		for _, c := range cases {
			for _, point := range axis.Points {
				longer = append(longer, NewCase(slices.Concat(c.Params, point)...))
			}
		}
		cases = longer
	}
	return cases
}
