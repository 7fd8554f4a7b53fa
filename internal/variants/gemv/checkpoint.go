package gemv

import (
	"errors"
	"fmt"
	"strings"

	"github.com/fp4bench/fp4bench/internal/gpu/device"
	"github.com/fp4bench/fp4bench/internal/model/checkpoint"
	"github.com/fp4bench/fp4bench/internal/tensor"
	"github.com/fp4bench/fp4bench/internal/workload/sweep"
)

func checkpointCases(v sweep.Values) ([]sweep.Case, error) {
	return checkpoint.Cases(v, append([]string{actOrder.Name}, shapeFlags...), func(c *checkpoint.Checkpoint) (string, []sweep.Case, error) {
		l, err := c.Layer(v.Text("layer"))
		if err != nil {
			return "", nil, err
		}
		if !l.IsQuantised() && strings.Contains(strings.ToLower(v.Text("weights")), unquantised) {
			return "", nil, errors.New("--weights 16bit has only synthetic weights: choose a format to quantise the layer to")
		}
		flags, err := c.FormatFlags(l, v)
		if err != nil {
			return "", nil, err
		}
		flags["k"], flags["n"] = fmt.Sprint(l.K), fmt.Sprint(l.N)
		if l.ActOrder {
			flags[actOrder.Name] = actOrder.Value
		}
		all, err := cases(v.With(flags))
		return l.Name, all, err
	})
}

// readLayer gives a real layer's tensors, which must still be those of the case.
func (p *problem) readLayer() (host device.Host, err error) {
	err = checkpoint.Use(p.checkpoint, func(c *checkpoint.Checkpoint) error {
		l, err := c.Layer(p.layer)
		if err != nil {
			return err
		}
		w, err := l.Read(p.Shape)
		if err != nil {
			return fmt.Errorf("%s: %w", p.checkpoint, err)
		}
		host = w.Tensors
		if w.Order != nil {
			host[order] = tensor.View[byte](w.Order)
		}
		return checkpoint.CheckUnchanged(p.checkpoint, host, p.Inputs()[1:])
	})
	return host, err
}
