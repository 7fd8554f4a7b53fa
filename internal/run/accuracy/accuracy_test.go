package accuracy

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/fp4bench/fp4bench/internal/gpu/device"
	"github.com/fp4bench/fp4bench/internal/model/checkpoint"
	"github.com/fp4bench/fp4bench/internal/model/safetensors"
	"github.com/fp4bench/fp4bench/internal/quant"
	"github.com/fp4bench/fp4bench/internal/quant/loss"
	"github.com/fp4bench/fp4bench/internal/tensor"
	"github.com/fp4bench/fp4bench/internal/tensor/minifloat"
	"github.com/fp4bench/fp4bench/internal/testutil/benchtest"
	"github.com/fp4bench/fp4bench/internal/workload/synth"
)

// modelOf makes a checkpoint with one layer for each list of values, in rows of k.
func modelOf(t testing.TB, dtype tensor.DType, k int64, layers ...[]float32) *checkpoint.Checkpoint {
	t.Helper()
	var tensors []safetensors.Tensor
	for i, values := range layers {
		data := make([]byte, dtype.Size()*int64(len(values)))
		for at, x := range values {
			dtype.SetValue(data, int64(at), x)
		}
		spec := tensor.New(fmt.Sprintf("layers.%d.up_proj.weight", i), dtype, int64(len(values))/k, k)
		tensors = append(tensors, safetensors.Tensor{Spec: spec, Data: bytes.NewReader(data)})
	}
	var content bytes.Buffer
	benchtest.Must(t, safetensors.Write(&content, tensors))
	folder := t.TempDir()
	benchtest.Must(t, os.WriteFile(filepath.Join(folder, "model.safetensors"), content.Bytes(), 0o600))
	c, err := checkpoint.Open(folder)
	benchtest.Must(t, err)
	t.Cleanup(func() { benchtest.Must(t, c.Close()) })
	return c
}

func normal(count int64) []float32 {
	values, random := make([]float32, count), synth.New(0, "weights")
	for i := range count {
		values[i] = tensor.BF16.Round(random.Normal(i, 0.02))
	}
	return values
}

func silent(float64, string) {}

var mxfp4 = loss.Scheme{Format: quant.MXFP4, Recipe: quant.Torchao}

func TestABlockWorkedByHand(t *testing.T) {
	// The scale is 1. So 7 is clipped to 6, 0.125 is flushed, 2.5 goes to 2, and the zeros lose nothing.
	block := append([]float32{7, -0.125, 2.5, 3}, make([]float32, 28)...)
	r, err := Measure(t.Context(), device.NewCPU(), modelOf(t, tensor.BF16, 32, slices.Repeat([]float32{1}, 32), block), []loss.Scheme{mxfp4}, silent)
	benchtest.Must(t, err)
	signal, noise := 49+1.0/64+6.25+9, 1+1.0/64+0.25
	worst, exact, all := r.Layers[0], r.Layers[1], r.Schemes[0]
	if worst.Name != "layers.1.up_proj" || math.Abs(worst.Decibels()-10*math.Log10(signal/noise)) > 1e-12 ||
		worst.MaxError != 1 || worst.Clipped != 1.0/32 || worst.Flushed != 1.0/32 || worst.BitsPerWeight != 4.25 {
		t.Errorf("got %+v", worst)
	}
	if exact.SQNR != nil || math.Abs(all.Decibels()-10*math.Log10((signal+32)/noise)) > 1e-12 || all.Clipped != 1.0/64 {
		t.Errorf("got %+v and %+v", exact, all)
	}
}

// restoredColumn reads the tensors that gemv and ffn get.
func restoredColumn(w *checkpoint.Weights, n int64) []float64 {
	column := make([]float64, w.K)
	if w.Format != quant.FP8 {
		w.ReferenceColumn(w.Tensors, n, column)
		return column
	}
	for k := range w.K {
		scale := tensor.F32.Value(w.Tensors["scales"], n/quant.FP8Block*w.Groups()+k/quant.FP8Block)
		column[k] = float64(minifloat.DecodeE4M3(w.Tensors["codes"][n*w.K+k])) * float64(scale)
	}
	return column
}

