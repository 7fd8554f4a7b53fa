package moe

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/fp4bench/fp4bench/internal/model/activation"
	"github.com/fp4bench/fp4bench/internal/model/checkpoint"
	"github.com/fp4bench/fp4bench/internal/quant"
	"github.com/fp4bench/fp4bench/internal/tensor"
	"github.com/fp4bench/fp4bench/internal/workload"
	"github.com/fp4bench/fp4bench/internal/workload/source"
	"github.com/fp4bench/fp4bench/internal/workload/sweep"
)

func checkpointCases(v sweep.Values) ([]sweep.Case, error) {
	return source.LayerCases(v, []string{"experts", "hidden", "inter", source.ActOrder.Name}, func(c *checkpoint.Checkpoint) (string, []sweep.Case, error) {
		layer := v.Text("layer")
		experts, err := c.Experts(layer)
		if err != nil {
			return "", nil, err
		}
		if err := checkSuits(experts); err != nil {
			return "", nil, err
		}
		ups, downs := byInput(experts)
		layers := slices.Concat(ups, downs)
		if err := source.CheckSymmetric(v, layers...); err != nil {
			return "", nil, err
		}
		first := experts.Each[0]
		own, err := source.FormatFlags(c, first.Layers()[0], v)
		if err != nil {
			return "", nil, err
		}
		if format := own["weights"]; format != "" && !slices.Contains(formats, format) {
			return "", nil, fmt.Errorf("%s is %s, and moe takes %s: time an expert's projections with gemv", layer, format, strings.Join(formats, ", "))
		}
		own["experts"], own["hidden"], own["inter"] = fmt.Sprint(len(experts.Each)), fmt.Sprint(first.Hidden), fmt.Sprint(first.Inter)
		if slices.ContainsFunc(layers, func(l *checkpoint.Layer) bool { return l.ActOrder }) {
			own[source.ActOrder.Name] = source.ActOrder.Value
		}
		if !v.Given("top-k") {
			if experts.TopK == 0 {
				return "", nil, errors.New("the config does not give the number of experts per token: give --top-k")
			}
			own["top-k"] = fmt.Sprint(experts.TopK)
		}
		if err := setGLU(own, c.Config, first.Layer(), hasGate(first), v); err != nil {
			return "", nil, fmt.Errorf("%s: %w", c.Config.Path, err)
		}
		all, err := source.WithOwnActivations(layers, v.With(own), cases)
		if err != nil {
			return "", nil, err
		}
		return layer, all, checkBiases(experts, all)
	})
}

// byInput lists the projections that read x, and those that read the GLU's result.
func byInput(experts *checkpoint.Experts) (ups, downs []*checkpoint.Layer) {
	for _, f := range experts.Each {
		layers := f.Layers()
		ups, downs = append(ups, layers[:len(layers)-1]...), append(downs, f.Down)
	}
	return ups, downs
}

func hasGate(f *checkpoint.FFN) bool { return f.Gate != nil || f.GateUp != nil }

// checkSuits accepts experts that are all in one form and format.
func checkSuits(experts *checkpoint.Experts) error {
	first := experts.Each[0].Layers()[0]
	for _, f := range experts.Each {
		if hasGate(f) != hasGate(experts.Each[0]) {
			return fmt.Errorf("only one of %s and %s has a gate", experts.Each[0].Name, f.Name)
		}
		if f.Gate != nil && !slices.Equal(f.Gate.Order(), f.Up.Order()) {
			return fmt.Errorf("%s and %s differ in g_idx, and moe needs one for both: time each with gemv", f.Gate.Name, f.Up.Name)
		}
		for _, l := range f.Layers() {
			if l.Flag() != first.Flag() || l.GroupFlag() != first.GroupFlag() || l.DType != first.DType {
				return fmt.Errorf("%s and %s differ in format, and moe needs one for all: time each with gemv", first.Name, l.Name)
			}
		}
	}
	return nil
}

