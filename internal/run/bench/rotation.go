package bench

import (
	"cmp"
	"math"

	"github.com/fp4bench/fp4bench/internal/result"
	"github.com/fp4bench/fp4bench/internal/tensor"
	"github.com/fp4bench/fp4bench/internal/workload"
)

// Multiples of the cache's size.
const (
	// leadInFactor is what the lead-in passes touch, enough to evict everything older.
	leadInFactor = 2
	// rotationFactor is what is touched between two uses of one copy, as a cache does not evict strictly by age.
	rotationFactor = 8
	// singleCopyFactor is the working set that evicts itself.
	singleCopyFactor = 4
	flushFactor      = 4
)

const (
	maxPasses = 256
	// A sample moves about this much, which amortises a graph launch's few microseconds.
	gpuSampleBytes = 2 << 30
	cpuSampleBytes = 1 << 20
	// A sample this long amortises them too, so a slow variant needs fewer passes.
	longSampleNS = 1.25e6
	// overheadNS is about the overhead of one graph launch.
	overheadNS = 5e3
	// flushedPasses bounds a sample in which a flush comes before each pass.
	flushedPasses = 16
)

// rotation is how a sample's passes walk through memory. Pass i has slot i, and copy i % copies.
type rotation struct {
	copies int64
	// The lead-in passes come first and are not timed. They bring the cache to its steady state, dirty lines
	// included, which the flush does not.
	leadIn, passes int64
}

var onePass = rotation{copies: 1, passes: 1}

func (r rotation) slots() int64 { return r.leadIn + r.passes }

// mostLeadIn is 0 for a sample of one pass, which is too long or too large for the cache's state to show.
func mostLeadIn(passes int64) int64 {
	if passes == 1 {
		return 0
	}
	return tensor.CeilDiv(passes, 8)
}

// rotate chooses the weight copies and lead-in for a sample of so many timed passes, each of which reads or
// writes touched bytes.
func rotate(touched, cache, passes int64, cold bool) rotation {
	r := rotation{copies: 1, leadIn: min(tensor.CeilDiv(leadInFactor*cache, touched), mostLeadIn(passes)), passes: passes}
	if cold && touched <= singleCopyFactor*cache {
		r.copies = min(tensor.CeilDiv(rotationFactor*cache, touched)+1, r.slots())
	}
	return r
}

func (j *job) isCold() bool { return j.options.Cache == result.ColdCache }

func (j *job) rotation(e *entry, plan *workload.Plan, passes int64) rotation {
	return rotate(j.touchedBytes(e, plan), j.dev.Info().CacheBytes, passes, j.isCold())
}

// wantedPasses is the most passes per sample for any variant of the case.
func (j *job) wantedPasses() int64 {
	if !j.options.timed() || j.options.Timing == result.EndToEndTiming {
		return max(j.comparedPasses, 1)
	}
	info, sampleBytes := j.dev.Info(), int64(gpuSampleBytes)
	if info.Kind == result.CPU {
		sampleBytes = cpuSampleBytes
	}
	passes := min(tensor.CeilDiv(sampleBytes, j.problem.BytesMoved()), j.mostPasses)
	if !j.isCold() {
		// All of a sample's slots must stay in the cache.
		slotBytes := tensor.TotalBytes(j.problem.Activations()...) + tensor.TotalBytes(j.problem.Outputs()...)
		passes = min(passes, tensor.CeilDiv(info.CacheBytes/2, slotBytes))
	}
	return passes
}

// passesToFill is the passes that fill longSampleNS, up to wanted, given the time of a one-pass sample.
func passesToFill(wanted int64, loneNS float64) int64 {
	return min(wanted, int64(math.Ceil(longSampleNS/max(loneNS-overheadNS, 1))))
}

// mostSlots is the most passes that are drawn and checked at a time.
func (j *job) mostSlots() int64 {
	return j.wantedPasses() + mostLeadIn(j.wantedPasses())
}

// touchedBytes leaves out workspaces, of which a pass may use only a small part.
func (j *job) touchedBytes(e *entry, plan *workload.Plan) (bytes int64) {
	for _, operand := range plan.Operands {
		if operand.Role != workload.Workspace {
			bytes += operand.Bytes
		}
	}
	if e.userKernel {
		// It may never read a large operand, which then evicts nothing.
		return min(bytes, j.problem.BytesMoved())
	}
	return cmp.Or(plan.TouchedBytes, bytes)
}
