package weights_test

import (
	"slices"
	"testing"

	"github.com/fp4bench/fp4bench/internal/gpu/device"
	"github.com/fp4bench/fp4bench/internal/tensor"
	"github.com/fp4bench/fp4bench/internal/testutil/benchtest"
	"github.com/fp4bench/fp4bench/internal/weights"
	"github.com/fp4bench/fp4bench/internal/workload/synth"
)

func TestSelectedColumnsKeepTheirValues(t *testing.T) {
	for _, format := range []weights.Format{weights.Int4, weights.NVFP4, weights.MXFP4, weights.FP8} {
		whole := weights.NewShape(160, 300, format, 32, tensor.F16)
		host := device.NewHost(whole.Tensors()...)
		whole.Synthesise(host, func(name string) synth.Stream { return synth.New(1, name) })
		for _, columns := range []weights.Columns{{First: 128, Stride: 1, Count: 172}, {First: 1, Stride: 2, Count: 150}} {
			selected, err := whole.Select(host, columns)
			if format == weights.FP8 && columns.Stride > 1 {
				if err == nil {
					t.Error("columns with two scales were put into one block")
				}
				continue
			}
			benchtest.Must(t, err)
			part, got, want := whole, make([]float64, whole.K), make([]float64, whole.K)
			part.N = columns.Count
			for n := range part.N {
				part.ReferenceColumn(selected, n, got)
				whole.ReferenceColumn(host, columns.At(n), want)
				if !slices.Equal(got, want) {
					t.Fatalf("%s %+v: column %d differs", format, columns, n)
				}
			}
		}
	}
}