func TestTheLossIsThatOfTheWeightsThatAWorkloadGets(t *testing.T) {
	const k, n = 160, 300 // both end in part of a block
	values := normal(k * n)
	c := modelOf(t, tensor.BF16, k, values)
	l, err := c.Layer("layers.0.up_proj")
	benchtest.Must(t, err)
	for s, about := range map[loss.Scheme]float64{
		{Format: quant.NVFP4, Recipe: quant.Torchao}: 20.4, mxfp4: 18.8, {Format: quant.FP8}: 31.5,
		{Format: quant.FP8Channel}: 31.7, {Format: quant.MXFP8}: 30.6,
		{Format: quant.Int4, Group: 64}: 21.1, {Format: quant.Int8, Group: -1}: 44.3, {Format: quant.Int2, Group: 32}: 8.1,
	} {
		r, err := Measure(t.Context(), device.NewCPU(), c, []loss.Scheme{s}, silent)
		benchtest.Must(t, err)
		w, err := l.Read(shapeIn(s, k, n, tensor.BF16))
		benchtest.Must(t, err)
		var noise, largest, flushed float64
		for row := range int64(n) {
			for i, restored := range restoredColumn(w, row) {
				x := float64(values[row*k+int64(i)])
				noise, largest = noise+(x-restored)*(x-restored), max(largest, math.Abs(x-restored))
				flushed += float64(one(x != 0 && restored == 0))
			}
		}
		got, want := r.Layers[0], 10*math.Log10(sumOfSquares(values)/noise)
		if math.Abs(got.Decibels()-want) > 1e-9 || got.MaxError != largest || got.Flushed != flushed/(k*n) || math.Abs(want-about) > 0.4 {
			t.Errorf("%s: got %v dB in %+v, want %v dB, %v and %v", s.Title(), got.Decibels(), got, want, largest, flushed/(k*n))
		}
	}
}

func TestWhatCannotBeMeasuredIsSaid(t *testing.T) {
	r, err := Measure(t.Context(), device.NewCPU(), modelOf(t, tensor.BF16, 16, normal(16)), []loss.Scheme{mxfp4, {Format: quant.FP8}}, silent)
	benchtest.Must(t, err)
	if len(r.Layers) != 1 || !strings.Contains(fmt.Sprint(r.Notes), "leaves out 1 of the layers, such as layers.0.up_proj") {
		t.Errorf("got %+v", r)
	}
	_, err = Measure(t.Context(), device.NewCPU(), modelOf(t, tensor.BF16, 2, []float32{1, float32(math.NaN())}), []loss.Scheme{{Format: quant.FP8}}, silent)
	if !errors.Is(err, quant.ErrNotFinite) {
		t.Errorf("got %v", err)
	}
}

func TestProgressEndsAtOneAndAStoppedRunSaysSo(t *testing.T) {
	c := modelOf(t, tensor.BF16, 32, normal(32*500), normal(32*500))
	var shares []float64
	_, err := Measure(t.Context(), device.NewCPU(), c, []loss.Scheme{mxfp4}, func(done float64, _ string) { shares = append(shares, done) })
	if err != nil || len(shares) < 4 || !slices.IsSorted(shares) || shares[len(shares)-1] != 1 {
		t.Errorf("got %v, %v", shares, err)
	}
	ctx, stop := context.WithCancel(t.Context())
	r, err := Measure(ctx, device.NewCPU(), c, []loss.Scheme{mxfp4}, func(float64, string) { stop() })
	if !errors.Is(err, context.Canceled) || r.Complete || len(r.Layers) != 0 {
		t.Errorf("got %+v, %v", r, err)
	}
}

func BenchmarkSchemes(b *testing.B) {
	const k, n = 4096, 1024
	c := modelOf(b, tensor.BF16, k, normal(k*n))
	for _, s := range []loss.Scheme{{Format: quant.NVFP4, Recipe: quant.Torchao}, mxfp4, {Format: quant.Int4, Group: 128}, {Format: quant.FP8}} {
		b.Run(string(s.Format), func(b *testing.B) {
			b.SetBytes(2 * k * n)
			for b.Loop() {
				_, err := Measure(b.Context(), device.NewCPU(), c, []loss.Scheme{s}, silent)
				benchtest.Must(b, err)
			}
		})
	}
}
