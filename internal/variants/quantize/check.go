package quantize

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/fp4bench/fp4bench/internal/gpu/device"
	"github.com/fp4bench/fp4bench/internal/result"
	"github.com/fp4bench/fp4bench/internal/tensor"
	"github.com/fp4bench/fp4bench/internal/workload"
)

// checkBy requires the reference's exact bytes, so the reference's quantisation error is also the variant's.
func (p *problem) checkBy(r rule) workload.Check {
	return func(passes workload.Passes) (workload.Verdict, error) {
		lost, err := p.writeExpected(r, passes)
		if err != nil {
			return workload.Verdict{}, err
		}
		// A wrong scale makes codes wrong too, so the likeliest cause is looked at first.
		for _, output := range slices.Backward(p.Outputs()) {
			got := passes.Outputs[output.Name]
			want := passes.Sources[expected(output.Name)].Pieces(0, got.Size, got.Size, passes.Count)
			found, err := device.CompareEach(p.dev, got, want)
			if err != nil {
				return workload.Verdict{}, err
			}
			if found.Count > 0 {
				return p.describeFault(output, found, got, want)
			}
		}
		return lost.verdict(), nil
	}
}

// UserCheck uses the recipe in the kernel's directive, or else the case's. On a mismatch it names any other recipe that fits.
func (p *problem) UserCheck(claims workload.Claims) workload.Check {
	own := newRule(p.scheme, cmp.Or(claims.Recipe, p.recipe))
	return func(passes workload.Passes) (workload.Verdict, error) {
		verdict, err := p.checkBy(own)(passes)
		if err != nil {
			return verdict, err
		}
		if verdict.Fault != "" {
			advice, err := p.adviseRecipe(own, passes)
			verdict.Fault += advice
			return verdict, err
		}
		if own != p.rule {
			verdict.Notes = append(verdict.Notes, "checked by its own recipe, "+own.recipe)
		}
		return verdict, nil
	}
}

func (p *problem) adviseRecipe(failed rule, passes workload.Passes) (string, error) {
	var equal []string
	for _, recipe := range recipes {
		other := newRule(p.scheme, recipe)
		if other == failed {
			continue
		}
		verdict, err := p.checkBy(other)(passes)
		if err != nil {
			return "", err
		}
		if verdict.Fault == "" {
			equal = append(equal, recipe)
		}
	}
	switch len(equal) {
	case 0:
		return "", nil
	case 1:
		return fmt.Sprintf("; its bytes equal the recipe %s and not %s: state `fp4bench recipe: %[1]s`, or pass --recipe %[1]s", equal[0], failed.recipe), nil
	}
	return fmt.Sprintf("; on this input its bytes equal the recipes %s, and not %s: state `fp4bench recipe:` with the one that it follows",
		strings.Join(equal, " and "), failed.recipe), nil
}

func (p *problem) describeFault(output tensor.Spec, found device.Mismatches, got, want device.Pieces) (workload.Verdict, error) {
	size := output.DType.Size()
	pass, index := found.First/got.Size, found.First%got.Size/size
	var shown []string
	for _, side := range []device.Pieces{got, want} {
		data, err := device.Download(p.dev, side.At(pass).Slice(index*size, size))
		if err != nil {
			return workload.Verdict{}, err
		}
		if output.DType == tensor.F32 {
			shown = append(shown, fmt.Sprint(tensor.F32.Value(data, 0)))
		} else {
			shown = append(shown, fmt.Sprintf("%#02x", data[0]))
		}
	}
	fault := found.Describe(output.Elements(), got.Count, shown[0], shown[1])
	if output.DType == tensor.F32 {
		fault = device.Mismatches{Count: 1}.Describe(1, 1, shown[0], shown[1]) // found counts its bytes
	}
	return workload.Verdict{Fault: output.Name + ": " + fault, Pass: pass}, nil
}

// loss is the quantisation error of some elements.
type loss struct {
	// signal and noise are the sums of the squares of the finite inputs, and of their errors.
	signal, noise float64
	notFinite     int64
	// meaningless says that a block's factor was 0 or infinite.
	meaningless bool
}

func (l loss) with(x float32, restored float64) loss {
	if !isFinite(x) {
		l.notFinite++
		return l
	}
	l.signal += float64(x) * float64(x)
	l.noise += (float64(x) - restored) * (float64(x) - restored)
	return l
}

func (l loss) plus(other loss) loss {
	return loss{l.signal + other.signal, l.noise + other.noise, l.notFinite + other.notFinite, l.meaningless || other.meaningless}
}

// verdict saves no SQNR where there is no error, as JSON has no infinity.
func (l loss) verdict() workload.Verdict {
	verdict := workload.Verdict{Notes: []string{"SQNR infinite (no error)"}}
	if l.noise > 0 {
		sqnr := 10 * math.Log10(l.signal/l.noise)
		verdict = workload.Verdict{Metrics: map[string]float64{result.SQNR: sqnr}, Notes: []string{fmt.Sprintf("SQNR %.2f dB", sqnr)}}
	}
	if l.notFinite > 0 {
		verdict.Notes[0] += fmt.Sprintf(", leaving out NaN and infinity (%d of the elements)", l.notFinite)
	}
	return verdict
}
