package check

import (
	"fmt"
	"math"
)

// Sums holds moments that were summed elsewhere: the count of values, and the sums of rr, re, ee, rree, reee, eeee, xx, xxxx
// and de. r is the kernel's error, e the exact value, x the most RMS error that it may have, and d the reference's error.
type Sums [10]float64

// Parts cuts an output into runs of Span rows or columns, from First on.
type Parts struct {
	First, Span int64
	Sums        []Sums
}

// moments counts only the effective number of values, which is far lower where a few carry most of the power.
func (s Sums) moments() moments {
	count, rr, re, ee, rree, reee, eeee, xx, xxxx, de := s[0], s[1], s[2], s[3], s[4], s[5], s[6], s[7], s[8], s[9]
	if eeee == 0 || xxxx == 0 {
		return moments{}
	}
	effective := min(ee*ee/eeee, xx*xx/xxxx)
	k := effective / count
	return moments{
		count: effective, rr: k * rr, re: k * re, ee: k * ee, rree: k * k * rree, reee: k * k * reee, eeee: k * k * eeee,
		xx: k * xx / (sizeMargin * sizeMargin), de: k * de,
	}
}

func (p Parts) moments() (each []moments, whole moments) {
	var total Sums
	for _, s := range p.Sums {
		each = append(each, s.moments())
		for i := range s {
			total[i] += s[i]
		}
	}
	return each, total.moments()
}

// SummedFault applies the tests of gain, place and size to an output whose reference shows how much error is right. Rounding
// a factor that outputs share may explain a gain of wholeGain in all of them, and of partGain in a row or a block of columns.
func SummedFault(rows, columns Parts, wholeGain, partGain float64) string {
	// The errors are measured on the same inputs, so those that outputs share need no allowance.
	n := &Noise{Terms: math.MaxInt32, Explained: &Explained{}}
	byRow, whole := rows.moments()
	byColumn, _ := columns.moments()
	if whole.count < fewestOutputs {
		return ""
	}
	if fault := n.gainFault(whole, wholeGain/2, 1, 1); fault != "" {
		return "the output as a whole " + fault
	}
	if i, fault := n.placeFault(byRow, partGain/2, 1, 1); fault != "" && rows.Span == 1 {
		return fmt.Sprintf("row %d %s", rows.First+int64(i), fault)
	} else if fault != "" {
		return fmt.Sprintf("the block of rows from %d %s", rows.First+int64(i)*rows.Span, fault)
	}
	if i, fault := n.placeFault(byColumn, partGain/2, 1, 1); fault != "" {
		return fmt.Sprintf("the block of columns from %d %s", columns.First+int64(i)*columns.Span, fault)
	}
	if n.sizeFault(whole, 1, 1) != "" {
		return fmt.Sprintf("its RMS error is %.2f times the most that the reference's own allows", math.Sqrt(whole.rr/whole.xx)/sizeMargin)
	}
	return ""
}

// Count is the number of values in all the parts.
func (p Parts) Count() (count int64) {
	for _, s := range p.Sums {
		count += int64(s[0])
	}
	return count
}
