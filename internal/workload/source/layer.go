package source

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/fp4bench/fp4bench/internal/fileio/hub"
	"github.com/fp4bench/fp4bench/internal/model"
	"github.com/fp4bench/fp4bench/internal/model/checkpoint"
	"github.com/fp4bench/fp4bench/internal/quant"
	"github.com/fp4bench/fp4bench/internal/tensor"
	"github.com/fp4bench/fp4bench/internal/workload/sweep"
)

// LayerFlags let a workload run on a real layer.
var LayerFlags = []sweep.Flag{
	{Name: "checkpoint", Usage: "take the weights from the model in this `folder`"},
	{Name: "layer", Usage: "the `name` of the layer in --checkpoint"},
}

// IsLayerGiven reports whether the user gave either of LayerFlags.
func IsLayerGiven(v sweep.Values) bool { return v.Given("checkpoint") || v.Given("layer") }

// LayerCases opens the checkpoint that LayerFlags name, and adds the checkpoint and layer parameters to the cases from
// casesOf, which also returns the layer's full name. The layer fixes the shape, so shapeFlags are refused.
func LayerCases(v sweep.Values, shapeFlags []string, casesOf func(*checkpoint.Checkpoint) (layer string, _ []sweep.Case, _ error)) (all []sweep.Case, err error) {
	path, replaced := v.Text("checkpoint"), append([]string{"model", "tp"}, shapeFlags...)
	if path == "" {
		return nil, errors.New("--checkpoint must name the folder of the model that --layer is in")
	}
	if i := slices.IndexFunc(replaced, v.Given); i >= 0 {
		return nil, fmt.Errorf("--checkpoint brings its own shape: leave out --%s", replaced[i])
	}
	err = checkpoint.Use(path, func(c *checkpoint.Checkpoint) error {
		layer, cases, err := casesOf(c)
		if err != nil && !v.Given("layer") {
			return fmt.Errorf("--checkpoint needs --layer: %w", err)
		}
		files := c.Files()
		for _, own := range cases {
			own.Params = append(own.Params, sweep.Param{Name: "checkpoint", Value: hub.Label(path), Path: path}, sweep.P("layer", layer))
			own.InputFiles = files
			all = append(all, own)
		}
		return err
	})
	return all, err
}

// FormatFlags returns the format flags that a layer implies. A quantised layer is never requantised, so any that the
// user gave must agree.
func FormatFlags(c *checkpoint.Checkpoint, l *checkpoint.Layer, v sweep.Values) (map[string]string, error) {
	flags := map[string]string{}
	if l.IsQuantised() {
		s, err := l.Shape()
		if err != nil {
			return nil, err
		}
		flags["weights"], flags["group-size"] = string(s.Format), l.GroupFlag()
	}
	if l.Kind == model.Integer {
		flags["dtype"] = l.DType.Flag()
		if !slices.Contains(quant.GroupSizes, l.GroupFlag()) {
			return nil, fmt.Errorf("%s has groups of %d, and there are kernels for %s", l.Name, l.Group, strings.Join(quant.GroupSizes, ", "))
		}
	}
	for _, name := range []string{"weights", "group-size", "dtype"} {
		if own, set := flags[name]; set && v.Given(name) && !strings.EqualFold(strings.TrimSpace(v.Text(name)), own) {
			return nil, fmt.Errorf("%s is %s, and keeps its own values: leave out --%s", l.Name, describeWithScales(l), name)
		}
	}
	switch {
	case v.Given("dtype") || l.Kind == model.Integer:
	case !l.IsQuantised() && l.DType != tensor.F32:
		flags["dtype"] = l.DType.Flag()
	default:
		flags["dtype"] = c.Config.DType()
	}
	return flags, nil
}

func describeWithScales(l *checkpoint.Layer) string {
	if l.Kind != model.Integer {
		return l.Describe()
	}
	return fmt.Sprintf("%s with %s scales", l.Describe(), l.DType.Flag())
}

// CheckUnchanged checks that the tensors read still have the sizes that the case was built for, as a download may
// replace the files during a run.
func CheckUnchanged(path string, read tensor.Host, wanted []tensor.Spec) error {
	differs := func(spec tensor.Spec) bool { return int64(len(read[spec.Name])) != spec.Bytes() }
	if len(read) != len(wanted) || slices.ContainsFunc(wanted, differs) {
		return fmt.Errorf("%s changed during the run", path)
	}
	return nil
}
