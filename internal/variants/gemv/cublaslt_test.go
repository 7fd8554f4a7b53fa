package gemv

import (
	"math"
	"slices"
	"testing"

	"github.com/fp4bench/fp4bench/internal/gpu/cuda"
	"github.com/fp4bench/fp4bench/internal/gpu/device"
	"github.com/fp4bench/fp4bench/internal/gpu/launch"
	"github.com/fp4bench/fp4bench/internal/quant"
	"github.com/fp4bench/fp4bench/internal/result"
	"github.com/fp4bench/fp4bench/internal/run/bench"
	"github.com/fp4bench/fp4bench/internal/tensor"
	"github.com/fp4bench/fp4bench/internal/tensor/minifloat"
	"github.com/fp4bench/fp4bench/internal/testutil/benchtest"
	"github.com/fp4bench/fp4bench/internal/workload"
)

// ltPairings has the flags of each of cuBLASLt's scalings.
var ltPairings = []map[string]string{
	{"weights": "fp8", "act-quant": "fp8-block"},
	{"weights": "fp8-channel", "act-quant": "fp8-token,fp8-tensor"},
	{"weights": "int8", "group-size": "-1", "symmetric": "yes", "act-quant": "int8-token"},
}

func ltRequests(t *testing.T, more map[string]string) (all []bench.Request) {
	for _, pairing := range ltPairings {
		flags := map[string]string{"shape": "640x384"}
		for _, each := range []map[string]string{pairing, more} {
			for name, value := range each {
				flags[name] = value
			}
		}
		requests, err := bench.Requests(Workload, flags, []string{"cublaslt"}, "", false)
		benchtest.Must(t, err)
		all = append(all, requests...)
	}
	return all
}

// The library's GEMM is simulated here, from its documented layouts.
func TestCuBLASLtsWeightsAreInItsLayout(t *testing.T) {
	for _, request := range ltRequests(t, map[string]string{"batch": "3"}) {
		request.Variants[0] = workload.Define("cublaslt", "", func(p *problem) ([]workload.Plan, error) {
			m, err := p.ltShape()
			weights, scales := p.ltWeights()
			gemm := device.OnCPU(func(h tensor.Host) {
				a := p.decodeActivations(h)
				p.ActQuant.Codec(h, "a", p.K).Round(a)
				for i := range p.batch * p.N {
					row, n, sum := i/p.N, i%p.N, 0.0
					for k, code := range h[weights.Name][n*p.K:][:p.K] {
						var weight float32
						switch m.Scaling {
						case cuda.BlockScales:
							pitch := tensor.RoundUp(p.K/quant.FP8Block, 4)
							weight = minifloat.DecodeE4M3(code) * tensor.F32.Value(h[scales.Name], n/quant.FP8Block*pitch+int64(k)/quant.FP8Block)
						case cuda.VectorScales:
							weight = minifloat.DecodeE4M3(code) * tensor.F32.Value(h[scales.Name], n)
						case cuda.NoScales:
							weight = float32(int8(code)) * p.DType.Value(h[scales.Name], n)
						}
						sum = math.FMA(float64(a[row*p.K+int64(k)]), float64(weight), sum)
					}
					p.DType.SetValue(h["output"], i, float32(sum))
				}
			})
			operands := append(workload.Reads(p.activations()), weights, scales, workload.Writes(p.output()).Padded(p.N*p.DType.Size()))
			if p.ActQuant.HasGlobalScale() {
				operands = append(operands, workload.Reads(staticScale)...)
			}
			return []workload.Plan{{Operands: operands, Run: gemm, Check: p.ltChecker(m.Scaling)}}, err
		})
		if row := benchtest.Run(t, device.NewCPU(), benchtest.Quick(), request)[0]; row.Status != result.OK {
			t.Errorf("%s is %s: %s", row.Case, row.Status, row.Reason)
		}
	}
}

func TestCuBLASLtRunsEachScalingOnHopper(t *testing.T) {
	gpu := benchtest.GPU(t)
	probe := cuda.MatmulShape{Input: tensor.E4M3, Output: tensor.BF16, Rows: 128, N: 128, K: 512, Scaling: cuda.BlockScales}
	if _, err := cuda.NewMatmul(probe); err != nil || gpu.Facts().Capability != launch.Hopper {
		t.Skip("needs Hopper and cuBLASLt 12.9: ", err)
	}
	rows := benchtest.Run(t, gpu, bench.Options{Verify: true}, ltRequests(t, map[string]string{"batch": "1,70", "dtype": "f16,bf16"})...)
	timed := benchtest.Run(t, gpu, benchtest.Quick(), ltRequests(t, map[string]string{"batch": "5", "dtype": "bf16", "stage": "full,gemm"})...)
	for _, row := range slices.Concat(rows, timed) {
		if row.Status != result.OK {
			t.Errorf("%s is %s: %s", row.Case, row.Status, row.Reason)
		}
	}
}
