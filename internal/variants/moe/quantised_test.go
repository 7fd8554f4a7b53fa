package moe

import (
	"cmp"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/fp4bench/fp4bench/internal/gpu/device"
	"github.com/fp4bench/fp4bench/internal/quant"
	"github.com/fp4bench/fp4bench/internal/result"
	"github.com/fp4bench/fp4bench/internal/run/bench"
	"github.com/fp4bench/fp4bench/internal/tensor"
	"github.com/fp4bench/fp4bench/internal/tensor/minifloat"
	"github.com/fp4bench/fp4bench/internal/testutil/benchtest"
	"github.com/fp4bench/fp4bench/internal/workload"
	"github.com/fp4bench/fp4bench/internal/workload/hard"
)

// rule replaces rows of the GEMM's input of that name by what a kernel's quantiser makes of them.
type rule func(s shape, h tensor.Host, name string, k int64, values []float32)

func noRule(shape, tensor.Host, string, int64, []float32) {}

func ourRule(s shape, h tensor.Host, name string, k int64, values []float32) {
	s.ActQuant().Codec(h, name, k).Round(values)
}

func fromCodes(s shape, h tensor.Host, name string, k int64, values []float32) {
	if name != input {
		ourRule(s, h, name, k, values)
		return
	}
	s.ActQuant().Codec(h, name, k).Dequantise(values, h["x_codes"], h["x_scales"])
}

// scaledBy has a dynamic scale for each of the format's blocks.
func scaledBy(scaleOf, round func(float32) float32) rule {
	return func(s shape, _ tensor.Host, _ string, k int64, values []float32) {
		for row := range slices.Chunk(values, int(k)) {
			for block := range slices.Chunk(row, int(cmp.Or(s.ActQuant().Block(), k))) {
				scale := scaleOf(max(quant.Largest(block), 1e-10))
				for i, x := range block {
					block[i] = round(x/scale) * scale
				}
			}
		}
	}
}

// otherRule is another library's, for the same kind of codes.
func otherRule(format quant.ActQuant) rule {
	powerAbove := func(amax float32) float32 {
		return float32(math.Exp2(math.Ceil(math.Log2(float64(amax / format.LargestCode())))))
	}
	toE2M1 := func(x float32) float32 { return minifloat.DecodeE2M1(minifloat.EncodeE2M1(x)) }
	switch format {
	case quant.ActInt8Token:
		return scaledBy(func(amax float32) float32 { return amax / 127.5 }, func(x float32) float32 { return float32(min(math.RoundToEven(float64(x)), 127)) })
	case quant.ActNVFP4:
		return scaledBy(func(amax float32) float32 { return amax / 6 }, toE2M1)
	case quant.ActMXFP4:
		return scaledBy(powerAbove, toE2M1)
	}
	return scaledBy(powerAbove, func(x float32) float32 { return minifloat.DecodeE4M3(minifloat.EncodeE4M3(x)) })
}

var eightBitWeights = workload.Claims{Precision: []string{result.EightBitWeights}}

func TestSoundQuantisersRaiseNoFalseVerdict(t *testing.T) {
	random := rand.New(rand.NewPCG(17, 8))
	size := func(limit, step int) string { return fmt.Sprint(step * (1 + random.IntN(limit)>>random.IntN(3))) }
	actQuants := quant.ActQuants()[1:]
	quantised := slices.DeleteFunc(slices.Clone(formats), func(f string) bool { return f == string(quant.Unquantised) })
	for run := range 48 {
		format := quant.ActQuantOf(actQuants[run%len(actQuants)])
		c := benchtest.Case(t, Workload, "tokens", size(6, 1), "experts", "4", "top-k", size(4, 1), "hidden", size(6, 32), "inter", size(4, 32),
			"dtype", dtypes[random.IntN(2)], "weights", quantised[random.IntN(len(quantised))],
			"activation", activations[random.IntN(3)], "act-quant", format.Flag())
		if kinds := hard.KindsOf(shapeOf(c).DType); run%5 == 0 {
			c = withData(c, kinds[random.IntN(len(kinds))])
		} else if run%5 == 1 {
			c = withData(c, []string{hard.ExactCodes, hard.RowEnds}[random.IntN(2)])
		}
		claims, roundWeight := workload.Claims{}, shapeOf(c).DType.Round
		if draw := random.IntN(4); draw == 0 {
			claims.Precision = []string{result.SixteenBitSums}
		} else if draw == 1 && format.Is8Bit() {
			claims, roundWeight = eightBitWeights, benchtest.WithMantissa(3)
		}
		chosen := run / len(actQuants) % 4
		kernel := withWeightsRounded(shapeOf(c), roundWeight, []rule{fromCodes, ourRule, otherRule(format), noRule}[chosen], 1, claims.Allows(result.SixteenBitSums))
		var names []string
		if chosen == 0 {
			names = []string{"x_codes", "x_scales"}
		}
		options := bench.Options{Verify: true, Settings: result.Settings{Seed: uint64(run)}}
		if row := benchtest.RunUserKernel(t, Workload, c, options, claims, kernel, names...); row.Status != result.OK {
			t.Errorf("%s with rule %d and %v is %s: %s", c, chosen, claims.Precision, row.Status, row.Reason)
		}
	}
}

