package custom

import (
	"fmt"
	"math"

	"github.com/fp4bench/fp4bench/internal/gpu/device"
	"github.com/fp4bench/fp4bench/internal/result"
	"github.com/fp4bench/fp4bench/internal/tensor"
	"github.com/fp4bench/fp4bench/internal/userkernel/python"
	"github.com/fp4bench/fp4bench/internal/workload"
	"github.com/fp4bench/fp4bench/internal/workload/check"
)

// measured is what host/fp4bench_errors.py finds in a slab of one output, or of one of decode's values.
type measured struct {
	Name      string
	Decoded   bool
	FirstPass int64
	// Mismatches is set if an element is out of bounds, and then nothing below is. An output of codes has no Bound.
	Mismatches *struct {
		Count, Of, Pass, Index int64
		Got, Want, Bound       string
	}
	Rows, Columns check.Parts
	// Typical is the reference's relative RMS error.
	Typical, RelativeRMS, ToleranceUsed float64
}

func (p *problem) UserCheck(claims workload.Claims) workload.Check {
	return func(passes workload.Passes) (workload.Verdict, error) {
		// A kernel's Python shares the interpreter, and could finish its outputs in the call below. So that judges a copy.
		for _, output := range p.Returned {
			copies := passes.Sources[output.Name].Slice(0, passes.Count*output.Bytes()).Split(passes.Count)
			if err := device.CopyEach(p.dev, copies, passes.Outputs[output.Name]); err != nil {
				return workload.Verdict{}, err
			}
		}
		var all []measured
		args := python.Args{"addresses": p.addresses(passes.Sources), "passes": passes.Count, "tolerance": claims.Tolerance}
		if err := p.call("compare", args, &all); err != nil {
			return workload.Verdict{}, err
		}
		verdict := workload.Verdict{Metrics: map[string]float64{result.RelativeRMS: 0}, Outputs: math.MaxInt64}
		for _, m := range all {
			if fault, pass := m.fault(claims.Tolerance); fault != "" {
				return workload.Verdict{Fault: m.subject(len(p.Returned)) + fault, Pass: m.FirstPass + pass}, nil
			}
			if m.Rows.Sums != nil {
				verdict.Outputs = min(verdict.Outputs, m.Rows.Count())
				verdict.Metrics[result.RelativeRMS] = max(verdict.Metrics[result.RelativeRMS], m.RelativeRMS)
				verdict.Metrics[result.ToleranceUsed] = max(verdict.Metrics[result.ToleranceUsed], m.ToleranceUsed)
			}
		}
		return verdict, nil
	}
}

func (m measured) subject(outputs int) string {
	switch {
	case m.Decoded && m.Name == "output":
		return "once decoded, "
	case m.Decoded:
		return "in " + m.Name + ", once decoded, "
	case outputs > 1:
		return "in " + m.Name + ", "
	}
	return ""
}

func (m measured) fault(tolerance float64) (fault string, pass int64) {
	if wrong := m.Mismatches; wrong != nil {
		want := wrong.Want + "; codes must be equal unless the definition has `decode`"
		if wrong.Bound != "" {
			want = fmt.Sprintf("%s ± %s", wrong.Want, wrong.Bound)
		}
		return fmt.Sprintf("%d of %d elements differ, first at index %d: got %s, want %s", wrong.Count, wrong.Of, wrong.Index, wrong.Got, want), wrong.Pass
	}
	if m.Rows.Sums == nil {
		return "", 0
	}
	// A kernel may round a factor that many outputs share, but no more coarsely than to bf16. Truncating its outputs loses
	// 1.7 times the RMS error of rounding them, which is more than the whole may lose.
	const f32Gain, partFactor = 0x1p-19, 3
	gain := min(m.Typical, tensor.BF16.Roundoff()) + f32Gain
	return check.SummedFault(m.Rows, m.Columns, gain, partFactor*(gain+tolerance)), 0
}
