package gemv

import (
	"cmp"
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
	"github.com/fp4bench/fp4bench/internal/tensor/minifloat"
	"github.com/fp4bench/fp4bench/internal/testutil/benchtest"
	"github.com/fp4bench/fp4bench/internal/workload"
	"github.com/fp4bench/fp4bench/internal/workload/check"
	"github.com/fp4bench/fp4bench/internal/workload/hard"
	"github.com/fp4bench/fp4bench/internal/workload/source"
	"github.com/fp4bench/fp4bench/internal/workload/sweep"
)

// rule replaces a kernel's activations by what its own quantiser makes of them.
type rule func(s shape, h tensor.Host, a []float32)

func ourRule(s shape, h tensor.Host, a []float32) { s.ActQuant.Codec(h, "a", s.K).Round(a) }

func toE4M3(x float32) float32 { return minifloat.DecodeE4M3(minifloat.EncodeE4M3(x)) }
func toE2M1(x float32) float32 { return minifloat.DecodeE2M1(minifloat.EncodeE2M1(x)) }
func toInt8(x float32) float32 { return float32(min(math.RoundToEven(float64(x)), 127)) }

// toE5M2 serves for values within E4M3's range.
func toE5M2(x float32) float32 {
	return math.Float32frombits((math.Float32bits(x) + 1<<20) >> 21 << 21)
}

func powerAbove(x float32) float32 { return float32(math.Exp2(math.Ceil(math.Log2(float64(x))))) }

// scaledBy is a rule with a scale for each block, or for each row if that is 0.
func scaledBy(block int64, scaleOf func(amax float32) float32, round func(float32) float32) rule {
	return func(s shape, _ tensor.Host, a []float32) {
		for row := range slices.Chunk(a, int(s.K)) {
			for values := range slices.Chunk(row, int(cmp.Or(block, s.K))) {
				scale := scaleOf(max(quant.Largest(values), 1e-10))
				for i, x := range values {
					values[i] = round(x/scale) * scale
				}
			}
		}
	}
}

func over(largest float32) func(float32) float32 {
	return func(amax float32) float32 { return amax / largest }
}

func powerOver(largest float32) func(float32) float32 {
	return func(amax float32) float32 { return powerAbove(amax / largest) }
}

// soundRules has ours, other libraries' rules, finer formats and no quantiser at all.
func soundRules(format quant.ActQuant) []rule {
	rules, block := []rule{ourRule, func(shape, tensor.Host, []float32) {}}, format.Block()
	switch format {
	case quant.ActInt8Token:
		return append(rules, scaledBy(0, over(127.5), toInt8), scaledBy(0, over(128), toInt8), scaledBy(128, over(127), toInt8))
	case quant.ActNVFP4:
		return append(rules, scaledBy(16, over(6), toE2M1), scaledBy(0, over(448), toE4M3))
	case quant.ActMXFP4:
		return append(rules, scaledBy(32, powerOver(6), toE2M1), scaledBy(32, powerOver(7), toE2M1), scaledBy(32, powerOver(448), toE4M3))
	}
	return append(rules, scaledBy(block, powerOver(448), toE4M3), scaledBy(block, over(448), toE4M3), scaledBy(block, over(240), toE4M3))
}

// quantising is the kernel with that rule in front.
func (k simulated) quantising(s shape, own rule) func(tensor.Host) {
	return func(h tensor.Host) {
		quantised := k
		quantised.inputs = func(a []float32) {
			if own(s, h, a); k.inputs != nil {
				k.inputs(a)
			}
		}
		quantised.on(s)(h)
	}
}

func fromCodes(s shape, h tensor.Host, a []float32) {
	s.ActQuant.Codec(h, "a", s.K).Dequantise(a, h["a_codes"], h["a_scales"])
}

var codeNames = []string{"a_codes", "a_scales"}

var eightBitWeights = workload.Claims{Precision: []string{result.EightBitWeights}}

func verifyUser(t *testing.T, c sweep.Case, claims workload.Claims, kernel func(tensor.Host), names ...string) result.Row {
	t.Helper()
	return benchtest.RunUserKernel(t, Workload, c, bench.Options{Verify: true}, claims, kernel, names...)
}

