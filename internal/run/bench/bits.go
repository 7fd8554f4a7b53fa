package bench

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/fp4bench/fp4bench/internal/gpu/device"
	"github.com/fp4bench/fp4bench/internal/result"
	"github.com/fp4bench/fp4bench/internal/tensor"
	"github.com/fp4bench/fp4bench/internal/workload"
	"github.com/fp4bench/fp4bench/internal/workload/hard"
	"github.com/fp4bench/fp4bench/internal/workload/synth"
)

// verify's tests of a variant's bits. They fail only a kernel that claims what it lacks.

const repeats = 4

// batches lie on both sides of the usual tile sizes. The last is past those from which kernels dequantise weights before the MMA.
var batches = []int64{1, 2, 8, 16, 17, 32, 64, 384}

// Another order of f32 accumulation changes only about one f16 output in 500, so two batches are compared on
// comparedBytes of output, which takes a small batch many passes.
const comparedBytes, mostComparedPasses = 16 << 10, 64

func (j *job) testsBatches() bool { return j.options.Verify && j.Case.Text("data") == hard.FirstRow }

// repeatFirstPass runs pass 0 several times. Built-in variants get that only where batches are tested, to keep verify quick.
func (j *job) repeatFirstPass(_ context.Context, e *entry) error {
	if !j.options.Verify || j.options.Profile || !e.userKernel && !j.testsBatches() {
		return nil
	}
	chosen, same := e.chosen, true
	defer func() { e.chosen = chosen }()
	for _, e.chosen = range e.with(result.OK) {
		first, err := j.bitsOfPasses(e, 1)
		for i := 1; i < repeats && err == nil && same; i++ {
			var again [][]byte
			again, err = j.bitsOfPasses(e, 1)
			same = slices.EqualFunc(again, first, bytes.Equal)
		}
		if err != nil {
			return err
		}
	}
	if e.row.Deterministic = &same; !same && chosen.Claims.Deterministic {
		return wrongResult("it states `deterministic: yes`, and gave other bits for the same input")
	}
	return nil
}

// keepBits takes repeatFirstPass's place in a job that compareBatches started.
func (j *job) keepBits(_ context.Context, e *entry) (err error) {
	e.bits, err = j.bitsOfPasses(e, j.comparedPasses)
	return err
}

// bitsOfPasses runs the first passes, and returns each output of each.
func (j *job) bitsOfPasses(e *entry, count int64) (bits [][]byte, _ error) {
	l := j.layOut(e.plan(), rotation{copies: 1, passes: count})
	if err := j.load(l); err != nil {
		return nil, err
	}
	if _, err := j.start(e, l, synth.Passes{Count: count}, "call"); err != nil {
		return nil, err
	}
	err := j.do(e, func() (err error) {
		for pass := int64(0); pass < count && err == nil; pass++ {
			err = e.plan().Run(l.operandsOf(pass))
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	if err := e.collect(); err != nil {
		return nil, err
	}
	for pass := range count {
		for _, spec := range j.problem.Outputs() {
			data, err := device.Download(j.dev, l.outputs()[spec.Name].At(pass))
			if err != nil {
				return nil, err
			}
			bits = append(bits, data)
		}
	}
	return bits, nil
}

// compareBatches runs the entry's variant on ever larger batches. Each starts with the rows of the one before, and must give them the same bits.
func (j *job) compareBatches(ctx context.Context, e *entry) error {
	if !j.testsBatches() || j.options.Profile || j.comparedPasses > 0 {
		return nil
	}
	flag := j.Workload.BatchFlag
	own := j.Case.Int(flag)
	passesFor := func(batch int64) int64 {
		return min(tensor.CeilDiv(comparedBytes, batch*tensor.TotalBytes(j.problem.Outputs()...)/own), mostComparedPasses)
	}
	all := append(slices.Clone(batches), own)
	slices.Sort(all)
	var smaller int64
	var want [][]byte
	for _, batch := range slices.Compact(all) {
		theirs, err := j.runOnBatch(ctx, e, batch, passesFor(cmp.Or(smaller, batch)))
		switch {
		case err != nil:
			return err
		case theirs.row.Broken():
			return wrongResult(fmt.Sprintf("with %s=%d: %s", flag, batch, theirs.row.Reason))
		case theirs.bits == nil: // it does not take this batch
			continue
		case want == nil:
		case slices.EqualFunc(theirs.bits, want[:len(theirs.bits)], bytes.HasPrefix):
			e.row.BatchInvariant = new(true)
		case e.plan().Claims.BatchInvariant:
			return wrongResult(fmt.Sprintf("it states `batch-invariant: yes`, and gave a row other bits with %s=%d than with %d", flag, batch, smaller))
		default:
			e.row.BatchInvariant = new(false)
			return nil
		}
		smaller, want = batch, theirs.bits
	}
	return nil
}

// runOnBatch checks the entry's variant on another batch size, and keeps the bits of some passes.
func (j *job) runOnBatch(ctx context.Context, e *entry, batch, passes int64) (*entry, error) {
	if j.options.Release != nil {
		if err := j.do(e, j.options.Release); err != nil {
			return nil, err
		}
	}
	request := j.Request
	request.Case, request.Variants = j.Case.With(j.Workload.BatchFlag, batch), []workload.Variant{j.Variants[slices.Index(j.entries, e)]}
	other, err := planJob(j.dev, request, Options{Settings: j.options.Settings, Verify: true, Overrun: j.options.Overrun, TimeLimit: j.options.TimeLimit})
	if err != nil {
		return nil, harnessError{err}
	}
	other.comparedPasses, other.progress = passes, func(float64, string) {}
	return other.entries[0], other.run(ctx)
}
