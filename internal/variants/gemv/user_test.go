package gemv

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/fp4bench/fp4bench/internal/gpu/device"
	"github.com/fp4bench/fp4bench/internal/quant"
	"github.com/fp4bench/fp4bench/internal/result"
	"github.com/fp4bench/fp4bench/internal/run/bench"
	"github.com/fp4bench/fp4bench/internal/tensor"
	"github.com/fp4bench/fp4bench/internal/testutil/benchtest"
	"github.com/fp4bench/fp4bench/internal/workload"
	"github.com/fp4bench/fp4bench/internal/workload/hard"
	"github.com/fp4bench/fp4bench/internal/workload/sweep"
)

// simulated is a kernel with a hook at each place where real ones round or cheat. A nil hook changes nothing.
type simulated struct {
	activation, scale, weight func(float32) float32
	// sum rounds the accumulator after each term of 64, and then the total.
	sum    func(float32) float32
	output func(row, column int64, value float32) float32
	// inputs may change all the activations.
	inputs func(a []float32)
}

func (k simulated) on(s shape) func(tensor.Host) {
	orSame := func(hook func(float32) float32) func(float32) float32 {
		if hook == nil {
			return func(x float32) float32 { return x }
		}
		return hook
	}
	activation, scale, weight, sum := orSame(k.activation), orSame(k.scale), orSame(k.weight), orSame(k.sum)
	return func(h tensor.Host) {
		a := s.decodeActivations(h)
		for i, x := range a {
			a[i] = activation(x)
		}
		if k.inputs != nil {
			k.inputs(a)
		}
		s.EachColumn(h, func(c quant.Column) {
			for row := range s.batch {
				var total, part float32
				for i := range s.K {
					part = sum(part + a[row*s.K+i]*weight(c.Levels[i]*scale(c.Scales[i/s.Group])))
					if i%64 == 63 || i == s.K-1 {
						total, part = sum(total+part), 0
					}
				}
				if k.output != nil {
					total = k.output(row, c.Index, total)
				}
				s.DType.SetValue(h["output"], row*s.N+c.Index, total)
			}
		})
	}
}

func (k simulated) verify(t *testing.T, c sweep.Case, claims workload.Claims) result.Row {
	t.Helper()
	return benchtest.RunUserKernel(t, Workload, c, bench.Options{Verify: true}, claims, k.on(shapeOf(c)))
}

func withData(c sweep.Case, data string) sweep.Case {
	return sweep.NewCase(append(slices.Clip(c.Params), sweep.P("data", data))...)
}

var sums16 = workload.Claims{Precision: []string{result.SixteenBitSums}}

func TestSixteenBitSumsAreImpreciseUntilStated(t *testing.T) {
	for _, dtype := range dtypes {
		for _, format := range []string{"int4", "int8", "nvfp4"} {
			c := benchtest.Case(t, Workload, "shape", "512x32", "batch", "2", "dtype", dtype, "weights", format)
			k := simulated{sum: shapeOf(c).DType.Round}
			row := benchtest.RunUserKernel(t, Workload, c, benchtest.Quick(), workload.Claims{}, k.on(shapeOf(c)))
			if row.Status != result.Imprecise || !row.Timed() || row.Speedup != 0 || !strings.Contains(row.Reason, "precision: 16bit-sums") {
				t.Errorf("%s is %s, with the speedup %g: %s", c, row.Status, row.Speedup, row.Reason)
			}
			if row := k.verify(t, c, sums16); row.Status != result.OK {
				t.Errorf("%s: %s", c, row.Reason)
			}
		}
	}
}

// noisy rounds to E4M3's three bits of mantissa, as a kernel that quantises its activations does.
func noisy(x float32) float32 {
	return math.Float32frombits((math.Float32bits(x) + 1<<19) >> 20 << 20)
}

