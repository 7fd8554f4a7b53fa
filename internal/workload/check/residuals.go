package check

import (
	"cmp"
	"fmt"
	"math"
	"slices"

	"github.com/fp4bench/fp4bench/internal/gpu/device"
	"github.com/fp4bench/fp4bench/internal/tensor"
	"github.com/fp4bench/fp4bench/internal/workload/hard"
	"github.com/fp4bench/fp4bench/kernels"
)

// Noise describes the error that a kernel's claims explain. A bound on each output must be several times that noise, so it alone
// would pass a wrong gain or a bad row. Its fields are RMS errors in units of that bound.
type Noise struct {
	// Most is the most that the whole output may have, or 0 for no limit.
	Most float64
	// Ordinary is what any row may have, however exact the others are.
	Ordinary float64
	// Terms is the length of the shortest dot product. All the outputs of a row share its terms' errors.
	Terms int64
	// Explained, if set, takes the place of Most and Ordinary.
	Explained *Explained
	// Pool, if set, needs Explained.
	Pool *Pool
}

// The residuals are summed on the host, so a large check looks at evenly spaced rows. A pass that ran alone is not timed, and
// gets more.
const (
	mostAloneOutputs, mostTimedOutputs = 1 << 22, 1 << 16
	blockColumns                       = 16
	// fewestOutputs are needed to estimate their noise.
	fewestOutputs = 16
	// sizeMargin is how much more RMS error a right kernel may have than is explained.
	sizeMargin = 1.15
)

// moments sums over some outputs, with r = (output - exact) / bound and e = exact / bound.
type moments struct {
	count, rr, re, ee float64
	// These give the gain's standard error.
	rree, reee, eeee float64
	// x is the RMS error that is Explained, and d the reference quantiser's error, both over the bound.
	xx, de, dd, rd float64
}

func (m *moments) add(r, e, x, d float64) {
	m.xx, m.de, m.dd, m.rd = m.xx+x*x, m.de+d*e, m.dd+d*d, m.rd+r*d
	m.count, m.rr, m.re, m.ee = m.count+1, m.rr+r*r, m.re+r*e, m.ee+e*e
	m.rree, m.reee, m.eeee = m.rree+r*r*e*e, m.reee+r*e*e*e, m.eeee+e*e*e*e
}

func (m *moments) merge(o moments) {
	*m = moments{
		m.count + o.count, m.rr + o.rr, m.re + o.re, m.ee + o.ee, m.rree + o.rree, m.reee + o.reee, m.eeee + o.eeee,
		m.xx + o.xx, m.de + o.de, m.dd + o.dd, m.rd + o.rd,
	}
}

func (m moments) rms() float64 { return math.Sqrt(m.rr / m.count) }

type residuals struct {
	all          moments
	rows, blocks []moments
	// rowAt numbers each of rows among all the passes' rows.
	rowAt []int64
}

func (c *Comparison) addResiduals(expected device.Buffer, first int64) error {
	if c.Noise == nil || c.Data != hard.ExactCodes && !slices.Contains(pooledData, c.Data) || c.Exact {
		return nil
	}
	budget, s := int64(mostTimedOutputs), &c.residuals
	if c.Operands != nil {
		budget = mostAloneOutputs
	}
	if s.blocks == nil {
		s.blocks = make([]moments, tensor.CeilDiv(c.Width, blockColumns))
	}
	rowBytes, rowsInPass := c.Width*kernels.ExpectedBytes, c.passElements()/c.Width
	// Each row costs two copies from the device, however narrow it is.
	const copyOutputs = 1 << 10
	apart := tensor.CeilDiv(c.Count*rowsInPass*max(c.Width, copyOutputs), budget)
	for i, rows := int64(0), expected.Size()/rowBytes; i < rows; {
		row, together := first/c.Width+i, int64(1)
		if apart == 1 {
			together = min(rows-i, rowsInPass-row%rowsInPass)
		}
		// Counted from the end, so that the last row, where a ragged tile ends, is always among them.
		if (c.Count*rowsInPass-1-row)%apart == 0 {
			if err := c.addRows(expected, i*rowBytes, row, together); err != nil {
				return err
			}
		}
		i += together
	}
	return nil
}

// addRows takes consecutive rows of one pass, whose Expected values start at that offset.
func (c *Comparison) addRows(expected device.Buffer, offset, firstRow, rows int64) error {
	s, outputs, first := &c.residuals, rows*c.Width, firstRow*c.Width
	exact, err := device.Download(c.Device, expected.Slice(offset, outputs*kernels.ExpectedBytes))
	if err != nil {
		return err
	}
	got, err := device.Download(c.Device, c.outputs().At(first/c.passElements()).Slice(first%c.passElements()*c.DType.Size(), outputs*c.DType.Size()))
	if err != nil {
		return err
	}
	quantiser, err := c.quantiserErrors(offset, outputs*kernels.ExpectedBytes)
	if err != nil {
		return err
	}
	for row := range rows {
		var own moments
		for column, e := range ViewExpected(exact)[row*c.Width:][:c.Width] {
			if want, bound := c.of(e, c.DType); e.Norm > 0 {
				i := row*c.Width + int64(column)
				r := (float64(c.DType.Value(got, i)) - want) / bound
				x, d := c.Noise.Explained.of(e, quantiser, i)
				for _, m := range []*moments{&s.all, &own, &s.blocks[column/blockColumns]} {
					m.add(r, want/bound, x/bound, d/bound)
				}
			}
		}
		s.rows, s.rowAt = append(s.rows, own), append(s.rowAt, firstRow+row)
	}
	return nil
}

