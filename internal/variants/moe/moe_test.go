package moe

import (
	"errors"
	"fmt"
	"maps"
	"math"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/fp4bench/fp4bench/internal/gpu/device"
	"github.com/fp4bench/fp4bench/internal/model/activation"
	moeop "github.com/fp4bench/fp4bench/internal/ops/moe"
	"github.com/fp4bench/fp4bench/internal/result"
	"github.com/fp4bench/fp4bench/internal/run/bench"
	"github.com/fp4bench/fp4bench/internal/tensor"
	"github.com/fp4bench/fp4bench/internal/testutil/benchtest"
	"github.com/fp4bench/fp4bench/internal/workload"
	"github.com/fp4bench/fp4bench/internal/workload/check"
	"github.com/fp4bench/fp4bench/kernels"
)

func TestEdgeCases(t *testing.T) { benchtest.VerifyEdgeCases(t, Workload) }

func opened(t *testing.T, dev device.Device, flags ...string) *problem {
	t.Helper()
	p, err := open(benchtest.Case(t, Workload, flags...), dev, 0)
	benchtest.Must(t, err)
	return p.(*problem)
}

func TestTheReferenceEqualsTransformers(t *testing.T) {
	samples := filepath.Join("..", "..", "model", "checkpoint", "testdata")
	block := benchtest.ReadTensors(t, filepath.Join(samples, "moe-block.safetensors"))
	maps.Copy(block, benchtest.ReadTensors(t, filepath.Join(samples, "moe-clamped.safetensors")))
	maps.Copy(block, benchtest.ReadTensors(t, filepath.Join(samples, "moe-forms.safetensors")))
	benchtest.OnEachDevice(t, func(t *testing.T, dev device.Device) {
		for name, flags := range map[string][]string{
			"gpt-oss-mxfp4": {"gpt-oss-mxfp4"}, "qwen3-moe-awq": {"qwen3-moe-awq"}, "silu": {"swiglu-limit"},
			"swigluoai":    {"swiglu-limit", "activation", activation.SwiGLUOAI, alphaFlag, "1.5"},
			"moe-actorder": {"moe-actorder"}, "nemotron-h": {"nemotron-h", "weights", "16bit", "layer", "backbone.layers.0.mixer.experts"},
		} {
			flags = append([]string{"checkpoint", filepath.Join(samples, flags[0]), "layer", "model.layers.0.mlp.experts", "tokens", "16"}, flags[1:]...)
			p := opened(t, dev, flags...)
			x := make([]byte, len(block[name+".input"]))
			for i := range p.Tokens * p.Hidden {
				p.DType.SetValue(x, i, tensor.BF16.Value(block[name+".input"], i))
			}
			got := expectedOf(t, p, tensor.Host{input: x, expertIDs: block[name+".expert_ids"], expertWeights: block[name+".expert_weights"]})
			want := tensor.View[float32](block[name+".output"])
			for i, e := range got {
				if largest := slices.Max(want[int64(i)/p.Hidden*p.Hidden:][:p.Hidden]); !(math.Abs(e.Value-float64(want[i])) < 1e-5*float64(largest)) {
					t.Fatalf("%s: output %d is %g, and transformers has %g", name, i, e.Value, want[i])
				}
			}
		}
	})
}

func TestExpertsKeepTheirForm(t *testing.T) {
	samples := filepath.Join("..", "..", "model", "checkpoint", "testdata")
	for want, flags := range map[string]map[string]string{
		"have no gate":        {"checkpoint": filepath.Join(samples, "nemotron-h"), "layer": "backbone.layers.0.mixer.experts", "activation": "relu2,silu"},
		"have a gate":         {"model": filepath.Join(samples, "qwen3-moe-awq"), "activation": "relu2"},
		"leave out --act-ord": {"checkpoint": filepath.Join(samples, "moe-actorder"), "layer": "model.layers.0.mlp.experts", "act-order": "no"},
		"only to integer":     {"weights": "fp8", "act-order": "yes"},
		"16bit is not":        {"weights": "16bit", "act-quant": "fp8-token"},
	} {
		if _, err := Workload.Expand(flags, true); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("%v: got %v, want %q", flags, err, want)
		}
	}
}

