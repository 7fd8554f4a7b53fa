package ffn

import (
	"cmp"
	"fmt"

	"github.com/fp4bench/fp4bench/internal/model/checkpoint"
	"github.com/fp4bench/fp4bench/internal/quant"
	"github.com/fp4bench/fp4bench/internal/tensor"
	"github.com/fp4bench/fp4bench/internal/workload/source"
	"github.com/fp4bench/fp4bench/internal/workload/sweep"
)

func checkpointCases(v sweep.Values) ([]sweep.Case, error) {
	return source.LayerCases(v, modelUse.ShapeFlags, func(c *checkpoint.Checkpoint) (string, []sweep.Case, error) {
		f, err := c.FFN(v.Text("layer"))
		if err != nil {
			return "", nil, err
		}
		if err := cmp.Or(checkSuits(f), checkActivations(f, v)); err != nil {
			return "", nil, err
		}
		flags := map[string]string{"hidden": fmt.Sprint(f.Hidden), "inter": fmt.Sprint(f.Inter)}
		if err := setActivation(flags, c.Config, f.Layer(), v); err != nil {
			return "", nil, fmt.Errorf("%s: %w", c.Config.Path, err)
		}
		all, err := cases(v.With(flags))
		return f.Name, all, err
	})
}

// checkActivations refuses an FP8 layer that is served with other activations than ffn's, unless the user asked for ffn's.
func checkActivations(f *checkpoint.FFN, v sweep.Values) error {
	for _, l := range f.Layers() {
		if l.IsQuantised() && l.ActQuant != quant.ActFP8Block && !v.Given(actQuantFlag.Name) {
			return fmt.Errorf("%s has %s activations, and ffn has only %s: use gemv for its own, or give --act-quant %[3]s",
				l.Name, cmp.Or(l.ActQuant, "16-bit"), quant.ActFP8Block)
		}
	}
	return nil
}

// checkSuits accepts an FFN that is block FP8, or that is unquantised and so can be converted.
func checkSuits(f *checkpoint.FFN) error {
	for _, l := range f.Layers() {
		if !l.IsQuantised() {
			continue
		}
		s, err := l.Shape()
		if err != nil {
			return err
		}
		if s.Format != quant.FP8 {
			return fmt.Errorf("%s is %s, and ffn takes block FP8 or 16 bits: use gemv", l.Name, l.Describe())
		}
	}
	switch {
	case f.Gate == nil && f.GateUp == nil:
		return fmt.Errorf("%s has no gate: time its projections with gemv", f.Name)
	case f.Interleaved:
		return fmt.Errorf("%s has gate and up interleaved, which ffn does not read: use moe or gemv", f.Name)
	case f.Hidden%block != 0 || f.Inter%block != 0:
		return fmt.Errorf("%s has the widths %d and %d, and "+widthRule, f.Name, f.Hidden, f.Inter, block)
	}
	return f.CheckNoBias("which ffn does not add: time its projections with gemv")
}

// readLayer puts the gate's rows before up's. Both are whole blocks, so their scales follow one another too.
func (p *problem) readLayer() (tensor.Host, error) {
	host := tensor.Host{}
	return host, checkpoint.Use(p.checkpoint, func(c *checkpoint.Checkpoint) error {
		f, err := c.FFN(p.layer)
		if err != nil {
			return err
		}
		for _, l := range f.Layers() {
			name := "w"
			if l == f.Down {
				name = "w_down"
			}
			if l == f.Down && !p.full {
				continue
			}
			w, err := l.Read(quant.Shape{Format: quant.FP8, Group: block})
			if err != nil {
				return fmt.Errorf("%s: %w", p.checkpoint, err)
			}
			host[name], host[scalesOf(name)] = append(host[name], w.Tensors["codes"]...), append(host[scalesOf(name)], w.Tensors["scales"]...)
		}
		return source.CheckUnchanged(p.checkpoint, host, p.weights())
	})
}
