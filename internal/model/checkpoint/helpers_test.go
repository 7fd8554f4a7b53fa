package checkpoint_test

import (
	"bytes"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/fp4bench/fp4bench/internal/model/checkpoint"
	"github.com/fp4bench/fp4bench/internal/model/safetensors"
	"github.com/fp4bench/fp4bench/internal/quant"
	"github.com/fp4bench/fp4bench/internal/tensor"
	"github.com/fp4bench/fp4bench/internal/tensor/minifloat"
	"github.com/fp4bench/fp4bench/internal/testutil/benchtest"
)

const (
	kProj       = "model.layers.0.self_attn.k_proj"
	downProj    = "model.layers.0.mlp.down_proj"
	expertLayer = "model.layers.0.mlp.experts"
	singleFile  = "model.safetensors"
)

func sample(name string) string { return filepath.Join("testdata", name) }

func open(t *testing.T, path string) *checkpoint.Checkpoint {
	t.Helper()
	c, err := checkpoint.Open(path)
	benchtest.Must(t, err)
	t.Cleanup(func() { benchtest.Must(t, c.Close()) })
	return c
}

func layerOf(t *testing.T, path, name string) *checkpoint.Layer {
	t.Helper()
	l, err := open(t, path).Layer(name)
	benchtest.Must(t, err)
	return l
}

// valuesOf is a layer's weights as [N, K], in the checkpoint's own order of K.
func valuesOf(t *testing.T, l *checkpoint.Layer) []float32 {
	t.Helper()
	if !l.IsQuantised() {
		values := make([]float32, l.N*l.K)
		benchtest.Must(t, l.Rows(values, 0))
		return values
	}
	w, err := l.Read(quant.Shape{})
	benchtest.Must(t, err)
	return dequantise(w)
}

func dequantise(w *checkpoint.Weights) []float32 {
	values := make([]float32, w.N*w.K)
	if w.Format == quant.FP8 {
		scales := tensor.View[float32](w.Tensors["scales"])
		for i, code := range w.Tensors["codes"] {
			n, k := int64(i)/w.K, int64(i)%w.K
			values[i] = minifloat.DecodeE4M3(code) * scales[n/quant.FP8Block*w.Groups()+k/quant.FP8Block]
		}
		return values
	}
	w.EachColumn(w.Tensors, func(c quant.Column) {
		for k := range w.K {
			scale, input := c.Scales[k/w.Group], k
			if w.Divisor != 0 {
				scale = minifloat.DecodeE4M3(w.Tensors["scales"][c.Index*w.Groups()+k/w.Group]) / w.Divisor
			}
			if w.Order != nil {
				input = int64(w.Order[k])
			}
			values[c.Index*w.K+input] = c.Levels[k] * scale
		}
	})
	return values
}

// stored is a tensor of a checkpoint that a test makes or changes.
type stored struct {
	dtype tensor.DType
	shape []int64
	data  []byte
}

func zeros(dtype tensor.DType, shape ...int64) stored {
	return stored{dtype, shape, make([]byte, tensor.New("", dtype, shape...).Bytes())}
}

// draft is a checkpoint with one file of weights.
type draft struct {
	config  string
	tensors map[string]stored
}

func draftOf(t *testing.T, name string) draft {
	t.Helper()
	config, err := os.ReadFile(filepath.Join(sample(name), "config.json"))
	benchtest.Must(t, err)
	return draft{strings.Join(strings.Fields(string(config)), " "), tensorsOf(t, sample(name))}
}

func tensorsOf(t *testing.T, path string) map[string]stored {
	t.Helper()
	tensors := map[string]stored{}
	folder, err := safetensors.OpenFolder(path)
	benchtest.Must(t, err)
	defer folder.Close()
	for _, name := range folder.Names() {
		spec, reader, err := folder.Tensor(name)
		benchtest.Must(t, err)
		data, err := io.ReadAll(reader)
		benchtest.Must(t, err)
		tensors[name] = stored{spec.DType, spec.Shape, data}
	}
	return tensors
}

func (d draft) save(t testing.TB) (folder string) {
	t.Helper()
	var tensors []safetensors.Tensor
	for name, s := range d.tensors {
		tensors = append(tensors, safetensors.Tensor{Spec: tensor.New(name, s.dtype, s.shape...), Data: bytes.NewReader(s.data)})
	}
	var content bytes.Buffer
	benchtest.Must(t, safetensors.Write(&content, tensors))
	folder = t.TempDir()
	benchtest.Must(t, os.WriteFile(filepath.Join(folder, singleFile), content.Bytes(), 0o600))
	if d.config != "" {
		benchtest.Must(t, os.WriteFile(filepath.Join(folder, "config.json"), []byte(d.config), 0o600))
	}
	return folder
}