func TestAKernelThatIgnoresActOrderIsWrong(t *testing.T) {
	c := benchtest.Case(t, Workload, "tokens", "4", "experts", "4", "hidden", "64", "inter", "64", "group-size", "32", "act-order", "yes")
	request, ignoring := benchtest.Request(t, Workload, c), device.OnCPU(roundingEverywhere(shapeOf(c), 1, false))
	request.Variants = []workload.Variant{
		benchtest.UserKernel(workload.Claims{}, func(plan *workload.Plan) { plan.Run = ignoring }, moeop.InputOrder, moeop.GatedOrder),
	}
	if row := benchtest.Run(t, device.NewCPU(), bench.Options{Verify: true}, request)[0]; row.Status != result.Wrong {
		t.Errorf("it is %s: %s", row.Status, row.Reason)
	}
}

func TestAKernelSkipsAFormWhoseTensorsItDoesNotTake(t *testing.T) {
	names := func(name string) bool { return name == "gate_scales" || name == moeop.InputOrder }
	for want, flags := range map[string][]string{"takes a gate": {"activation", activation.SquaredReLU}, moeop.GatedOrder: {"act-order", "yes"}} {
		_, err := opened(t, device.NewCPU(), flags...).ForUserKernel(workload.UserNeeds{Names: names})
		if reason, _ := errors.AsType[workload.Unsupported](err); !strings.Contains(string(reason), want) {
			t.Errorf("%v: got %v", flags, err)
		}
	}
}

func expectedOf(t *testing.T, p *problem, activations tensor.Host) []check.Expected {
	t.Helper()
	sources := device.Buffers{}
	for _, spec := range slices.Concat(p.Inputs(), p.Kept(1)) {
		b, err := p.dev.Alloc(spec.Bytes())
		benchtest.Must(t, err)
		defer func() { benchtest.Must(t, p.dev.Free(b)) }()
		sources[spec.Name] = b
	}
	benchtest.Must(t, p.Fill(sources))
	benchtest.Must(t, device.Upload(p.dev, sources, activations))
	benchtest.Must(t, reference{problem: p, sources: sources, count: p.Tokens}.run())
	data, err := device.Download(p.dev, sources[check.Products])
	benchtest.Must(t, err)
	return check.ViewExpected(data)
}

func TestPlantedFaultsAreCaught(t *testing.T) {
	faults := map[string]struct {
		input string
		alter func([]byte)
	}{
		"no fault":               {expertIDs, func([]byte) {}},
		"one assignment dropped": {expertIDs, func(ids []byte) { tensor.View[int32](ids)[7] = kernels.None }},
		"one weight 10% large":   {expertWeights, func(shares []byte) { tensor.View[float32](shares)[4] *= 1.1 }},
		"no bias of up":          {"up_bias", func(biases []byte) { clear(biases) }},
		"no bias of down":        {"down_bias", func(biases []byte) { clear(biases) }},
		"another's global scale": {"gate_global_scale", func(scales []byte) { slices.Reverse(tensor.View[float32](scales)) }},
	}
	c := benchtest.Case(t, Workload, "tokens", "5", "experts", "4", "hidden", "128", "inter", "64", "weights", "nvfp4", "activation", activation.GPTOSS)
	benchtest.OnEachDevice(t, func(t *testing.T, dev device.Device) {
		for name, fault := range faults {
			request := benchtest.Request(t, Workload, c, "tuned")
			request.Variants[0] = benchtest.Tamper(request.Variants[0], benchtest.Misreading(dev, fault.input, fault.alter))
			if row := benchtest.Run(t, dev, bench.Options{Verify: true}, request)[0]; (row.Status == result.Wrong) == (name == "no fault") {
				t.Errorf("with %s it is %s %s", name, row.Status, row.Reason)
			}
		}
	})
}

