package operators

import (
	"errors"

	"github.com/fp4bench/fp4bench/internal/model/checkpoint"
	"github.com/fp4bench/fp4bench/internal/tensor"
	"github.com/fp4bench/fp4bench/internal/variants/gemv"
)

// read sends a real layer's weights, in the workload's own tensors, and gives the case's parameters.
func (r request) read(send sender) (map[string]string, error) {
	if r.Flags["checkpoint"] == "" {
		return nil, errors.New("the checkpoint's folder is not named")
	}
	o, err := r.open(send)
	if err != nil {
		return nil, err
	}
	if err := o.Fill(o.gpu.buffers); err != nil {
		return nil, err
	}
	if o.workload == gemv.Workload {
		err = sendBias(r.Flags["checkpoint"], o.Text("layer"), send)
	}
	return o.Map(), err
}

// sendBias sends one as f32, if the layer has any. The benchmark leaves it out.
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