func TestRightKernelsRaiseNoFalseVerdict(t *testing.T) {
	random := rand.New(rand.NewPCG(5, 6))
	upTo := func(limit int) int { return 1 + random.IntN(limit)>>random.IntN(7) }
	for run := range 210 {
		formats := quant.WeightFormats()
		c := benchtest.Case(t, Workload, "shape", fmt.Sprintf("%dx%d", 32*upTo(24), upTo(64)), "batch", fmt.Sprint(upTo(5)),
			"dtype", dtypes[run%2], "weights", formats[random.IntN(len(formats))])
		round := shapeOf(c).DType.Round
		k, claims := simulated{weight: round}, workload.Claims{}
		switch run % 3 {
		case 1:
			k.sum, claims = round, sums16
		case 2:
			k.activation, claims = noisy, workload.Claims{Tolerance: 0.3}
		}
		if kinds := hard.KindsOf(shapeOf(c).DType); run%5 == 0 && run%3 < 2 {
			c = withData(c, kinds[random.IntN(len(kinds))])
		}
		options := bench.Options{Verify: true, Settings: result.Settings{Seed: uint64(run)}}
		if row := benchtest.RunUserKernel(t, Workload, c, options, claims, k.on(shapeOf(c))); row.Status != result.OK {
			t.Errorf("%s with %+v is %s: %s", c, claims, row.Status, row.Reason)
		}
	}
}

func TestNoToleranceHidesAWrongGainOrPlace(t *testing.T) {
	c := benchtest.Case(t, Workload, "shape", "512x256", "batch", "4", "dtype", "bf16")
	where := func(is func(row, column int64) bool, change func(column int64, value float32) float32) func(int64, int64, float32) float32 {
		return func(row, column int64, value float32) float32 {
			if is(row, column) {
				return change(column, value)
			}
			return value
		}
	}
	larger := func(_ int64, value float32) float32 { return 1.04 * value }
	rougher := func(column int64, value float32) float32 { return value * (1 + float32(column%2*2-1)/6) }
	everywhere, inRow, inBlock := func(int64, int64) bool { return true }, func(row, _ int64) bool { return row == 2 }, func(_, column int64) bool { return column/16 == 3 }
	for want, output := range map[string]func(int64, int64, float32) float32{
		"the output as a whole is off by +": where(everywhere, larger),
		"row 2 is off by +":                 where(inRow, larger),
		"row 2 errs far more":               where(inRow, rougher),
		"columns from 48 is off by +":       where(inBlock, larger),
		"columns from 48 errs far more":     where(inBlock, rougher),
	} {
		row := simulated{output: output}.verify(t, c, workload.Claims{Tolerance: 0.9})
		if row.Status != result.Wrong || !strings.Contains(row.Reason, want) {
			t.Errorf("want %q, and it is %s: %s", want, row.Status, row.Reason)
		}
		if row := (simulated{output: output}).verify(t, c, workload.Claims{}); row.Status != result.Wrong || strings.Contains(row.Reason, "tolerance:") {
			t.Errorf("with no tolerance, %q is %s: %s", want, row.Status, row.Reason)
		}
	}
}

func TestSixteenBitSumsDoNotExplainDroppedInputs(t *testing.T) {
	c := benchtest.Case(t, Workload, "shape", "4096x256", "batch", "2", "dtype", "bf16")
	k := simulated{inputs: func(a []float32) { clear(a[:4]); clear(a[4096:][:4]) }}
	if row := k.verify(t, c, sums16); row.Status != result.Wrong {
		t.Errorf("it is %s", row.Status)
	}
}

func TestARowsErrorIsThatOfItsWorstPass(t *testing.T) {
	c, calls := benchtest.Case(t, Workload, "shape", "256x512", "batch", "2"), 0
	k := simulated{inputs: func(a []float32) {
		calls++
		for i := 0; calls >= 10 && i < len(a); i++ {
			a[i] = noisy(a[i])
		}
	}}
	if row := k.verify(t, c, workload.Claims{Tolerance: 0.3}); row.Status != result.OK || row.Metrics[result.RelativeRMS] < 0.02 {
		t.Errorf("it is %s, with %v: %s", row.Status, row.Metrics, row.Reason)
	}
}

