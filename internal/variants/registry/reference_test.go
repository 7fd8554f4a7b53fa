package registry

import (
	"bytes"
	"math"
	"slices"
	"testing"

	"gonum.org/v1/gonum/floats"

	"github.com/fp4bench/fp4bench/internal/gpu/device"
	"github.com/fp4bench/fp4bench/internal/model/safetensors"
	"github.com/fp4bench/fp4bench/internal/tensor"
	"github.com/fp4bench/fp4bench/internal/testutil/benchtest"
	"github.com/fp4bench/fp4bench/internal/workload"
	"github.com/fp4bench/fp4bench/internal/workload/check"
	"github.com/fp4bench/fp4bench/internal/workload/hard"
	"github.com/fp4bench/fp4bench/internal/workload/sweep"
	"github.com/fp4bench/fp4bench/internal/workload/synth"
)

// worked draws two passes, checks outputs of zero against them, and returns the problem's memory and the fault.
func worked(t *testing.T, dev device.Device, w *workload.Workload, c sweep.Case) (tensor.Host, string) {
	passes := synth.Passes{First: 41, Count: 2}
	p, err := w.Open(c, dev, 5)
	benchtest.Must(t, err)
	all, outputs := device.Buffers{}, map[string]device.Pieces{}
	for _, spec := range slices.Concat(p.Inputs(), p.Kept(passes.Count), p.Outputs()) {
		bytes := spec.Bytes()
		if slices.ContainsFunc(slices.Concat(p.Activations(), p.Outputs()), func(s tensor.Spec) bool { return s.Name == spec.Name }) {
			bytes *= passes.Count
		}
		b, err := dev.Alloc(bytes)
		benchtest.Must(t, err)
		defer func() { benchtest.Must(t, dev.Free(b)) }()
		benchtest.Must(t, dev.Set(b, 0))
		all[spec.Name], outputs[spec.Name] = b, b.Split(passes.Count)
	}
	benchtest.Must(t, p.Fill(all))
	benchtest.Must(t, p.Draw(all, passes))
	verdict, err := p.UserCheck(workload.Claims{})(workload.Passes{Count: passes.Count, Sources: all, Outputs: outputs})
	benchtest.Must(t, err)
	host := tensor.Host{}
	for name, b := range all {
		host[name], err = device.Download(dev, b)
		benchtest.Must(t, err)
	}
	return host, verdict.Fault
}

// closeDoubles allows for another order of summation, relative to the tensor's largest value.
func closeDoubles(got, want []float64) bool {
	return floats.Distance(got, want, math.Inf(1)) <= 1e-9*floats.Norm(want, math.Inf(1))
}

func TestTheGPUsInputsAndReferencesAreThoseOfGo(t *testing.T) {
	gpu := benchtest.GPU(t)
	values := make([]byte, 2*4096)
	synth.New(1, "real").FillBits(values)
	for i := 1; i < len(values); i += 2 {
		values[i] = values[i]&0x83 | 0x3c // magnitudes near 1
	}
	realTensor := benchtest.WriteTensors(t, safetensors.Tensor{Spec: tensor.New("w", tensor.BF16, 4096), Data: bytes.NewReader(values)})
	const recipes = "torchao,compressed-tensors,modelopt"
	for name, sweeps := range map[string][]map[string]string{
		"cast":     {{"size": "1001", "dtype": "bf16,f16,f32"}, {"input": realTensor}},
		"quantize": {{"size": "4128", "dtype": "bf16,f16,f32", "scheme": "nvfp4,mxfp4,e2m1", "recipe": recipes}, {"input": realTensor}},
		"gemv":     {{"shape": "352x70", "batch": "23", "weights": "int2,int4,int8,nvfp4,mxfp4,fp8", "group-size": "32,256,-1", "dtype": "f16,bf16"}},
		"moe":      {{"tokens": "23", "experts": "5", "hidden": "160", "inter": "96", "routing": "skewed"}},
		"ffn":      {{"m": "23", "hidden": "384", "inter": "256", "stage": "gate-up,full", "activation": "silu,gelu,gelu-tanh"}},
	} {
		w, err := Find(name)
		benchtest.Must(t, err)
		cases := w.EdgeCases(false)
		for _, flags := range sweeps {
			more, err := w.Expand(flags, false)
			benchtest.Must(t, err)
			cases = append(cases, more...)
		}
		for _, c := range cases {
			got, gotFault := worked(t, gpu, w, c)
			want, wantFault := worked(t, device.NewCPU(), w, c)
			if gotFault != wantFault {
				t.Errorf("%s %s: the GPU finds %q, and Go %q", name, c, gotFault, wantFault)
			}
			// A row with NaN or infinity may hold anything, so there only the verdicts must agree.
			if c.Text("data") == hard.NonFinite {
				continue
			}
			for tensorName := range want {
				switch tensorName {
				case "reference figures", "reference loss": // Go keeps these on the host
				case check.Rows, check.Products, "reference gated", "reference gate", "reference up", "reference down", "reference gated values", "reference gated sizes",
					"reference input sizes", "reference quantiser errors", "reference quantiser products":
					if !closeDoubles(tensor.View[float64](got[tensorName]), tensor.View[float64](want[tensorName])) {
						t.Errorf("%s %s: %s differs", name, c, tensorName)
					}
				default:
					if !bytes.Equal(got[tensorName], want[tensorName]) {
						t.Errorf("%s %s: %s differs", name, c, tensorName)
					}
				}
			}
		}
	}
}