func (c *Comparison) showsNoise() bool {
	return c.residuals.all.count >= fewestOutputs && (c.Noise.Explained == nil || c.Noise.Terms >= fewestTerms)
}

// noiseFault applies the tests of gain, place and size. It also gives the pass to blame.
func (c *Comparison) noiseFault() (fault string, pass int64) {
	s := c.residuals
	if !c.showsNoise() {
		return "", 0
	}
	rows, rowsInPass := int64(len(s.rows)), c.passElements()/c.Width
	if fault := c.Noise.wholeGainFault(s.all, c.DType.Roundoff(), rows, c.Width); fault != "" {
		return fault, 0
	}
	if i, fault := c.Noise.placeFault(s.rows, c.DType.Roundoff(), 1, c.Width); fault != "" {
		return fmt.Sprintf("row %d %s", s.rowAt[i]%rowsInPass, fault), s.rowAt[i] / rowsInPass
	}
	if i, fault := c.Noise.placeFault(s.blocks, c.DType.Roundoff(), rows, blockColumns); fault != "" {
		return fmt.Sprintf("the block of columns from %d %s", i*blockColumns, fault), 0
	}
	if c.Noise.Explained != nil {
		return c.Noise.sizeFault(s.all, rows, c.Width), 0
	}
	const deviations = 8
	if most := c.Noise.Most * sizeMargin * (1 + deviations/math.Sqrt(s.all.count)); most > 0 && s.all.rms() > most {
		return fmt.Sprintf("its RMS error is %.1f times what its precision explains", s.all.rms()/c.Noise.Most), 0
	}
	return "", 0
}

func (n *Noise) wholeGainFault(m moments, roundoff float64, rows, columns int64) string {
	if fault := cmp.Or(n.gainFault(m, roundoff, rows, columns), n.sameRuleFault(m, roundoff, rows, columns)); fault != "" {
		return "the output as a whole " + fault
	}
	return ""
}

// gainFault fits output = (1 + gain) * exact, over outputs from so many rows and columns.
func (n *Noise) gainFault(m moments, roundoff float64, rows, columns int64) string {
	// A few large terms carry most of a sum's power, so its effective length is Terms / kurtosis.
	const deviations, kurtosis = 7, 15
	if m.count < fewestOutputs || m.ee == 0 {
		return ""
	}
	gain := m.re / m.ee
	noisePower := max(m.rr/m.ee-gain*gain, 0)
	ofOutputs := max((m.rree-2*gain*m.reee+gain*gain*m.eeee)/(m.ee*m.ee), noisePower/m.count)
	if n.Explained != nil {
		return n.explainedGainFault(m, ofOutputs, roundoff, rows, columns)
	}
	ofTerms := noisePower * kurtosis / float64(n.Terms*min(rows, columns))
	// Truncation biases by up to an ulp, and quantising shrinks values by about its noise's power.
	allowed := 2*roundoff + 2*noisePower + deviations*(1+2*fewestOutputs/m.count)*math.Sqrt(ofOutputs+ofTerms)
	if math.Abs(gain) <= allowed {
		return ""
	}
	return describeGain(gain, allowed)
}

func describeGain(gain, allowed float64) string {
	return fmt.Sprintf("is off by %+.2f%%, and rounding explains %.2f%%", 100*gain, 100*allowed)
}

// placeFault finds a part with a wrong gain, or with far more noise than the best quarter of the parts.
func (n *Noise) placeFault(parts []moments, roundoff float64, rows, columns int64) (int, string) {
	var errors []float64
	for _, m := range parts {
		if m.count >= fewestOutputs {
			errors = append(errors, m.rms())
		}
	}
	slices.Sort(errors)
	for i, m := range parts {
		if m.count < fewestOutputs {
			continue
		}
		if fault := n.gainFault(m, roundoff, rows, columns); fault != "" {
			return i, fault
		}
		typical := errors[len(errors)/4]
		if m.rms() > (3+16/math.Sqrt(min(m.count, float64(n.Terms))))*max(typical, n.Ordinary, math.Sqrt(m.xx/m.count)) {
			return i, fmt.Sprintf("errs far more than the others, by %.0f%% of the bound on average against %.2g%%", 100*m.rms(), 100*typical)
		}
	}
	return 0, ""
}
