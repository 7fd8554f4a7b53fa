package ops

import (
	"slices"

	"github.com/fp4bench/fp4bench/internal/gpu/launch"
	"github.com/fp4bench/fp4bench/internal/parallel"
	"github.com/fp4bench/fp4bench/internal/tensor"
)

// Range is the plan for Most rows, which through WithRows serves as few as Fewest.
type Range struct {
	Fewest, Most int64
	Pass
	resizer Resizer
}

// Resizer is the planner of one count of rows, whose launches may also serve fewer.
type Resizer interface {
	Plan(gpu launch.GPU) Pass
	// FewestRows is how few rows a launch of Plan can serve.
	FewestRows(gpu launch.GPU, l launch.Launch) int64
	// Resized changes only fields that hold the count of rows, times one factor for the whole launch.
	Resized(l launch.Launch, rows int64) launch.Launch
}

// rangeWidth is 1 for the batches of decoding, and then at most an eighth of the rows, up to a CTA's usual height.
func rangeWidth(rows int64) int64 {
	const exactRows, widest = 64, 128
	if rows <= exactRows {
		return 1
	}
	return min(int64(1)<<tensor.CeilLog2(rows)/16, widest)
}

// Ranges plans every count of rows up to most, in ascending order.
func Ranges[R Resizer](gpu launch.GPU, most int64, withRows func(int64) R) []Range {
	ends := []int64{0}
	for last := int64(0); last < most; ends = append(ends, last) {
		last = min(last+rangeWidth(last+1), most)
	}
	ranges := make([][]Range, len(ends)-1)
	parallel.For(int64(len(ranges)), 1, func(start, end int64) {
		for i := start; i < end; i++ {
			for rows := ends[i+1]; rows > ends[i]; {
				own := withRows(rows)
				r := Range{Fewest: ends[i] + 1, Most: rows, Pass: own.Plan(gpu), resizer: own}
				for _, l := range r.Launches {
					r.Fewest = max(r.Fewest, own.FewestRows(gpu, l))
				}
				ranges[i], rows = append(ranges[i], r), r.Fewest-1
			}
			slices.Reverse(ranges[i])
		}
	})
	return slices.Concat(ranges...)
}

// WithRows is the range's launches for that many rows.
func (r Range) WithRows(rows int64) []launch.Launch {
	launches := make([]launch.Launch, len(r.Launches))
	for i, l := range r.Launches {
		launches[i] = r.resizer.Resized(l, rows)
	}
	return launches
}
