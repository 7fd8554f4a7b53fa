package ffn

import (
	"fmt"
	"maps"
	"math"

	"github.com/fp4bench/fp4bench/kernels"

	"github.com/fp4bench/fp4bench/internal/gpu/device"
	"github.com/fp4bench/fp4bench/internal/tensor"
	"github.com/fp4bench/fp4bench/internal/workload"
	"github.com/fp4bench/fp4bench/internal/workload/check"
)

const (
	// fp8MMAError is relative to the norm. Hopper's FP8 tensor cores accumulate a block with about 14 bits.
	fp8MMAError = 0x1p-8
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

func (p *problem) UserCheck(claims workload.Claims) workload.Check {
	return p.checker(claims.Tolerance, true)
}

// checker allows each GEMM a tolerance beyond that of f32 accumulation. A user's kernel may also round in other places.
func (p *problem) checker(tolerance float64, userKernel bool) workload.Check {
	allowed := roundings{sumError: check.F32SumError(p.hidden) + tolerance, any: userKernel}
	return func(passes workload.Passes) (workload.Verdict, error) {
		c, err := p.compare(passes, allowed, tolerance)
		if err != nil {
			return workload.Verdict{}, err
		}
		verdict, err := c.Verdict()
		switch {
		case verdict.Fault != "" && userKernel:
			// The gate-up stage's slack grows a bf16 ulp at a time, so advising less would change nothing.
			verdict.Fault += c.Advice(tolerance + tensor.BF16.Roundoff())
		case verdict.Fault == "" && p.full && p.data == "":
			if fault := p.gainFault(c, tolerance); fault != "" {
				return workload.Verdict{Fault: fault}, err
			}
		}
		return verdict, err
	}
}

func (p *problem) compare(passes workload.Passes, allowed roundings, tolerance float64) (*check.Comparison, error) {
	c := &check.Comparison{Device: p.dev, Passes: passes, DType: tensor.BF16}
	if p.full {
		// A term can move by e4m3Step of its size. The fewer the terms, the likelier that several large ones move together.
		together := 1 + math.Sqrt(2*block/float64(p.inter))
		c.Tolerance = check.Tolerance{OfValue: tensor.BF16.Roundoff(), OfNorm: together*e4m3Step + tolerance}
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
func (p *problem) gainFault(c *check.Comparison, tolerance float64) string {
	// A few large terms carry most of a row's power, so its effective sample size is inter / kurtosis.
	const kurtosis, deviations = 15, 7
	gain, rows := c.Gain(), float64(c.Count*p.m)
	scatter := math.Sqrt(max(c.RelativeRMS()*c.RelativeRMS()-gain*gain, 0))
	chance := scatter * math.Sqrt((kurtosis/float64(p.inter)+1/float64(p.hidden))/rows)
	allowed := tensor.BF16.Roundoff() + tolerance + deviations*chance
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
