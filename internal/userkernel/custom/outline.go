package custom

import (
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strconv"

	"github.com/fp4bench/fp4bench/internal/gpu/device"
	"github.com/fp4bench/fp4bench/internal/userkernel"
	"github.com/fp4bench/fp4bench/internal/userkernel/python"
	"github.com/fp4bench/fp4bench/internal/workload"
	"github.com/fp4bench/fp4bench/internal/workload/count"
	"github.com/fp4bench/fp4bench/internal/workload/sweep"
)

// mostVettedBytes is the largest edge case that is tried on the CPU before it is chosen.
const mostVettedBytes = 4 << 20

// outline is a definition as the parent process knows it: sizes and shapes, and no values.
type outline struct {
	process    *python.Process
	definition *workload.Definition
	defaults   sweep.Case
	imports    []string
	// Python's answers, by case.
	shapes map[string]answer
	vetted map[string]error
}

type answer struct {
	shapes
	err error
}

func (o *outline) call(method string, args python.Args, result any) error {
	args["path"] = absolute(o.definition.Path)
	err := o.process.Call("custom."+method, args, result)
	if o.process.Err() != nil {
		return fmt.Errorf("%s: %w", o.definition.Path, err)
	}
	return err
}

func (o *outline) load() (err error) {
	o.shapes, o.vetted = map[string]answer{}, map[string]error{}
	var defined struct {
		Sizes []struct {
			Name    string
			Default int64
		}
	}
	if err := o.call("define", python.Args{"source": o.definition.Text, "outline": true}, &defined); err != nil {
		return err
	}
	for _, size := range defined.Sizes {
		o.defaults.Params = append(o.defaults.Params, sweep.P(size.Name, size.Default))
	}
	if _, err := o.shapesOf(o.defaults); err != nil {
		return inCase(err, o.defaults)
	}
	if err := o.call("imports", python.Args{}, &o.imports); err != nil {
		return err
	}
	for i, path := range o.imports {
		o.imports[i] = filepath.Join(filepath.Dir(o.definition.Path), path)
	}
	o.definition.SHA256, err = hash(o.definition, o.imports)
	return err
}

func (o *outline) shapesOf(c sweep.Case) (shapes, error) {
	a, known := o.shapes[c.String()]
	if !known {
		a.err = o.call("shapes", python.Args{"sizes": sizesOf(c)}, &a.shapes)
		o.shapes[c.String()] = a
	}
	return a.shapes, a.err
}

func (o *outline) workload() *workload.Workload {
	w := &workload.Workload{Name: o.definition.Name, Summary: o.definition.Path, Definition: o.definition, Cases: o.cases, EdgeCases: o.edgeCases}
	for _, size := range o.defaults.Params {
		w.Flags = append(w.Flags, sweep.Flag{Name: size.Name, Default: size.Value})
	}
	for _, builtin := range Builtins {
		w.Variants = append(w.Variants, userkernel.BuiltinOf(o.definition, builtin.Name).Variant())
	}
	w.Search = o.search()
	w.Open = func(c sweep.Case, dev device.Device, _ uint64) (workload.Problem, error) {
		// The search for edge cases takes any error for a size that the definition refuses.
		if err := o.process.Err(); err != nil {
			return nil, fmt.Errorf("%s: %w", o.definition.Path, err)
		}
		found, err := o.shapesOf(c)
		return &problem{shapes: found, dev: dev}, inCase(err, c)
	}
	return w
}

// inCase adds the sizes to an error of the definition's.
func inCase(err error, c sweep.Case) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%w (with %s)", err, c)
}

func (o *outline) cases(v sweep.Values) ([]sweep.Case, error) {
	var axes []sweep.Axis
	for _, size := range o.defaults.Params {
		values, err := count.ParseList(v.Text(size.Name))
		if err != nil {
			return nil, fmt.Errorf("--set %s: %w", size.Name, err)
		}
		axes = append(axes, sweep.Along(size.Name, values...))
	}
	cases, err := sweep.Combine(axes...)
	for i := range cases {
		cases[i].InputFiles = append([]string{o.definition.Path}, o.imports...)
	}
	return cases, err
}

func (o *outline) search() sweep.Search {
	return sweep.Search{Kinds: func() []sweep.Case { return []sweep.Case{o.defaults} }, Targets: o.targets, Validate: o.validate}
}

// edgeCases is the default case, and the nearest to each target that the definition takes.
func (o *outline) edgeCases(bool) []sweep.Case {
	found := o.search().Find(sweep.Requirement{Unmet: func(sweep.Case) int { return 0 }})
	return append(slices.DeleteFunc(found, func(c sweep.Case) bool { return c.String() == o.defaults.String() }), o.defaults)
}

// targets start from the defaults, which are valid. Then all sizes are 1, small, or ragged, and each alone is 1.
func (*outline) targets(defaults sweep.Case) []map[string]int64 {
	const smallSize = 37
	usual, least, small, ragged := sizesOf(defaults), map[string]int64{}, map[string]int64{}, map[string]int64{}
	for name, size := range usual {
		ragged[name] = max(size*3/4|1, 3)
		least[name], small[name] = 1, min(ragged[name]/2|1, smallSize)
	}
	targets := []map[string]int64{usual, least, small, ragged}
	for _, size := range defaults.Params {
		single := maps.Clone(ragged)
		single[size.Name] = 1
		targets = append(targets, single)
	}
	return targets
}

// validate refuses sizes at which the definition raises, or would not test a kernel, as a softmax of one column.
func (o *outline) validate(c sweep.Case) error {
	found, err := o.shapesOf(c)
	if err != nil || found.BytesMoved() > mostVettedBytes || c.String() == o.defaults.String() {
		return err
	}
	err, known := o.vetted[c.String()]
	if !known {
		err = o.call("open", python.Args{"sizes": sizesOf(c), "seed": 0}, nil)
		o.vetted[c.String()] = err
	}
	return err
}

func sizesOf(c sweep.Case) map[string]int64 {
	sizes := map[string]int64{}
	for _, p := range c.Params {
		sizes[p.Name], _ = strconv.ParseInt(p.Value, 10, 64)
	}
	return sizes
}
