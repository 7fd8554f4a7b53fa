package source

import (
	"fmt"
	"slices"
	"strings"

	"github.com/fp4bench/fp4bench/internal/model"
	"github.com/fp4bench/fp4bench/internal/model/checkpoint"
	"github.com/fp4bench/fp4bench/internal/quant"
	"github.com/fp4bench/fp4bench/internal/workload/sweep"
)

// defaultActivations is a layer's format where --act-quant is not given. warning is set if that is not the layer's own.
func defaultActivations(f model.Format, v sweep.Values) (_ quant.ActQuant, warning string, _ error) {
	if err := f.CheckActivations(); err != nil {
		return quant.ActNone, "", needsActQuant(err)
	}
	if f.ActQuant.IsFP4() && v.LacksFP4Cores() {
		return quant.ActNone, fmt.Sprintf("this GPU has no FP4 tensor cores, so the %s activations stay in 16 bits, as serving engines run them here: "+
			"--act-quant %[1]s quantises them", f.ActQuant), nil
	}
	return f.ActQuant, "", nil
}

func needsActQuant(err error) error {
	return fmt.Errorf("%w\nto run with other activations, give --act-quant as one of %s", err, strings.Join(ActQuantFlag.Choices, ", "))
}

// ModelActivations gives the format that a model's layer is timed in the activations of --act-quant, or else its own.
func ModelActivations(m *model.Model, l model.Linear, timed model.Format, point sweep.Values) (model.Format, error) {
	switch {
	case !timed.IsQuantised():
		return timed, nil
	case point.Given(ActQuantFlag.Name):
		chosen := quant.ActQuantOf(point.Text(ActQuantFlag.Name))
		if l.ActQuant != quant.ActNone && l.ActQuant != chosen {
			m.Note("The model quantises activations as %s, but is timed as --act-quant says.", l.ActQuant)
		}
		return timed.WithActivations(chosen), nil
	case timed.ActQuant != l.ActQuant && l.IsQuantised():
		m.Note("Layers that are timed in other weights have 16-bit activations, and not their own %s: --act-quant chooses.", l.ActQuant)
	}
	own, warning, err := defaultActivations(timed, point)
	if err != nil {
		return timed, fmt.Errorf("%s: %w", l.Name, err)
	}
	if warning != "" {
		m.Warn("%s", warning)
	}
	return timed.WithActivations(own), nil
}

// SetActivationFlags adds a format's --act-quant to a layer's flags, and its --symmetric unless the user gave that.
func SetActivationFlags(flags map[string]string, f model.Format, v sweep.Values) {
	flags[ActQuantFlag.Name] = f.ActQuant.Flag()
	if f.Symmetric && !v.Given(Symmetric.Name) {
		flags[Symmetric.Name] = Symmetric.Value
	}
}

// WithOwnActivations expands the cases of real layers that run together, with their activations unless --act-quant is given.
// A case with quantised activations is symmetric if all the layers are.
func WithOwnActivations(layers []*checkpoint.Layer, v sweep.Values, expand func(sweep.Values) ([]sweep.Case, error)) ([]sweep.Case, error) {
	flags, warnings := map[string]string{}, []string(nil)
	if !v.Given(ActQuantFlag.Name) {
		own, warning, err := ownActivations(layers, v)
		if err != nil {
			return nil, err
		}
		if flags[ActQuantFlag.Name] = own.Flag(); warning != "" {
			warnings = []string{warning}
		}
	}
	inferred := !v.Given(Symmetric.Name) && !slices.ContainsFunc(layers, func(l *checkpoint.Layer) bool { return !l.IsSymmetric() })
	if inferred {
		flags[Symmetric.Name] = Symmetric.Value
	}
	cases, err := expand(v.With(flags))
	if err != nil {
		return nil, err
	}
	for i, c := range cases {
		if cases[i].Warnings = warnings; inferred && ActQuantOf(c) == quant.ActNone {
			cases[i].Params = slices.DeleteFunc(c.Params, func(p sweep.Param) bool { return p == Symmetric })
		}
	}
	if slices.ContainsFunc(cases, func(c sweep.Case) bool { return ActQuantOf(c) == layers[0].ActQuant }) {
		if _, _, err := StaticScale(layers[0].ActQuant, layers...); err != nil {
			return nil, needsActQuant(err)
		}
	}
	return cases, nil
}

func ownActivations(layers []*checkpoint.Layer, v sweep.Values) (_ quant.ActQuant, warning string, _ error) {
	first := layers[0]
	for _, l := range layers {
		if l.ActQuant != first.ActQuant {
			return quant.ActNone, "", needsActQuant(fmt.Errorf("%s and %s quantise their activations differently", first.Name, l.Name))
		}
	}
	if first.LacksInputScale {
		return quant.ActNone, "the layer has no input_scale, so its activations stay in 16 bits, whatever the config's quant_algo", nil
	}
	own, warning, err := defaultActivations(first.Format, v)
	if err != nil {
		err = fmt.Errorf("%s: %w", first.Name, err)
	}
	return own, warning, err
}

// StaticScale is the largest static scale of layers that share a quantiser. They have none unless the format is their own.
func StaticScale(format quant.ActQuant, layers ...*checkpoint.Layer) (largest float32, found bool, _ error) {
	if !format.HasGlobalScale() || slices.ContainsFunc(layers, func(l *checkpoint.Layer) bool { return l.ActQuant != format }) {
		return 0, false, nil
	}
	for _, l := range layers {
		scale, err := l.InputScale()
		if err != nil {
			return 0, false, err
		}
		largest = max(largest, scale)
	}
	return largest, true, nil
}