func TestSoundQuantisersRaiseNoFalseVerdict(t *testing.T) {
	random := rand.New(rand.NewPCG(7, 8))
	upTo := func(limit int) int { return 1 + random.IntN(limit)>>random.IntN(7) }
	formats, weights := quant.ActQuants()[1:], quant.WeightFormats()
	for run := range 280 {
		format, k, weightFormat := quant.ActQuantOf(formats[run%len(formats)]), 32*upTo(16), weights[random.IntN(len(weights))]
		if format.FitsBlocks(1) && random.IntN(3) == 0 {
			k, weightFormat = upTo(100), "int4"
		}
		c := benchtest.Case(t, Workload, "shape", fmt.Sprintf("%dx%d", k, upTo(64)), "batch", fmt.Sprint(upTo(6)),
			"dtype", dtypes[run%2], "weights", weightFormat, "act-quant", format.Flag())
		s, rules := shapeOf(c), append(soundRules(format), fromCodes)
		kernel, claims, chosen := simulated{weight: s.DType.Round}, workload.Claims{}, random.IntN(len(rules))
		switch random.IntN(5) {
		case 0:
			kernel.sum, claims = s.DType.Round, sums16
		case 1:
			if format.Is8Bit() {
				kernel.scale, kernel.weight, claims = noisy, noisy, eightBitWeights
			}
		}
		if kinds := hard.KindsOf(s.DType); run%5 == 0 {
			c = withData(c, kinds[random.IntN(len(kinds))])
		}
		var names []string
		if chosen == len(rules)-1 {
			names = codeNames
		}
		options := bench.Options{Verify: true, Settings: result.Settings{Seed: uint64(run)}}
		if row := benchtest.RunUserKernel(t, Workload, c, options, claims, kernel.quantising(s, rules[chosen]), names...); row.Status != result.OK {
			t.Errorf("%s with rule %d and %v is %s: %s", c, chosen, claims.Precision, row.Status, row.Reason)
		}
	}
}

func TestFaultsUnderAQuantisersNoiseAreWrong(t *testing.T) {
	times := func(gain float32) simulated {
		return simulated{output: func(_, _ int64, value float32) float32 { return gain * value }}
	}
	dropsLast := simulated{inputs: func(a []float32) { clear(a[len(a)-4:]) }}
	for _, fault := range []struct {
		name, format string
		simulated
		rule
	}{
		{"4% too large", "fp8-token", times(1.04), ourRule},
		{"4% too large", "nvfp4", times(1.04), ourRule},
		{"3% too small", "mxfp4", times(0.97), ourRule},
		{"dropping 4 inputs", "fp8-token", dropsLast, ourRule},
		{"dropping 4 inputs", "nvfp4", dropsLast, ourRule},
		{"E5M2", "fp8-token", simulated{}, scaledBy(0, over(448), toE5M2)},
		{"FP8 for INT8", "int8-token", simulated{}, scaledBy(0, over(448), toE4M3)},
		{"truncating", "mxfp4", simulated{}, scaledBy(32, powerOver(7), func(x float32) float32 { return toE2M1(0.84 * x) })},
		{"clamping", "mxfp4", simulated{activation: func(x float32) float32 { return min(max(x, -8), 8) }}, ourRule},
	} {
		c := benchtest.Case(t, Workload, "shape", "1024x256", "dtype", "bf16", "act-quant", fault.format)
		// Neither a tolerance nor a precision that it does not use may excuse it.
		for _, claims := range []workload.Claims{{}, {Tolerance: 0.3, Precision: eightBitWeights.Precision}} {
			if row := verifyUser(t, c, claims, fault.quantising(shapeOf(c), fault.rule)); row.Status != result.Wrong {
				t.Errorf("%s in %s, with %+v, is %s: %s", fault.name, fault.format, claims, row.Status, row.Reason)
			}
		}
	}
}

func TestAKernelThatTakesCodesIsHeldToThem(t *testing.T) {
	for _, stage := range stageFlag.Choices {
		c := benchtest.Case(t, Workload, "shape", "256x32", "batch", "3", "act-quant", "fp8-block", "stage", stage)
		right := simulated{}.quantising(shapeOf(c), fromCodes)
		if row := benchtest.RunUserKernel(t, Workload, c, benchtest.Quick(), workload.Claims{}, right, codeNames...); row.Status != result.OK {
			t.Errorf("%s is %s: %s", c, row.Status, row.Reason)
		}
		unquantised := simulated{}.on(shapeOf(c))
		if row := verifyUser(t, c, workload.Claims{}, unquantised, codeNames...); row.Ranked() {
			t.Errorf("%s ignores its codes, and is %s", c, row.Status)
		}
	}
}

func TestOnlyTheFullStageQuantisesInItsPasses(t *testing.T) {
	benchtest.OnEachDevice(t, func(t *testing.T, dev device.Device) {
		for stage, want := range map[string]result.Status{"full": result.Wrong, "gemm": result.OK} {
			c := benchtest.Case(t, Workload, "shape", "352x24", "batch", "3", "act-order", "yes", "act-quant", "mxfp8", "stage", stage)
			request := benchtest.Request(t, Workload, c, "atomic", "tuned")
			for _, row := range benchtest.Run(t, dev, benchtest.Quick(), request) {
				if row.Status != result.OK {
					t.Errorf("%s: %s is %s: %s", c, row.Variant, row.Status, row.Reason)
				}
			}
			request.Variants = []workload.Variant{benchtest.Tamper(request.Variants[1], func(plan *workload.Plan) {
				operands := plan.Operands
				benchtest.Misreading(dev, "a", func(a []byte) { clear(a) })(plan)
				plan.Operands = operands
			})}
			if row := benchtest.Run(t, dev, bench.Options{Verify: true}, request)[0]; row.Status != want {
				t.Errorf("%s is %s where its passes get zeros for a: %s", c, row.Status, row.Reason)
			}
		}
	})
}

