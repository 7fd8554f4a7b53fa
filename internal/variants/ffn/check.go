package ffn

import (
	"cmp"
	"fmt"
	"maps"
	"math"

	"github.com/fp4bench/fp4bench/internal/gpu/device"
	"github.com/fp4bench/fp4bench/internal/result"
	"github.com/fp4bench/fp4bench/internal/tensor"
	"github.com/fp4bench/fp4bench/internal/workload"
	"github.com/fp4bench/fp4bench/internal/workload/check"
	"github.com/fp4bench/fp4bench/internal/workload/hard"
	"github.com/fp4bench/fp4bench/kernels"
)

const (
	// e4m3Step is E4M3's largest relative spacing: how far a term of the down projection moves when a last-bit difference
	// upstream rounds to the next E4M3 value.
	e4m3Step = 0x1p-3
)

func (p *problem) chunkRows(passes int64) int64 {
	return check.ChunkRows(passes*p.m, max(p.hidden, 2*p.inter))
}

func (p *problem) Kept(passes int64) []tensor.Spec {
	rows := p.chunkRows(passes)
	kept := append(check.Kept(rows, max(p.hidden, p.inter), max(p.hidden, 2*p.inter)), check.Scratch(gatedExpected, rows*p.inter, kernels.ExpectedBytes))
	if !p.full {
		kept = append(kept, tensor.New(drawnRows, tensor.BF16, passes*p.m, p.hidden))
	}
	return kept
}

// allowance is the error that a variant may have beyond that of f32 accumulation.
type allowance struct {
	// fp8MMA is check.FP8MMAError or 0, and more is a user's claims. Both are relative to the norm.
	fp8MMA, more float64
	// anyRounding is for a user's kernel, which may round in other places.
	anyRounding bool
	noise       *check.Noise
}

func (p *problem) UserCheck(claims workload.Claims) workload.Check {
	return check.ByPrecision(claims, p.judgeUser)
}

func (p *problem) judgeUser(passes workload.Passes, claims workload.Claims) (workload.Verdict, float64, error) {
	a := allowance{fp8MMA: check.FP8MMAError, more: claims.Tolerance, anyRounding: true}
	if p.data == oneHot {
		a.fp8MMA = 0
	}
	if claims.Allows(result.SixteenBitSums) {
		// The bound on gate and up has no term in |value|, so the norm stands in for it.
		a.more += 3 * check.SumsShare(tensor.BF16, check.SumRoundings(p.longestSum()))
	}
	// FP8 accumulation widens even the strict bound past a gain of 1%, so every kernel gets the tests of noise.
	const strict, terms = 4 * check.FP8MMAError, block
	a.noise = cmp.Or(check.NoiseOf(claims, strict/(strict+a.more), terms), &check.Noise{Ordinary: 0.25, Terms: terms})
	if p.full {
		// Requantising turns the smallest difference into whole E4M3 steps, in some rows and not in others.
		a.noise.Most, a.noise.Ordinary = 0, 0.25
	}
	return p.judge(passes, a)
}

func (p *problem) longestSum() int64 {
	if p.full {
		return max(p.hidden, p.inter)
	}
	return p.hidden
}

// checker is for a built-in variant, whose GEMMs may err by fp8MMA.
func (p *problem) checker(fp8MMA float64) workload.Check {
	return func(passes workload.Passes) (workload.Verdict, error) {
		verdict, _, err := p.judge(passes, allowance{fp8MMA: fp8MMA})
		return verdict, err
	}
}

// judge also gives the relative RMS error.
func (p *problem) judge(passes workload.Passes, a allowance) (workload.Verdict, float64, error) {
	if passes.Data = cmp.Or(passes.Data, p.data); passes.Data == hard.Outliers {
		a.fp8MMA *= 2 // the tensor cores align every term to the largest, so all lose as much
	}
	c, err := p.compare(passes, a)
	if err != nil {
		return workload.Verdict{}, 0, err
	}
	verdict, err := c.Verdict()
	if verdict.Fault == "" && p.full && passes.Data == "" {
		if fault := p.gainFault(c, a.fp8MMA); fault != "" {
			verdict = workload.Verdict{Fault: fault}
		}
	}
	return verdict, c.RelativeRMS(), err
}

