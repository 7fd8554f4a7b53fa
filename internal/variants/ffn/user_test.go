package ffn

import (
	"maps"
	"math"
	"slices"
	"testing"

	"github.com/fp4bench/fp4bench/internal/model/activation"
	"github.com/fp4bench/fp4bench/internal/result"
	"github.com/fp4bench/fp4bench/internal/run/bench"
	"github.com/fp4bench/fp4bench/internal/tensor"
	"github.com/fp4bench/fp4bench/internal/testutil/benchtest"
	"github.com/fp4bench/fp4bench/internal/workload"
	"github.com/fp4bench/fp4bench/internal/workload/sweep"
	"github.com/fp4bench/fp4bench/kernels"
)

func silu32(x float32) float32 { return x / (1 + float32(math.Exp(float64(-x)))) }

// epilogues are ways in which production kernels round between the GEMM and the output.
var epilogues = map[string]func(gate, up float32) float32{
	"as ours":            func(gate, up float32) float32 { return silu32(tensor.BF16.Round(gate)) * tensor.BF16.Round(up) },
	"gate and up in f32": func(gate, up float32) float32 { return silu32(gate) * up },
	"SiLU in bf16": func(gate, up float32) float32 {
		return tensor.BF16.Round(silu32(tensor.BF16.Round(gate))) * tensor.BF16.Round(up)
	},
}

// userFFN is a whole stage with that epilogue, and its output multiplied by gain.
func userFFN(s shape, epilogue func(gate, up float32) float32, gain float32) func(tensor.Host) {
	product := func(h tensor.Host, a, w string, k int64) func(column int64) []float32 {
		f := cpuEngine{plainLayout{s}}.gemmInputs(func(p kernels.Pointer) []byte { return h[p.Operand] }, matrixNamed(a, k), matrixNamed(w, k))
		return func(column int64) []float32 {
			sums := make([]float32, s.m)
			f.sumColumn(sums, column)
			return sums
		}
	}
	return func(h tensor.Host) {
		gated, gatedGain := h["output"], gain
		if s.full {
			maps.Copy(h, tensor.NewHost(slices.Concat(activationSpecs("a", s.m, s.hidden), activationSpecs("h", s.m, s.inter))...))
			quantiseBlocks(h["x"], h["a"], h["a_scales"])
			gated, gatedGain = make([]byte, 2*s.m*s.inter), 1
		}
		gateUp := product(h, "a", "w", s.hidden)
		for column := range s.inter {
			ups := gateUp(s.inter + column)
			for row, gate := range gateUp(column) {
				tensor.BF16.SetValue(gated, int64(row)*s.inter+column, gatedGain*epilogue(gate, ups[row]))
			}
		}
		if !s.full {
			return
		}
		quantiseBlocks(gated, h["h"], h["h_scales"])
		down := product(h, "h", "w_down", s.inter)
		for column := range s.hidden {
			for row, sum := range down(column) {
				tensor.BF16.SetValue(h["output"], int64(row)*s.hidden+column, gain*sum)
			}
		}
	}
}

func TestOtherRoundingsAreRightAndAPercentOrTwoIsWrong(t *testing.T) {
	for _, s := range []shape{{m: 8, hidden: 256, inter: 768}, {m: 8, hidden: 256, inter: 768, full: true}} {
		stage := map[bool]string{false: gateUpStage, true: fullStage}[s.full]
		c := benchtest.Case(t, Workload, "m", "8", "hidden", "256", "inter", "768", "stage", stage)
		// The full stage's gain may have the bias of three GEMMs with FP8 accumulation.
		wrong := map[bool]float32{false: 0.01, true: 0.02}[s.full]
		for name, epilogue := range epilogues {
			for _, gain := range []float32{1, 1 + wrong, 1 - wrong} {
				row := benchtest.RunUserKernel(t, Workload, c, bench.Options{Verify: true}, workload.Claims{}, userFFN(s, epilogue, gain))
				if (row.Status == result.OK) != (gain == 1) {
					t.Errorf("%s, %s, times %g: %s %s", stage, name, gain, row.Status, row.Reason)
				}
			}
		}
	}
}

// The smallest layer has the fewest terms to average over, and a timed run has thousands of passes.
func TestOtherRoundingsRaiseNoFalseVerdictOnTheSmallestLayer(t *testing.T) {
	s := shape{m: 1, hidden: 128, inter: 128, full: true}
	c := benchtest.Case(t, Workload, "m", "1", "hidden", "128", "inter", "128", "stage", fullStage)
	for name, epilogue := range epilogues {
		if row := benchtest.RunUserKernel(t, Workload, c, benchtest.Quick(), workload.Claims{}, userFFN(s, epilogue, 1)); row.Status != result.OK {
			t.Errorf("%s: %s", name, row.Reason)
		}
	}
}

func TestTheTwoGELUsAreToldApart(t *testing.T) {
	for _, asked := range []string{gelu, geluTanh} {
		c := benchtest.Case(t, Workload, "hidden", "128", "inter", "256", "activation", asked)
		c.Params = append(c.Params, sweep.P("data", oneHot))
		for _, used := range []string{gelu, geluTanh} {
			epilogue := func(gate, up float32) float32 { return float32(activation.Reference(used, float64(gate))) * up }
			row := benchtest.RunUserKernel(t, Workload, c, bench.Options{Verify: true}, workload.Claims{}, userFFN(shape{m: 8, hidden: 128, inter: 256}, epilogue, 1))
			if (row.Status == result.OK) != (asked == used) {
				t.Errorf("%s in place of %s is %s", used, asked, row.Status)
			}
		}
	}
}

// Hopper's FP8 tensor cores keep about 14 bits of a block's sum, and the default must accept them in any kernel.
func TestFP8AccumulationIsRightAndNoToleranceHidesAGain(t *testing.T) {
	firstPassOnly := bench.Options{Settings: result.Settings{Profile: true}}
	for _, s := range []shape{{m: 8, hidden: 256, inter: 384}, {m: 8, hidden: 256, inter: 384, full: true}} {
		c := benchtest.Case(t, Workload, "m", "8", "hidden", "256", "inter", "384", "stage", map[bool]string{false: gateUpStage, true: fullStage}[s.full])
		run := func(claims workload.Claims, gain float32) result.Row {
			coarse := func(gate, up float32) float32 { // the norms are about 1
				off := 0x1p-9 * (float32(math.Float32bits(gate)%3) - 1)
				return silu32(gate+off) * (up - off)
			}
			return benchtest.RunUserKernel(t, Workload, c, firstPassOnly, claims, userFFN(s, coarse, gain))
		}
		if row := run(workload.Claims{}, 1); row.Status != result.OK {
			t.Errorf("%s: %s", c, row.Reason)
		}
		if row := run(workload.Claims{Tolerance: 0.4}, 1.04); row.Status != result.Wrong {
			t.Errorf("%s times 1.04 is %s", c, row.Status)
		}
	}
}
