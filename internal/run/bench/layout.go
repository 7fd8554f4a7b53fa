package bench

import (
	"math"
	"slices"

	"github.com/fp4bench/fp4bench/internal/gpu/device"
	"github.com/fp4bench/fp4bench/internal/result"
	"github.com/fp4bench/fp4bench/internal/tensor"
	"github.com/fp4bench/fp4bench/internal/workload"
)

const (
	guardBytes = 4096
	// poison is NaN in every float format. It also guards inputs, so an out-of-bounds read corrupts the output.
	poison = 0xff
	// writtenGuard guards outputs and workspaces. It differs from poison, or a copy that overran both its input
	// and its output would go unseen.
	writtenGuard = 0xa5
)

// layout is a plan's operands in the arena. Each pass has a slot of its own for its activations and outputs,
// and shares a copy of the weights and workspaces with other passes:
//
//	| copy 0 | copy 1 | ... | slot 0 | slot 1 | slot 2 | ...
//
// Within a copy or a slot, each operand lies between two guards:
//
//	| guard | operand | guard | padding | guard | operand | guard | ...
type layout struct {
	whole          device.Buffer
	shared, ofPass []placed
}

// placed is an operand in each copy, or in each slot.
type placed struct {
	workload.Operand
	pieces device.Pieces
	// guards are those before it and after it. A pass on fresh allocations has none.
	guards []device.Pieces
}

func (p placed) guardValue() byte {
	if p.Role == workload.Input {
		return poison
	}
	return writtenGuard
}

func (j *job) guardPattern(value byte) device.Buffer {
	if value == poison {
		return j.sources[guardPatterns].Slice(0, guardBytes)
	}
	return j.sources[guardPatterns].Slice(guardBytes, guardBytes)
}

func fencedBytes(operands ...workload.Operand) (bytes int64) {
	for _, o := range operands {
		bytes += tensor.RoundUp(o.Bytes, guardBytes) + 2*guardBytes
	}
	return bytes
}

// split separates the operands that passes share from those that each pass has for itself.
func (j *job) split(plan *workload.Plan) (shared, ofPass []workload.Operand) {
	for _, o := range plan.Operands {
		if o.Role == workload.Output || o.Role == workload.InPlace || o.PerPass || j.isActivation(o.Source) {
			ofPass = append(ofPass, o)
		} else {
			shared = append(shared, o)
		}
	}
	return shared, ofPass
}

func (j *job) layoutBytes(plan *workload.Plan, r rotation) int64 {
	shared, ofPass := j.split(plan)
	return r.copies*fencedBytes(shared...) + r.slots()*fencedBytes(ofPass...)
}

// mostShift is how far a layout moves along the arena between rounds. It spans many of a GPU's 2 MiB pages.
const mostShift = 64 << 20

// shiftRoom is the arena's extra space for shifting a layout of this size.
func (j *job) shiftRoom(bytes int64) int64 {
	if !j.options.timed() || j.options.Timing != result.KernelTiming {
		return 0
	}
	return min(bytes, mostShift)
}

// shiftOf steps by the golden ratio, which spreads any number of rounds evenly. It is the same in every run.
func shiftOf(round int, room int64) int64 {
	_, share := math.Modf(float64(round) * math.Phi)
	return int64(share*float64(room)) / guardBytes * guardBytes
}

func (j *job) layOut(plan *workload.Plan, r rotation) layout { return j.layOutFrom(0, plan, r) }

func (j *job) layOutFrom(start int64, plan *workload.Plan, r rotation) layout {
	used := start
	place := func(operands []workload.Operand, count int64) (all []placed) {
		offset, stride := used, fencedBytes(operands...)
		for _, o := range operands {
			at := func(skip, size int64) device.Pieces { return j.arena.Pieces(offset+skip, size, stride, count) }
			all = append(all, placed{o, at(guardBytes, o.Bytes), []device.Pieces{at(0, guardBytes), at(guardBytes+o.Bytes, guardBytes)}})
			offset += fencedBytes(o)
		}
		used += count * stride
		return all
	}
	shared, ofPass := j.split(plan)
	l := layout{shared: place(shared, r.copies), ofPass: place(ofPass, r.slots())}
	l.whole = j.arena.Slice(start, used-start)
	return l
}

// operandsOf is what one pass runs on.
func (l layout) operandsOf(pass int64) device.Buffers {
	operands := device.Buffers{}
	for _, p := range slices.Concat(l.shared, l.ofPass) {
		operands[p.Name] = p.pieces.At(pass % p.pieces.Count)
	}
	return operands
}

// origin is the initial contents of an operand's pieces.
func (p placed) origin(sources device.Buffers) device.Pieces {
	if source := sources[p.Source]; source.Size() > p.Bytes {
		return source.Split(p.pieces.Count)
	}
	return sources[p.Source].Repeated(p.pieces.Count)
}

// load initialises a layout in the arena: it writes all the guards, and fills the shared operands.
func (j *job) load(l layout) error {
	for _, p := range slices.Concat(l.shared, l.ofPass) {
		for _, guard := range p.guards {
			if err := device.SetEach(j.dev, guard, p.guardValue()); err != nil {
				return err
			}
		}
	}
	return j.fill(l.shared, j.sources)
}

// fill gives inputs their values, and poisons the rest.
func (j *job) fill(operands []placed, sources device.Buffers) error {
	for _, p := range operands {
		var err error
		if p.Source == "" {
			err = device.SetEach(j.dev, p.pieces, poison)
		} else {
			err = device.CopyEach(j.dev, p.pieces, p.origin(sources))
		}
		if err != nil {
			return err
		}
	}
	return nil
}