// NVFP4's few distinct weights round alike, which is a gain in each of the three GEMMs.
func TestEightBitWeightsThatRoundAlikeAreRight(t *testing.T) {
	if !benchtest.Full() {
		t.Skip("the gain stands out from the noise only in a large layer")
	}
	c := benchtest.Case(t, Workload, "tokens", "256", "experts", "2", "top-k", "2", "hidden", "1024", "inter", "768", "dtype", "f16",
		"weights", "nvfp4", "act-quant", "int8-token")
	for gain, want := range map[float32]result.Status{1: result.OK, 1.04: result.Wrong, 0.96: result.Wrong} {
		kernel := withWeightsRounded(shapeOf(c), benchtest.WithMantissa(3), ourRule, gain, false)
		if row := benchtest.RunUserKernel(t, Workload, c, bench.Options{Settings: result.Settings{Profile: true}}, eightBitWeights, kernel); row.Status != want {
			t.Errorf("a gain of %g is %s: %s", gain, row.Status, row.Reason)
		}
	}
}

func TestFaultsUnderTheQuantisersNoiseAreWrong(t *testing.T) {
	e5m2 := scaledBy(func(amax float32) float32 { return amax / 448 }, benchtest.WithMantissa(2))
	dropsLastInputs := func(s shape, h tensor.Host, name string, k int64, values []float32) {
		if ourRule(s, h, name, k, values); name == input {
			for row := range slices.Chunk(values, int(k)) {
				clear(row[k-4:])
			}
		}
	}
	for _, fault := range []struct {
		name, format, data string
		rule
		gain float32
		workload.Claims
	}{
		{name: "4% too large", format: "fp8-token", rule: ourRule, gain: 1.04, Claims: eightBitWeights},
		{name: "4% too large", format: "nvfp4", rule: ourRule, gain: 1.04},
		{name: "4% too large", format: "mxfp4", rule: ourRule, gain: 1.04},
		{name: "4% too small", format: "mxfp4", rule: ourRule, gain: 0.96},
		{name: "4% too small", format: "int8-token", rule: ourRule, gain: 0.96},
		{name: "E5M2", format: "fp8-block", rule: e5m2, gain: 1},
		{name: "E5M2", format: "fp8-token", rule: e5m2, gain: 1, Claims: eightBitWeights},
		{name: "without a row's last inputs", format: "mxfp4", data: hard.RowEnds, rule: dropsLastInputs, gain: 1},
	} {
		// One token is too few for a single pass to show a wrong gain or size.
		c := benchtest.Case(t, Workload, "tokens", "1", "experts", "2", "top-k", "2", "hidden", "256", "inter", "256", "act-quant", fault.format)
		if fault.data != "" {
			c = withData(c, fault.data)
		}
		kernel := quantisingBy(shapeOf(c), fault.rule, fault.gain, false)
		if row := benchtest.RunUserKernel(t, Workload, c, benchtest.Quick(), fault.Claims, kernel); row.Status != result.Wrong {
			t.Errorf("%s %s, with %v, is %s: %s", fault.format, fault.name, fault.Precision, row.Status, row.Reason)
		}
	}
}

// The check passes a kernel that leaves the down GEMM's input unquantised, as more precise. The built-in variants must quantise it.
func TestBuiltInVariantsQuantiseBothInputs(t *testing.T) {
	benchtest.OnEachDevice(t, func(t *testing.T, dev device.Device) {
		for _, format := range []string{"fp8-block", "nvfp4"} {
			c := benchtest.Case(t, Workload, "tokens", "40", "experts", "2", "hidden", "128", "inter", "128", "weights", "fp8", "dtype", "f16", "act-quant", format)
			for _, variant := range Workload.VariantNames() {
				_, dump := benchtest.Dump(t, dev, Workload, c, variant)
				got, s := slices.Clone(dump[output]), shapeOf(c)
				distanceFrom := func(quantise rule) (sum float64) {
					quantisingBy(s, quantise, 1, false)(dump)
					for i := range s.Tokens * s.Hidden {
						sum += math.Pow(float64(s.DType.Value(got, i)-s.DType.Value(dump[output], i)), 2)
					}
					return math.Sqrt(sum)
				}
				onlyInput := func(s shape, h tensor.Host, name string, k int64, values []float32) {
					if name == input {
						ourRule(s, h, name, k, values)
					}
				}
				if both, one := distanceFrom(ourRule), distanceFrom(onlyInput); !(both < one) {
					t.Errorf("%s, %s: it is %.3g from the layer with both inputs quantised, and %.3g from that with only x", format, variant, both, one)
				}
			}
		}
	})
}
