package variants

import (
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"slices"
	"strings"

	"github.com/fp4bench/fp4bench/internal/device"
	"github.com/fp4bench/fp4bench/internal/safetensors"
	"github.com/fp4bench/fp4bench/internal/tensor"
)

// InputFlags let a workload run on a real tensor in place of --size and --dtype.
var InputFlags = []Flag{
	{Name: "input", Usage: "take the input from this safetensors `file`, in its own dtype and shape"},
	{Name: "tensor", Usage: "the `name` of the tensor in --input, if it holds several"},
}

const maxNamesShown = 40

// UsesInput reports whether the user gave either of InputFlags.
func (v Values) UsesInput() bool { return v.Given("input") || v.Given("tensor") }

// InputCases sweeps the axes on the tensor that InputFlags name.
func (v Values) InputCases(axes ...Axis) ([]Case, error) {
	if v.Text("input") == "" {
		return nil, errors.New("--input must name a safetensors file")
	}
	if v.Given("size") || v.Given("dtype") {
		return nil, errors.New("--input brings its own size and dtype: leave out --size and --dtype")
	}
	path := v.Text("input")
	var spec tensor.Spec
	if err := withTensor(path, v.Text("tensor"), func(s tensor.Spec, _ io.Reader) error { spec = s; return nil }); err != nil {
		return nil, err
	}
	point := []Param{P("size", spec.Elements()), P("dtype", spec.DType.Flag()), P("input", filepath.Base(path)), P("tensor", spec.Name)}
	cases, err := Sweep(append(axes, Axis{Points: [][]Param{point}})...)
	for i := range cases {
		cases[i].InputPath = path
	}
	return cases, err
}

// InputSpec describes the tensor named input of a case that has size and dtype parameters.
func (c Case) InputSpec() (spec tensor.Spec, err error) {
	spec = tensor.New("input", tensor.FromFlag(c.Text("dtype")), c.Int("size"))
	if c.InputPath != "" {
		err = withTensor(c.InputPath, c.Text("tensor"), func(s tensor.Spec, _ io.Reader) error { spec.Shape = s.Shape; return nil })
	}
	return spec, err
}

// LoadInput streams the case's real tensor to the device.
func (c Case) LoadInput(dev device.Device, dst device.Buffer) error {
	return withTensor(c.InputPath, c.Text("tensor"), func(_ tensor.Spec, data io.Reader) error {
		return device.WriteFrom(dev, dst, data)
	})
}

func withTensor(path, name string, use func(tensor.Spec, io.Reader) error) (err error) {
	file, err := safetensors.Open(path)
	if err != nil {
		return err
	}
	defer func() {
		if err = errors.Join(err, file.Close()); err != nil {
			err = fmt.Errorf("%s: %w", path, err)
		}
	}()
	if name, err = chooseTensor(file.Names(), name); err != nil {
		return err
	}
	spec, data, err := file.Tensor(name)
	switch {
	case err != nil:
		return err
	case !slices.Contains([]tensor.DType{tensor.BF16, tensor.F16, tensor.F32}, spec.DType):
		return fmt.Errorf("tensor %q has dtype %s: choose a BF16, F16 or F32 one", name, spec.DType)
	case spec.Elements() == 0:
		return fmt.Errorf("tensor %q is empty: its shape is %v", name, spec.Shape)
	}
	return use(spec, data)
}

func chooseTensor(names []string, wanted string) (string, error) {
	switch {
	case slices.Contains(names, wanted):
		return wanted, nil
	case len(names) == 0:
		return "", errors.New("the file holds no tensors")
	case wanted == "" && len(names) == 1:
		return names[0], nil
	case wanted == "":
		return "", fmt.Errorf("the file holds %d tensors, so choose one with --tensor:\n%s", len(names), candidates(names, ""))
	}
	return "", fmt.Errorf("no tensor is named %q, so choose one of these with --tensor:\n%s", wanted, candidates(names, wanted))
}

// candidates lists the names that contain the user's attempt, or all if none does.
func candidates(names []string, attempt string) string {
	near := slices.DeleteFunc(slices.Clone(names), func(name string) bool { return !strings.Contains(name, attempt) })
	if len(near) > 0 && len(names) > maxNamesShown {
		names = near
	}
	list := strings.ReplaceAll(strings.Join(names[:min(len(names), maxNamesShown)], ", "), "\n", `\n`)
	if len(names) > maxNamesShown {
		list += fmt.Sprintf(" and %d more (part of a name narrows the list)", len(names)-maxNamesShown)
	}
	return list
}
