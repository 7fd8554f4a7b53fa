package moe

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/fp4bench/fp4bench/internal/gpu/device"
	"github.com/fp4bench/fp4bench/internal/model/activation"
	"github.com/fp4bench/fp4bench/internal/model/checkpoint"
	"github.com/fp4bench/fp4bench/internal/weights"
	"github.com/fp4bench/fp4bench/internal/workload/sweep"
)

func checkpointCases(v sweep.Values) ([]sweep.Case, error) {
	return checkpoint.Cases(v, []string{"experts", "hidden", "inter"}, func(c *checkpoint.Checkpoint) (string, []sweep.Case, error) {
		layer := v.Text("layer")
		experts, err := c.Experts(layer)
		if err != nil {
			return "", nil, err
		}
		if err := checkSuits(experts); err != nil {
			return "", nil, err
		}
		first := experts.Each[0]
		own, err := c.FormatFlags(first.Layers()[0], v)
		if err != nil {
			return "", nil, err
		}
		if format := own["weights"]; format != "" && !slices.Contains(formats, format) {
			return "", nil, fmt.Errorf("%s is %s, and moe takes %s or 16 bits: time an expert's projections with gemv", layer, format, strings.Join(formats, ", "))
		}
		own["experts"], own["hidden"], own["inter"] = fmt.Sprint(len(experts.Each)), fmt.Sprint(first.Hidden), fmt.Sprint(first.Inter)
		if !v.Given("top-k") {
			if experts.TopK == 0 {
				return "", nil, errors.New("the config does not say how many experts a token passes: give --top-k")
			}
			own["top-k"] = fmt.Sprint(experts.TopK)
		}
		if err := setGLU(own, c.Config, first.Layer(), v); err != nil {
			return "", nil, fmt.Errorf("%s: %w", c.Config.Path, err)
		}
		all, err := cases(v.With(own))
		if err != nil {
			return "", nil, err
		}
		return layer, all, checkBiases(experts, all)
	})
}

// checkSuits takes gated experts that are all in one format.
func checkSuits(experts *checkpoint.Experts) error {
	first := experts.Each[0].Layers()[0]
	for _, f := range experts.Each {
		if f.Gate == nil && f.GateUp == nil {
			return fmt.Errorf("%s has no gate: time its projections with gemv", f.Name)
		}
		for _, l := range f.Layers() {
			switch {
			case l.ActOrder:
				return fmt.Errorf("%s has act-order, which moe does not: time it with gemv", l.Name)
			case l.Flag() != first.Flag() || l.GroupFlag() != first.GroupFlag() || l.DType != first.DType:
				return fmt.Errorf("%s and %s differ in format, and moe needs one for all: time each with gemv", first.Name, l.Name)
			}
		}
	}
	return nil
}

// checkBiases refuses to leave out those that an expert has.
func checkBiases(experts *checkpoint.Experts, all []sweep.Case) error {
	if !slices.ContainsFunc(all, func(c sweep.Case) bool { return !shapeOf(c).gate.biased }) {
		return nil
	}
	for _, f := range experts.Each {
		if err := f.CheckNoBias("which only --activation " + activation.GPTOSS + " adds"); err != nil {
			return err
		}
	}
	return nil
}

func (p *problem) fillFromCheckpoint(sources device.Buffers) error {
	return checkpoint.Use(p.checkpoint, func(c *checkpoint.Checkpoint) error {
		experts, err := c.Experts(p.layer)
		if err != nil {
			return err
		}
		if int64(len(experts.Each)) != p.experts {
			return fmt.Errorf("%s changed during the run", p.checkpoint)
		}
		for i, f := range experts.Each {
			if err := p.fillExpert(sources, int64(i), f); err != nil {
				return err
			}
		}
		return nil
	})
}

func (p *problem) fillExpert(sources device.Buffers, expert int64, f *checkpoint.FFN) error {
	hosts, err := p.readExpert(f)
	if err != nil {
		return fmt.Errorf("%s: %w", p.checkpoint, err)
	}
	for i, w := range p.projections() {
		if err := checkpoint.CheckUnchanged(p.checkpoint, hosts[i], w.ofOne()); err != nil {
			return err
		}
		if err := hosts[i].Upload(p.dev, w.expert(sources, expert)); err != nil {
			return err
		}
	}
	return nil
}

// readExpert gives its gate, up and down.
func (p *problem) readExpert(f *checkpoint.FFN) (hosts []device.Host, _ error) {
	layers := []*checkpoint.Layer{f.Gate, f.Up, f.Down}
	if f.GateUp != nil {
		layers = []*checkpoint.Layer{f.GateUp, f.Down}
	}
	for _, l := range layers {
		w := p.gate // whose shape is up's too
		if l == f.Down {
			w = p.down
		}
		own, err := w.readParts(l, partsOf(f, l))
		if err != nil {
			return nil, err
		}
		hosts = append(hosts, own...)
	}
	return hosts, nil
}

// partsOf gives the columns of each projection that a layer holds.
func partsOf(f *checkpoint.FFN, l *checkpoint.Layer) []weights.Columns {
	switch {
	case l != f.GateUp:
		return []weights.Columns{{First: 0, Stride: 1, Count: l.N}}
	case f.Interleaved:
		return []weights.Columns{{First: 0, Stride: 2, Count: f.Inter}, {First: 1, Stride: 2, Count: f.Inter}}
	}
	return []weights.Columns{{First: 0, Stride: 1, Count: f.Inter}, {First: f.Inter, Stride: 1, Count: f.Inter}}
}

// readParts gives zeros for a bias that the layer lacks.
func (p projection) readParts(l *checkpoint.Layer, parts []weights.Columns) ([]device.Host, error) {
	hosts, err := l.ReadParts(p.Shape, parts...)
	if err != nil || !p.biased {
		return hosts, err
	}
	values, err := l.Bias()
	if err != nil {
		return nil, err
	}
	for i, columns := range parts {
		hosts[i][bias] = make([]byte, columns.Count*p.DType.Size())
		for n := int64(0); values != nil && n < columns.Count; n++ {
			p.DType.SetValue(hosts[i][bias], n, values[columns.At(n)])
		}
	}
	return hosts, nil
}