// checkBiases refuses a case that would drop an expert's biases.
func checkBiases(experts *checkpoint.Experts, all []sweep.Case) error {
	if !slices.ContainsFunc(all, func(c sweep.Case) bool { return !shapeOf(c).gate().Biased }) {
		return nil
	}
	for _, f := range experts.Each {
		if err := f.CheckNoBias("which only --activation " + activation.GPTOSS + " adds"); err != nil {
			return err
		}
	}
	return nil
}

// ReadLayer implements workload.QuantisedLayer, an expert at a time.
func (p *problem) ReadLayer(send workload.Sender) error {
	return checkpoint.Use(p.checkpoint, func(c *checkpoint.Checkpoint) error {
		experts, err := c.Experts(p.layer)
		if err != nil {
			return err
		}
		if int64(len(experts.Each)) != p.Experts {
			return fmt.Errorf("%s changed during the run", p.checkpoint)
		}
		for i, f := range experts.Each {
			if err := p.sendExpert(send, int64(i), f); err != nil {
				return err
			}
		}
		return p.sendOwnScales(send, experts)
	})
}

// sendOwnScales sends each GEMM's static scale, if the case has the experts' own format. That is the largest of its experts', as in vLLM.
func (p *problem) sendOwnScales(send workload.Sender, experts *checkpoint.Experts) error {
	ups, downs := byInput(experts)
	for name, layers := range map[string][]*checkpoint.Layer{inputScale.Name: ups, gatedScale.Name: downs} {
		scale, found, err := source.StaticScale(p.ActQuant(), layers...)
		if err != nil {
			return fmt.Errorf("%s: %w", p.checkpoint, err)
		}
		if !found {
			continue
		}
		if err := send(name, 0, tensor.View[byte]([]float32{scale})); err != nil {
			return err
		}
	}
	return nil
}

func (p *problem) sendExpert(send workload.Sender, expert int64, f *checkpoint.FFN) error {
	hosts, err := p.readExpert(f)
	if err != nil {
		return fmt.Errorf("%s: %w", p.checkpoint, err)
	}
	if len(hosts) != len(p.projections()) {
		return fmt.Errorf("%s changed during the run", p.checkpoint)
	}
	for i, spec := range p.Orders() {
		l := []*checkpoint.Layer{f.Layers()[0], f.Down}[i]
		order := tensor.View[byte](inOrder(l.K))
		copy(order, tensor.View[byte](l.Order()))
		if err := send(spec.Name, expert*int64(len(order)), order); err != nil {
			return err
		}
	}
	for i, w := range p.projections() {
		if err := source.CheckUnchanged(p.checkpoint, hosts[i], w.OfOne()); err != nil {
			return err
		}
		for name, data := range hosts[i] {
			if err := send(w.StackName(name), expert*int64(len(data)), data); err != nil {
				return err
			}
		}
	}
	return nil
}

// readExpert gives any gate, up and down.
func (p *problem) readExpert(f *checkpoint.FFN) (hosts []tensor.Host, _ error) {
	for _, l := range f.Layers() {
		w := p.up() // whose shape is gate's too
		if l == f.Down {
			w = p.down()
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
func partsOf(f *checkpoint.FFN, l *checkpoint.Layer) []quant.Columns {
	switch {
	case l != f.GateUp:
		return []quant.Columns{{First: 0, Stride: 1, Count: l.N}}
	case f.Interleaved:
		return []quant.Columns{{First: 0, Stride: 2, Count: f.Inter}, {First: 1, Stride: 2, Count: f.Inter}}
	}
	return []quant.Columns{{First: 0, Stride: 1, Count: f.Inter}, {First: f.Inter, Stride: 1, Count: f.Inter}}
}

// readParts gives zeros for a bias that the layer lacks.
func (p projection) readParts(l *checkpoint.Layer, parts []quant.Columns) ([]tensor.Host, error) {
	hosts, err := l.ReadParts(p.Shape, parts...)
	if err != nil || !p.Biased {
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
