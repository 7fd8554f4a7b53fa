package bench

import (
	"slices"

	"github.com/fp4bench/fp4bench/internal/result"
	"github.com/fp4bench/fp4bench/internal/tensor"
	"github.com/fp4bench/fp4bench/internal/variants"
)

// Multiples of the cache's size.
const (
	// coldFactor is the least that must be touched between two uses of one copy.
	coldFactor = 2
	// rotationFactor is what is touched when the copies allow it, as a cache does not evict strictly by age.
	rotationFactor = 8
	// singleCopyFactor is the working set that evicts itself.
	singleCopyFactor = 4
	flushFactor      = 4
)

const (
	maxCopies = 256
	maxPasses = 256
	// A sample moves about this much, so that the few microseconds around a graph vanish in it.
	gpuSampleBytes = 2 << 30
	cpuSampleBytes = 1 << 20
)

// rotation is how a plan's passes walk through copies of its operands. Pass i uses copy i % copies,
// and one of the two counts divides the other.
type rotation struct {
	copies, passes int // passes is the number in one sample
	flush          bool
}

// rotate needs touched, the bytes that one pass really reads or writes, and the passes wanted in a sample.
func rotate(touched, cache int64, passes int, cold, inPlace bool) rotation {
	r := rotation{copies: 1, passes: passes}
	if cold && touched <= singleCopyFactor*cache {
		r.copies = int(min(tensor.CeilDiv(rotationFactor*cache, touched)+1, maxCopies))
		// Two copies do not count: the one in question, and the one that the others were loaded from.
		r.flush = int64(r.copies-2)*touched < coldFactor*cache
	}
	switch {
	case r.flush:
		r.copies = passes
	case inPlace || r.copies > passes:
		r.copies = tensor.RoundUp(r.copies, passes)
	default:
		r.passes = tensor.RoundUp(passes, r.copies)
	}
	return r
}

func (j *job) rotation(plan *variants.Plan) rotation {
	cache, cold := j.dev.Info().CacheBytes, j.options.Cache == result.ColdCache
	touched := touchedBytes(plan)
	switch {
	case !j.options.timed():
		return rotation{copies: 1, passes: 1}
	case j.options.Timing == result.EndToEndTiming:
		return rotation{copies: 1, passes: 1, flush: cold && touched <= singleCopyFactor*cache}
	}
	return rotate(touched, cache, j.wantedPasses(), cold, isInPlace(plan))
}

// wantedPasses is the same for every variant of a case, so that all carry the same share of overhead.
func (j *job) wantedPasses() int {
	info, sampleBytes := j.dev.Info(), int64(gpuSampleBytes)
	if info.Kind == result.CPU {
		sampleBytes = cpuSampleBytes
	}
	overwrites := func(p variants.Plan) bool { return isInPlace(&p) }
	if j.options.Cache == result.WarmCache && slices.ContainsFunc(j.floor.plans, overwrites) {
		// Each in-place pass uses up a copy, and all of a sample's copies must stay in the cache.
		sampleBytes = min(sampleBytes, info.CacheBytes/2)
	}
	return int(min(tensor.CeilDiv(sampleBytes, j.problem.BytesMoved()), maxPasses))
}

// touchedBytes leaves out workspaces, of which a pass may use only a corner.
func touchedBytes(plan *variants.Plan) (bytes int64) {
	for _, operand := range plan.Operands {
		if operand.Role != variants.Workspace {
			bytes += operand.Bytes
		}
	}
	return bytes
}

func isInPlace(plan *variants.Plan) bool {
	return slices.ContainsFunc(plan.Operands, func(o variants.Operand) bool { return o.Role == variants.InPlace })
}
