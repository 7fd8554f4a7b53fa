package gemv

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/fp4bench/fp4bench/internal/model/checkpoint"
	"github.com/fp4bench/fp4bench/internal/tensor"
	"github.com/fp4bench/fp4bench/internal/workload"
	"github.com/fp4bench/fp4bench/internal/workload/source"
	"github.com/fp4bench/fp4bench/internal/workload/sweep"
)

func checkpointCases(v sweep.Values) ([]sweep.Case, error) {
	return source.LayerCases(v, append([]string{source.ActOrder.Name}, shapeFlags...), func(c *checkpoint.Checkpoint) (string, []sweep.Case, error) {
		l, err := c.Layer(v.Text("layer"))
		if err != nil {
			return "", nil, err
		}
		if !l.IsQuantised() && strings.Contains(strings.ToLower(v.Text("weights")), unquantised) {
			return "", nil, errors.New("--weights 16bit has only synthetic weights: choose a format to quantise the layer to")
		}
		if err := source.CheckSymmetric(v, l); err != nil {
			return "", nil, err
		}
		flags, err := source.FormatFlags(c, l, v)
		if err != nil {
			return "", nil, err
		}
		flags["k"], flags["n"] = fmt.Sprint(l.K), fmt.Sprint(l.N)
		if l.ActOrder {
			flags[source.ActOrder.Name] = source.ActOrder.Value
		}
		all, err := source.WithOwnActivations([]*checkpoint.Layer{l}, v.With(flags), cases)
		return l.Name, all, err
	})
}

// ReadLayer implements workload.QuantisedLayer. The tensors must still be those of the case.
func (p *problem) ReadLayer(send workload.Sender) error {
	return checkpoint.Use(p.checkpoint, func(c *checkpoint.Checkpoint) error {
		l, err := c.Layer(p.layer)
		if err != nil {
			return err
		}
		w, err := l.Read(p.Shape)
		if err != nil {
			return fmt.Errorf("%s: %w", p.checkpoint, err)
		}
		if w.Order != nil {
			w.Tensors[order] = tensor.View[byte](w.Order)
		}
		scale, found, err := source.StaticScale(p.ActQuant, l)
		if err != nil {
			return fmt.Errorf("%s: %w", p.checkpoint, err)
		}
		wanted := slices.DeleteFunc(p.Inputs()[1:], func(spec tensor.Spec) bool { return spec.Name == staticScale.Name })
		if err := source.CheckUnchanged(p.checkpoint, w.Tensors, wanted); err != nil {
			return err
		}
		if found {
			w.Tensors[staticScale.Name] = tensor.View[byte]([]float32{scale})
		}
		for name, data := range w.Tensors {
			if err := send(name, 0, data); err != nil {
				return err
			}
		}
		return nil
	})
}
