package operators

import (
	"errors"

	"github.com/fp4bench/fp4bench/internal/model/checkpoint"
	"github.com/fp4bench/fp4bench/internal/tensor"
	"github.com/fp4bench/fp4bench/internal/variants/gemv"
	"github.com/fp4bench/fp4bench/internal/workload"
)

// layerCase is the case that a checkpoint's layer makes.
type layerCase struct {
	Params   map[string]string `json:"params"`
	Warnings []string          `json:"warnings"`
}

// read sends a checkpoint layer's weights as the workload's input tensors.
func (r request) read(send sender) (*layerCase, error) {
	if r.Flags["checkpoint"] == "" {
		return nil, errors.New("the checkpoint's folder is not named")
	}
	c, layer, err := open[workload.QuantisedLayer](r)
	if err != nil {
		return nil, err
	}
	totals := weightBytes(layer)
	err = layer.ReadLayer(func(name string, offset int64, data []byte) error { return send(name, offset, totals[name], data) })
	if err == nil && r.Workload == gemv.Workload.Name {
		err = sendBias(r.Flags["checkpoint"], c.Text("layer"), send)
	}
	return &layerCase{c.Map(), c.Warnings}, err
}

// sendBias sends the layer's bias, if any, as f32. The gemv workload has no bias input, so ReadLayer does not send it.
func sendBias(folder, layer string, send sender) error {
	return checkpoint.Use(folder, func(c *checkpoint.Checkpoint) error {
		l, err := c.Layer(layer)
		if err != nil {
			return err
		}
		values, err := l.Bias()
		if err != nil || values == nil {
			return err
		}
		data := tensor.View[byte](values)
		return send("bias", 0, int64(len(data)), data)
	})
}
