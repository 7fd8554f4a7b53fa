package quant_test

import (
	"slices"
	"testing"

	"github.com/fp4bench/fp4bench/internal/quant"
	"github.com/fp4bench/fp4bench/internal/tensor"
	"github.com/fp4bench/fp4bench/internal/testutil/benchtest"
	"github.com/fp4bench/fp4bench/internal/workload/synth"
)

func TestSelectedColumnsKeepTheirValues(t *testing.T) {
	for _, format := range []quant.Format{quant.Int4, quant.NVFP4, quant.MXFP4, quant.FP8, quant.FP8Channel, quant.MXFP8} {
		whole := quant.Scheme{Weights: format, Group: 32, Activations: tensor.F16}.Shape(160, 300)
		host := tensor.NewHost(whole.Tensors()...)
		whole.Synthesise(host, func(name string) quant.Random { return synth.New(1, name) })
		for _, columns := range []quant.Columns{{First: 128, Stride: 1, Count: 172}, {First: 1, Stride: 2, Count: 150}} {
			selected, err := whole.Select(host, columns)
			if format == quant.FP8 && columns.Stride > 1 {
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
