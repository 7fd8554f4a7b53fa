package gemv

import (
	"cmp"
	"math"

	"github.com/fp4bench/fp4bench/internal/quant"
	"github.com/fp4bench/fp4bench/internal/result"
	"github.com/fp4bench/fp4bench/internal/workload"
	"github.com/fp4bench/fp4bench/internal/workload/check"
	"github.com/fp4bench/fp4bench/internal/workload/hard"
)

// userJudge checks one plan of a user's kernel.
type userJudge struct {
	*problem
	// takesCodes says that the kernel reads the harness's codes, and has no quantiser of its own.
	takesCodes bool
	// exactCodesError is the kernel's relative RMS error on hard.ExactCodes, once known. What its precision allows shows there in
	// full, so stating one cannot excuse a bad quantiser.
	exactCodesError float64
	pools           check.Pools
}

func (p *problem) UserCheck(claims workload.Claims) workload.Check {
	return (&userJudge{problem: p}).check(claims)
}

func (j *userJudge) check(claims workload.Claims) workload.Check {
	if j.ActQuant.Is8Bit() {
		return check.ByPrecision(claims, j.judge, result.EightBitWeights)
	}
	return check.ByPrecision(claims, j.judge)
}

func (j *userJudge) judge(passes workload.Passes, claims workload.Claims) (workload.Verdict, float64, error) {
	if j.data == cancelling && claims.Allows(result.SixteenBitSums) {
		return workload.Verdict{}, 0, nil // a kernel that states this precision skips the case
	}
	data := cmp.Or(passes.Data, j.data)
	a := j.allowance(claims, data)
	c, err := j.compare(passes, a)
	if err != nil {
		return workload.Verdict{}, 0, err
	}
	verdict, err := c.Verdict()
	if verdict.Fault != "" && j.data == extremeScales {
		verdict.Fault += "; these weights pass f16's range, so a kernel that rounds them to it can require data != \"" + extremeScales + "\""
	}
	if a.anyRule {
		verdict.Notes = []string{"it takes no a_codes, so its error is measured against unquantised activations"}
	}
	const steadyColumns = 64
	if data == hard.ExactCodes && j.N >= steadyColumns {
		j.exactCodesError = c.RelativeRMS()
	}
	return verdict, c.RelativeRMS(), err
}

func (j *userJudge) allowance(claims workload.Claims, data string) allowance {
	a := allowance{Rounding: check.UserRounding(j.Shape, claims)}
	var sums check.Tolerance
	if claims.Allows(result.SixteenBitSums) {
		sums = j.sumsTolerance(check.SumRoundings(j.K))
	}
	// The strict bound and that of the sums add in quadrature, and a stated tolerance on top.
	strict := a.Tolerance(j.DType).OfNorm
	a.more = sums
	a.more.OfNorm = math.Hypot(sums.OfNorm, strict) + claims.Tolerance - strict
	if !j.quantisesActivations() {
		a.noise = check.NoiseOf(claims, strict/(strict+a.more.OfNorm), j.K)
		return a
	}
	a.noise = a.Noise(j.Shape)
	a.noise.Pool = j.pools.Of(claims)
	explained := a.noise.Explained
	explained.AddSums(sums)
	switch {
	case j.takesCodes:
	case !hard.QuantisesExactly(data):
		a.anyRule, explained.Quantiser = true, quantiserProducts
		if j.exactCodesError > 0 {
			margin := 1.2 + 6/math.Sqrt(float64(j.N))
			explained.Stated = min(explained.Stated, margin*j.exactCodesError)
		}
	case j.ActQuant == quant.ActInt8Token:
		// A scale of amax / 127.5 or amax / 128 gives the same codes, and so shrinks every value by up to this.
		const shrinks = 0x1p-7
		a.more.OfValue += shrinks
		explained.OfValue, explained.Shrinks = math.Hypot(explained.OfValue, shrinks), explained.Shrinks+shrinks
	}
	return a
}
