package quant

import (
	"slices"
	"testing"

	"github.com/fp4bench/fp4bench/internal/tensor"
)

func TestReferenceFollowsTheDocumentedLayouts(t *testing.T) {
	integers := Shape{K: 34, N: 2, Format: Int4, Group: 32, DType: tensor.F16}
	host := tensor.NewHost(integers.Tensors()...)
	tensor.View[uint32](host["qweight"])[1] = 0xf0000093 // column 1: k = 0, 1 and 7
	tensor.View[uint32](host["qweight"])[9] = 0x00000070 // column 1: k = 33
	tensor.View[uint32](host["qzeros"])[1] = 0x52        // groups 0 and 1
	tensor.F16.SetValue(host["scales"], 1, 0.5)
	tensor.F16.SetValue(host["scales"], 3, 4)
	column := make([]float64, 34)
	integers.ReferenceColumn(host, 1, column)
	if got, want := []float64{column[0], column[1], column[7], column[32], column[33]}, []float64{0.5, 3.5, 6.5, -20, 8}; !slices.Equal(got, want) {
		t.Errorf("int4: got %v, want %v", got, want)
	}

	fp4 := Shape{K: 32, N: 2, Format: NVFP4, Group: 16, DType: tensor.F16}
	host = tensor.NewHost(fp4.Tensors()...)
	host["codes"][16+8], host["scales"][3] = 0xf1, 0x01 // column 1: k = 16 and 17, under the smallest subnormal
	tensor.F32.SetValue(host["global_scale"], 0, 512)
	fp4.ReferenceColumn(host, 1, column)
	if column[16] != 0.5 || column[17] != -6 {
		t.Errorf("nvfp4: got %v and %v", column[16], column[17])
	}

	for format, want := range map[Format][2]float64{FP8Channel: {-4.5, 1344}, MXFP8: {-0.75, 1792}} {
		fp8 := Scheme{Weights: format}.Shape(64, 2)
		host, column = tensor.NewHost(fp8.Tensors()...), make([]float64, 64)
		host["codes"][64+31], host["codes"][64+32] = 0xbc, 0x7e // column 1: -1.5 and 448
		if format == MXFP8 {
			host["scales"][2], host["scales"][3] = 126, 129
		} else {
			tensor.F32.SetValue(host["scales"], 1, 3)
		}
		if fp8.ReferenceColumn(host, 1, column); [2]float64(column[31:]) != want {
			t.Errorf("%s: got %v, want %v", format, column[31:33], want)
		}
	}
}
