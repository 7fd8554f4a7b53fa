// Package source brings real data into a workload: a tensor of a safetensors file for cast and quantize, which
// otherwise draw Gaussian input, and a checkpoint's layer for gemv, moe and ffn.
package source

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/fp4bench/fp4bench/internal/fileio/hub"
	"github.com/fp4bench/fp4bench/internal/gpu/device"
	"github.com/fp4bench/fp4bench/internal/model/safetensors"
	"github.com/fp4bench/fp4bench/internal/tensor"
	"github.com/fp4bench/fp4bench/internal/workload/sweep"
	"github.com/fp4bench/fp4bench/internal/workload/synth"
)

// Flags let a workload run on a real tensor in place of --size and --dtype.
var Flags = []sweep.Flag{
	{Name: "input", Usage: "take the input from this safetensors `file`, or a folder of them, in its own dtype and shape"},
	{Name: "tensor", Usage: "the `name` of the tensor in --input, if it holds several"},
}

const maxNamesShown = 40

// IsGiven reports whether the user gave either of Flags.
func IsGiven(v sweep.Values) bool { return v.Given("input") || v.Given("tensor") }

// Cases sweeps the axes on the tensor that Flags name.
func Cases(v sweep.Values, axes ...sweep.Axis) ([]sweep.Case, error) {
	if v.Text("input") == "" {
		return nil, errors.New("--input must name a safetensors file, or a folder of them")
	}
	if v.Given("size") || v.Given("dtype") {
		return nil, errors.New("--input brings its own size and dtype: leave out --size and --dtype")
	}
	path := v.Text("input")
	found, err := describe(path, v.Text("tensor"))
	if err != nil {
		return nil, err
	}
	spec := found.Spec
	point := []sweep.Param{
		sweep.P("size", spec.Elements()), sweep.P("dtype", spec.DType.Flag()), {Name: "input", Value: found.label, Path: path}, sweep.P("tensor", spec.Name),
	}
	cases, err := sweep.Combine(append(axes, sweep.Axis{Points: [][]sweep.Param{point}})...)
	for i := range cases {
		cases[i].InputFiles = found.files
	}
	return cases, err
}

// Spec describes the tensor named input of a case that has size and dtype parameters.
func Spec(c sweep.Case) (tensor.Spec, error) {
	if c.Path("input") == "" {
		return tensor.New("input", tensor.FromFlag(c.Text("dtype")), c.Int("size")), nil
	}
	found, err := describe(c.Path("input"), c.Text("tensor"))
	found.Name = "input"
	return found.Spec, err
}

// source is a real tensor, and the files that it comes from.
type source struct {
	tensor.Spec
	// label names the file or the folder in a case.
	label string
	files []string
}

func describe(path, name string) (found source, err error) {
	found.label = filepath.Base(path)
	if info, err := os.Stat(path); err == nil && info.IsDir() {
		found.label = hub.Label(path)
	}
	err = withTensor(path, name, func(folder *safetensors.Folder, spec tensor.Spec, _ io.Reader) error {
		found.Spec, found.files = spec, folder.Files()
		return nil
	})
	return found, err
}

// original names the device buffer that holds the real tensor, from which each pass's input is shuffled.
const original = "original"

// Kept describes the device memory that a real tensor takes, in addition to the passes' inputs.
func Kept(c sweep.Case, spec tensor.Spec) []tensor.Spec {
	if c.Path("input") == "" {
		return nil
	}
	return []tensor.Spec{tensor.New(original, spec.DType, spec.Shape...)}
}

// Load streams the case's real tensor, if it has one, to the device.
func Load(c sweep.Case, dev device.Device, sources device.Buffers) error {
	if c.Path("input") == "" {
		return nil
	}
	return withTensor(c.Path("input"), c.Text("tensor"), func(_ *safetensors.Folder, _ tensor.Spec, data io.Reader) error {
		return device.WriteFrom(dev, sources[original], data)
	})
}

// Original is the real tensor that Load uploaded, if there is one.
func Original(sources device.Buffers) (_ device.Buffer, isReal bool) {
	b, isReal := sources[original]
	return b, isReal
}

// Deviation is the standard deviation of synthetic input.
const Deviation = 6

// Stream is the input's random stream. cast and quantize share it, so one seed gives both the same tensor.
func Stream(seed uint64) synth.Stream { return synth.New(seed, "input") }

// Draw writes each pass's input: from the real tensor, or else normal numbers.
func Draw(dev device.Device, sources device.Buffers, dtype tensor.DType, seed uint64, passes synth.Passes) error {
	if loaded, isReal := Original(sources); isReal {
		return Stream(seed).FillShuffled(dev, sources["input"], loaded, dtype, passes)
	}
	return Stream(seed).FillNormal(dev, sources["input"], dtype, Deviation, passes)
}

func withTensor(path, name string, use func(*safetensors.Folder, tensor.Spec, io.Reader) error) (err error) {
	folder, err := safetensors.OpenFolder(path)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, folder.Close()) }()
	if !folder.Has(name) {
		name, err = chooseTensor(folder.Names(), name)
		if err != nil {
			return fmt.Errorf("%s: %w", path, err)
		}
	}
	spec, data, err := folder.Tensor(name)
	switch {
	case err != nil:
		return err
	case !spec.DType.IsFloat():
		return fmt.Errorf("%s: tensor %q has dtype %s: choose a BF16, F16 or F32 one", path, name, spec.DType)
	case spec.Elements() == 0:
		return fmt.Errorf("%s: tensor %q is empty: its shape is %v", path, name, spec.Shape)
	}
	if err := use(folder, spec, data); err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	return nil
}

// chooseTensor handles a name that matches no tensor. If none was given and there is only one tensor, it picks that
// one. Otherwise the error lists the candidates.
func chooseTensor(names []string, wanted string) (string, error) {
	switch {
	case len(names) == 0:
		return "", errors.New("it holds no tensors")
	case wanted == "" && len(names) == 1:
		return names[0], nil
	case wanted == "":
		return "", fmt.Errorf("it holds %d tensors, so choose one with --tensor:\n%s", len(names), candidates(names, ""))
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