// roundingEverywhere is a user's kernel that keeps each weight and each result in 16 bits, as PyTorch's operators do.
func roundingEverywhere(s shape, gain float32, roundsSums bool) func(tensor.Host) {
	return quantisingBy(s, noRule, gain, roundsSums)
}

// quantisingBy is that kernel with a rule in front of each GEMM.
func quantisingBy(s shape, quantise rule, gain float32, roundsSums bool) func(tensor.Host) {
	return withWeightsRounded(s, s.DType.Round, quantise, gain, roundsSums)
}

// withWeightsRounded serves one run, as it keeps the weights that it has decoded.
func withWeightsRounded(s shape, roundWeight func(float32) float32, quantise rule, gain float32, roundsSums bool) func(tensor.Host) {
	round, decoded := s.DType.Round, map[string][]float32{}
	decode := func(h tensor.Host, w projection, expert int64) []float32 {
		key := fmt.Sprint(w.Name, expert)
		if decoded[key] != nil {
			return decoded[key]
		}
		own, column := tensor.Host{}, make([]float64, w.K)
		for _, one := range w.OfOne() {
			own[one.Name] = h[w.StackName(one.Name)][expert*one.Bytes():][:one.Bytes()]
		}
		for n := range w.N {
			w.ReferenceColumn(own, n, column)
			for _, weight := range column {
				decoded[key] = append(decoded[key], roundWeight(float32(weight)))
			}
		}
		return decoded[key]
	}
	multiply := func(h tensor.Host, w projection, expert int64, row []float32) []float32 {
		weights, results := decode(h, w, expert), make([]float32, w.N)
		for n := range w.N {
			for k, weight := range weights[n*w.K:][:w.K] {
				results[n] += row[k] * weight
				if roundsSums && k%16 == 15 {
					results[n] = round(results[n])
				}
			}
			results[n] = round(results[n])
		}
		return results
	}
	return func(h tensor.Host) {
		x, sums := make([]float32, s.Tokens*s.Hidden), make([]float32, s.Tokens*s.Hidden)
		s.DType.Widen(x, h[input])
		quantise(s, h, input, s.Hidden, x)
		for assignment, id := range tensor.View[int32](h[expertIDs]) {
			first, expert := int64(assignment)/s.TopK*s.Hidden, int64(id)
			gated := multiply(h, s.gate(), expert, x[first:])
			for i, up := range multiply(h, s.up(), expert, x[first:]) {
				gated[i] = round(round(s.GLU.Product(gated[i], 1)) * up)
			}
			quantise(s, h, moeop.Gated, s.Inter, gated)
			share := round(gain * tensor.View[float32](h[expertWeights])[assignment])
			for i, value := range multiply(h, s.down(), expert, gated) {
				sums[first+int64(i)] = round(sums[first+int64(i)] + round(share*value))
			}
		}
		for i, sum := range sums {
			s.DType.SetValue(h[output], int64(i), sum)
		}
	}
}

func TestOtherRoundingsAreRightAndAFewPercentIsWrong(t *testing.T) {
	for dtype, wrongGain := range map[string]float32{"bf16": 1.03, "f16": 1.005} {
		c := benchtest.Case(t, Workload, "tokens", "64", "experts", "8", "top-k", "8", "hidden", "64", "inter", "32", "dtype", dtype)
		for _, gain := range []float32{1, wrongGain} {
			row := benchtest.RunUserKernel(t, Workload, c, bench.Options{Verify: true}, workload.Claims{}, roundingEverywhere(shapeOf(c), gain, false))
			if (row.Status == result.OK) != (gain == 1) {
				t.Errorf("%s times %g is %s %s", dtype, gain, row.Status, row.Reason)
			}
		}
	}
}
