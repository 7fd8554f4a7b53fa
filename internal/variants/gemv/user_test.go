package gemv

import (
	"regexp"
	"strconv"
	"testing"

	"github.com/fp4bench/fp4bench/internal/quant"
	"github.com/fp4bench/fp4bench/internal/result"
	"github.com/fp4bench/fp4bench/internal/run/bench"
	"github.com/fp4bench/fp4bench/internal/tensor"
	"github.com/fp4bench/fp4bench/internal/testutil/benchtest"
	"github.com/fp4bench/fp4bench/internal/workload"
)

// rounding is a kernel that rounds each weight, and each running sum of 64 terms, as it is told to.
func rounding(s shape, weight, sum func(float32) float32) func(tensor.Host) {
	return func(h tensor.Host) {
		a := s.decodeActivations(h)
		s.EachColumn(h, func(c quant.Column) {
			for row := range s.batch {
				var total, part float32
				for k := range s.K {
					part = sum(part + a[row*s.K+k]*weight(c.Levels[k]*c.Scales[k/s.Group]))
					if k%64 == 63 || k == s.K-1 {
						total, part = total+part, 0
					}
				}
				s.DType.SetValue(h["output"], row*s.N+c.Index, total)
			}
		})
	}
}

func exact(x float32) float32 { return x }

func TestRoundedWeightsAreRightAndSixteenBitSumsGetAdvice(t *testing.T) {
	for _, dtype := range dtypes {
		for _, format := range []string{"int4", "int8", "nvfp4"} {
			c := benchtest.Case(t, Workload, "shape", "256x256", "batch", "2", "dtype", dtype, "weights", format)
			s := shapeOf(c)
			run := func(tolerance float64, weight, sum func(float32) float32) result.Row {
				return benchtest.RunUserKernel(t, Workload, c, bench.Options{Verify: true}, workload.Claims{Tolerance: tolerance}, rounding(s, weight, sum))
			}
			if row := run(0, s.DType.Round, exact); row.Status != result.OK {
				t.Errorf("%s with rounded weights: %s", c, row.Reason)
			}
			row := run(0, exact, s.DType.Round)
			advice := regexp.MustCompile("relative RMS error is 0.0.*`fp4bench tolerance: (.*)` would pass").FindStringSubmatch(row.Reason)
			if row.Status != result.Wrong || advice == nil {
				t.Fatalf("%s with 16-bit sums is %s: %s", c, row.Status, row.Reason)
			}
			tolerance, err := strconv.ParseFloat(advice[1], 64)
			benchtest.Must(t, err)
			if row := run(tolerance, exact, s.DType.Round); row.Status != result.OK {
				t.Errorf("%s with the advised %g: %s", c, tolerance, row.Reason)
			}
		}
	}
}