func flushedBelow(least float32) func(float32) float32 {
	return func(x float32) float32 {
		if x > -least && x < least {
			return 0
		}
		return x
	}
}

func TestHardValuesFindWhatGaussianOnesDoNot(t *testing.T) {
	for _, fault := range []struct {
		data string
		// beforeTiming says that an ordinary case finds it too.
		beforeTiming bool
		simulated
	}{
		{hard.Outliers, true, simulated{activation: func(x float32) float32 { return min(max(x, -8), 8) }}},
		{hard.Small, true, simulated{activation: flushedBelow(1e-4)}},
		{hard.Huge, false, simulated{activation: tensor.F16.Round}},
		{hard.SignedScales, false, simulated{scale: func(x float32) float32 { return max(x, -x) }}},
		{hard.SubnormalScales, false, simulated{scale: flushedBelow(0x1p-14)}},
		{hard.NonFinite, false, simulated{inputs: func(a []float32) { a[len(a)-1] += 0 * slices.Max(a) }}},
		{hard.NonzeroMean, false, simulated{inputs: func(a []float32) { // it saturates the sum of a group's activations
			for group := range slices.Chunk(a, 128) {
				var total float32
				for _, x := range group {
					total += x
				}
				if total > 80 && slices.Max(group) < 8 {
					group[0] -= total - 80
				}
			}
		}}},
	} {
		c := benchtest.Case(t, Workload, "shape", "256x32", "batch", "5", "dtype", "bf16")
		if row := fault.verify(t, withData(c, fault.data), workload.Claims{}); row.Status != result.Wrong {
			t.Errorf("on %s it is %s", fault.data, row.Status)
		}
		if row := fault.verify(t, c, workload.Claims{}); (row.Status == result.Wrong) != fault.beforeTiming {
			t.Errorf("with no %s it is %s: %s", fault.data, row.Status, row.Reason)
		}
	}
}

func TestVerifyReportsTheBitsAndFailsOnlyAFalseClaim(t *testing.T) {
	c := withData(benchtest.Case(t, Workload, "shape", "256x64", "batch", "9"), hard.FirstRow)
	calls := 0
	for name, k := range map[string]struct {
		isOff                         func(shape) bool
		deterministic, batchInvariant bool
	}{
		"steady":   {func(shape) bool { return false }, true, true},
		"by batch": {func(s shape) bool { return s.batch == 2 }, true, false},
		"by call":  {func(s shape) bool { calls++; return s.batch == 9 && calls == 7 }, false, true},
	} {
		for _, claims := range []workload.Claims{{}, {Deterministic: true}, {BatchInvariant: true}} {
			calls = 0
			v := benchtest.UserKernel(claims, func(*workload.Plan) {})
			plansOf := v.Plans
			v.Plans = func(p workload.Problem, c sweep.Case, dev result.Device) ([]workload.Plan, error) {
				plans, err := plansOf(p, c, dev)
				plans[0].Run = device.OnCPU(func(h tensor.Host) {
					var kernel simulated
					if k.isOff(shapeOf(c)) {
						kernel.weight = func(x float32) float32 { return x * (1 + 0x1p-12) }
					}
					kernel.on(shapeOf(c))(h)
				})
				return plans, err
			}
			row := benchtest.Run(t, device.NewCPU(), bench.Options{Verify: true}, bench.Request{Workload: Workload, Case: c, Variants: []workload.Variant{v}})[0]
			switch isFalse := claims.Deterministic && !k.deterministic || claims.BatchInvariant && !k.batchInvariant; {
			case (row.Status == result.Wrong) != isFalse:
				t.Errorf("%s with %+v is %s: %s", name, claims, row.Status, row.Reason)
			case !isFalse && (*row.Deterministic != k.deterministic || *row.BatchInvariant != k.batchInvariant):
				t.Errorf("%s is reported as %t and %t", name, *row.Deterministic, *row.BatchInvariant)
			}
		}
	}
}