func (p *problem) compare(passes workload.Passes, a allowance) (*check.Comparison, error) {
	c := &check.Comparison{Device: p.dev, Passes: passes, DType: tensor.BF16, Width: p.output().Shape[1], Noise: a.noise}
	allowed := roundings{sumError: check.F32SumError(p.hidden) + a.fp8MMA + a.more, any: a.anyRounding}
	if p.full {
		// A term can move by e4m3Step of its size. The fewer the terms, the likelier that several large ones move together.
		together := 1 + math.Sqrt(2*block/float64(p.inter))
		c.Tolerance = check.Tolerance{OfValue: tensor.BF16.Roundoff(), OfNorm: together*e4m3Step + a.fp8MMA + a.more}
	}
	allRows, chunk, width := passes.Count*p.m, p.chunkRows(passes.Count), p.output().Shape[1]
	for first := int64(0); first < allRows; first += chunk {
		rows := min(chunk, allRows-first)
		expected, err := reference{p, allowed, passes.Sources, rows}.run(first)
		if err != nil {
			return nil, err
		}
		if err := c.Add(expected, first*width, rows*width); err != nil {
			return nil, err
		}
	}
	return c, nil
}

// gainFault finds an error of scale in the whole output, which the full stage's wide per-element tolerance would pass.
// Differences in E4M3 rounding go either way, so they average out of the gain.
func (p *problem) gainFault(c *check.Comparison, fp8MMA float64) string {
	// A few large terms carry most of a row's power, so its effective sample size is inter / kurtosis.
	const kurtosis, deviations = 15, 7
	gain, rows := c.Gain(), float64(c.Count*p.m)
	scatter := math.Sqrt(max(c.RelativeRMS()*c.RelativeRMS()-gain*gain, 0))
	chance := scatter * math.Sqrt((kurtosis/float64(p.inter)+1/float64(p.hidden))/rows)
	allowed := tensor.BF16.Roundoff() + fp8MMA + 2*scatter*scatter + deviations*chance
	if math.Abs(gain) <= allowed {
		return ""
	}
	return fmt.Sprintf("the output as a whole is off by %+.2f%%, and rounding explains %.2f%%", 100*gain, 100*allowed)
}

// differsFromUnfused runs the unfused path beside a fused pass, and counts the bytes that differ in gate, up and the activation's
// output.
func (p *problem) differsFromUnfused(unfused path, fused device.Buffers) (differing int64, err error) {
	rowBytes := 2 * p.inter
	half, gatedBytes := paddedRows(p.m)*rowBytes, p.m*rowBytes
	err = device.WithScratch(p.dev, 2*half+gatedBytes, func(scratch device.Buffer) error {
		b := maps.Clone(fused)
		b["gate"], b["up"] = scratch.Slice(0, half), scratch.Slice(half, half)
		gated := scratch.Slice(2*half, gatedBytes)
		b[p.gated().Operand] = gated
		if err := runner(p.dev, unfused.steps)(b); err != nil {
			return err
		}
		pairs := [][2]device.Buffer{{gated, fused[p.gated().Operand]}}
		for row := range p.m {
			for side, name := range []string{"gate", "up"} {
				pairs = append(pairs, [2]device.Buffer{
					b[name].Slice(row*rowBytes, rowBytes), fused["gate_up"].Slice((2*row+int64(side))*rowBytes, rowBytes),
				})
			}
		}
		for _, pair := range pairs {
			found, err := device.Compare(p.dev, pair[0], pair[1])
			differing += found.Count
			if err != nil {
				return err
			}
		}
		return nil
	})
	return differing, err
}