func TestEightBitWeightsAreImpreciseUntilStated(t *testing.T) {
	c := benchtest.Case(t, Workload, "shape", "512x256", "act-quant", "fp8-token")
	kernel := simulated{weight: noisy}.quantising(shapeOf(c), ourRule)
	if row := verifyUser(t, c, workload.Claims{}, kernel); row.Status != result.Imprecise || !strings.Contains(row.Reason, "precision: 8bit-weights`") {
		t.Errorf("it is %s: %s", row.Status, row.Reason)
	}
	if row := verifyUser(t, c, eightBitWeights, kernel); row.Status != result.OK {
		t.Errorf("stated, it is %s: %s", row.Status, row.Reason)
	}
	c = c.With(source.ActQuantFlag.Name, quant.ActNVFP4)
	if row := verifyUser(t, c, eightBitWeights, simulated{weight: noisy}.quantising(shapeOf(c), ourRule)); row.Status != result.Wrong {
		t.Errorf("with FP4 activations it is %s", row.Status)
	}
}

// In a large layer the noise's share of the gain vanishes, and the bias of a few distinct weights does not.
func TestEightBitWeightsThatRoundAlikeAreRight(t *testing.T) {
	nearest := benchtest.WithMantissa(3)
	for _, test := range []struct {
		weights, shape string
		scale          func(float32) float32
	}{{"int4", "256x16384", nearest}, {"nvfp4", "1024x512", func(x float32) float32 { return x }}} {
		c := benchtest.Case(t, Workload, "shape", test.shape, "batch", "128", "dtype", "f16", "weights", test.weights, "act-quant", "fp8-token")
		s := shapeOf(c)
		for gain, want := range map[float32]result.Status{1: result.OK, 1.025: result.Wrong, 0.975: result.Wrong} {
			row := benchtest.RunUserKernel(t, Workload, c, bench.Options{Settings: result.Settings{Profile: true}}, eightBitWeights, func(h tensor.Host) {
				a := s.decodeActivations(h)
				fromCodes(s, h, a)
				s.EachColumn(h, func(column quant.Column) {
					w := make([]float32, s.K)
					for k := range s.K {
						w[k] = nearest(column.Levels[k] * test.scale(column.Scales[k/s.Group]))
					}
					for row := range s.batch {
						s.DType.SetValue(h["output"], row*s.N+column.Index, gain*tensor.Dot(w, a[row*s.K:]))
					}
				})
			}, codeNames...)
			if row.Status != want {
				t.Errorf("%s with a gain of %g is %s: %s", c, gain, row.Status, row.Reason)
			}
		}
	}
}

// fp8MMA models Hopper's: the accumulator and 32 products are truncated 13 bits below the largest one's leading bit, and so is their sum.
func fp8MMA(acc float64, products []float64) float64 {
	truncated := func(x, largest float64) float64 {
		ulp := math.Ldexp(1, math.Ilogb(max(largest, 0x1p-100))-13)
		return math.Trunc(x/ulp) * ulp
	}
	largest := max(math.Abs(acc), slices.Max(products), -slices.Min(products))
	sum := truncated(acc, largest)
	for _, product := range products {
		sum += truncated(product, largest)
	}
	return truncated(sum, math.Abs(sum))
}

func fastAccumulation(s shape, promoteEvery int64) func(tensor.Host) {
	return func(h tensor.Host) {
		a := s.decodeActivations(h)
		ourRule(s, h, a)
		s.EachColumn(h, func(c quant.Column) {
			for row := range s.batch {
				var total, acc float64
				var products [32]float64
				for k := range s.K {
					if products[k%32] = float64(a[row*s.K+k] * c.Levels[k] * c.Scales[k/s.Group]); k%32 == 31 {
						acc = fp8MMA(acc, products[:])
					}
					if (k+1)%promoteEvery == 0 {
						total, acc = total+acc, 0
					}
				}
				s.DType.SetValue(h["output"], row*s.N+c.Index, float32(total))
			}
		})
	}
}

func TestFP8AccumulationPassesTheBoundOfItsLength(t *testing.T) {
	const k = 16384
	for _, data := range []string{"", hard.Outliers, hard.NonzeroMean, hard.ExactCodes} {
		c := withData(benchtest.Case(t, Workload, "shape", fmt.Sprint(k, "x96"), "symmetric", "yes", "act-quant", "fp8-token"), data)
		judged := func(promoteEvery, stated int64) result.Row {
			v := workload.Define("fast", "", func(p *problem) ([]workload.Plan, error) {
				return []workload.Plan{{
					Operands: append(workload.Reads(p.Inputs()...), workload.Writes(p.output())), Run: device.OnCPU(fastAccumulation(p.shape, promoteEvery)),
					Check: p.checker(check.Rounding{FP8Terms: stated}, check.Tolerance{}),
				}}, nil
			})
			return benchtest.Run(t, device.NewCPU(), bench.Options{Verify: true}, bench.Request{Workload: Workload, Case: c, Variants: []workload.Variant{v}})[0]
		}
		for _, terms := range []int64{128, 1024, k} {
			if row := judged(terms, terms); row.Status != result.OK {
				t.Errorf("%s over %d terms is %s: %s", c, terms, row.Status, row.Reason)
			}
		}
		if data == "" && judged(k, 128).Status != result.Wrong {
			t.Errorf("%s passes the bound of 128 terms", c)
		}
	}
	c := benchtest.Case(t, Workload, "shape", "4096x32", "act-quant", "fp8-token")
	if row := verifyUser(t, c, workload.Claims{}, fastAccumulation(shapeOf(c), 4096)); row.Status != result.OK {
		t.Errorf("a user's kernel is %s: %s", row.Status, row.Reason)
	}
}

func TestSyntheticActivationsFitTheirStaticScale(t *testing.T) {
	for _, format := range []string{"fp8-tensor", "nvfp4"} {
		for _, data := range append(hard.KindsOf(tensor.BF16), "") {
			if data == hard.NonFinite {
				continue
			}
			c := withData(benchtest.Case(t, Workload, "shape", "512x1", "batch", "2", "dtype", "bf16", "act-quant", format), data)
			s, fullest := shapeOf(c), float32(0)
			verifyUser(t, c, workload.Claims{}, simulated{}.quantising(s, func(_ shape, h tensor.Host, a []float32) {
				fullest = max(fullest, quant.Largest(a)/s.ActQuant.StaticRange(tensor.F32.Value(h[staticScale.Name], 0)))
			}))
			if fullest > 1 || fullest < 0.1 {
				t.Errorf("%s fills %g of its range", c, fullest)
			}
		}
	}
}

func TestCasesThatAKernelCannotTakeAreSkipped(t *testing.T) {
	small := func(flags ...string) sweep.Case {
		return benchtest.Case(t, Workload, append(flags, "shape", "256x8")...)
	}
	for want, kernel := range map[string]struct {
		sweep.Case
		workload.Claims
	}{
		"16-bit sums":     {withData(small(), cancelling), sums16},
		"must take order": {small("act-order", "yes", "act-quant", "fp8-block"), workload.Claims{}},
		"no a_codes":      {small("act-quant", "fp8-block", "stage", "gemm"), workload.Claims{}},
		"swizzled":        {small("act-quant", "fp8-block"), workload.Claims{ScaleLayout: quant.Swizzled}},
	} {
		request := benchtest.Request(t, Workload, kernel.Case, "tuned")
		request.Variants = append(request.Variants, benchtest.UserKernel(kernel.Claims, func(*workload.Plan) {}))
		request.Variants[1].UserKernel = nil // a run refuses a user's kernel that takes none of its cases
		if row := benchtest.Run(t, device.NewCPU(), bench.Options{Verify: true}, request)[1]; row.Status != result.Skipped || !strings.Contains(row.Reason, want) {
			t.Errorf("%s is %s: %s", kernel.Case, row.Status, row.Reason)
		}
	}
	c := small("act-order", "yes", "act-quant", "int8-token")
	if row := verifyUser(t, c, workload.Claims{}, simulated{}.quantising(shapeOf(c), fromCodes), codeNames...); row.Status != result.OK {
		t.Errorf("%s has one scale for a row, and is %s: %s", c, row.Status, row.Reason)
	}
}

func TestTunedMayRoundItsWeightsOnlyWhenAllowed(t *testing.T) {
	c := benchtest.Case(t, Workload, "symmetric", "yes", "act-quant", "fp8-token")
	for _, precision := range [][]string{nil, sums16.Precision, eightBitWeights.Precision} {
		p, err := Workload.Allowing(precision).Open(c, device.NewCPU(), 0)
		benchtest.Must(t, err)
		if op := p.(*problem).Op(); op.MayRoundWeights != slices.Contains(precision, result.EightBitWeights) || !op.Symmetric {
			t.Errorf("with %v, the planner gets %+v", precision, op)
		}
	}
}
