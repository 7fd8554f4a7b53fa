package bench

import (
	"bytes"
	"context"
	"fmt"
	"slices"

	"github.com/fp4bench/fp4bench/internal/gpu/device"
	"github.com/fp4bench/fp4bench/internal/result"
	"github.com/fp4bench/fp4bench/internal/workload"
	"github.com/fp4bench/fp4bench/internal/workload/hard"
	"github.com/fp4bench/fp4bench/internal/workload/synth"
)

// verify's tests of a variant's bits. They fail only a kernel that claims what it lacks.

const repeats = 4

// otherBatches lie on both sides of the usual tile sizes.
var otherBatches = []int64{1, 2, 8, 16, 17, 32, 64}

func (j *job) testsBatches() bool { return j.Case.Text("data") == hard.FirstRow }

// repeatFirstPass runs pass 0 several times. Built-in variants get that only where batches are tested, to keep verify quick.
func (j *job) repeatFirstPass(_ context.Context, e *entry) error {
	if !j.options.Verify || j.options.Profile || !e.userKernel && !j.testsBatches() {
		return nil
	}
	chosen, same := e.chosen, true
	defer func() { e.chosen = chosen }()
	for _, e.chosen = range e.with(result.OK) {
		first, err := j.bitsOfFirstPass(e)
		if e.chosen == chosen && err == nil && j.testsBatches() {
			e.firstRow = first[:int64(len(first))/j.Case.Int(j.Workload.BatchFlag)]
		}
		for i := 1; i < repeats && err == nil && same && !j.forFirstRow; i++ {
			var again []byte
			again, err = j.bitsOfFirstPass(e)
			same = bytes.Equal(again, first)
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

func (j *job) bitsOfFirstPass(e *entry) (bits []byte, _ error) {
	s, err := j.runAlone(e, synth.OnlyFirst, j.callDirectly)
	if err != nil {
		return nil, err
	}
	for _, spec := range j.problem.Outputs() {
		data, err := device.Download(j.dev, s.outputs()[spec.Name].At(0))
		if err != nil {
			return nil, err
		}
		bits = append(bits, data...)
	}
	return bits, nil
}

// compareBatches runs the entry's variant on smaller batches that start with the same row.
func (j *job) compareBatches(ctx context.Context, e *entry) error {
	if e.firstRow == nil || j.forFirstRow {
		return nil
	}
	flag, request := j.Workload.BatchFlag, j.Request
	request.Variants = []workload.Variant{j.Variants[slices.Index(j.entries, e)]}
	for _, batch := range otherBatches {
		if batch >= j.Case.Int(flag) {
			break
		}
		if j.options.Release != nil {
			if err := j.do(e, j.options.Release); err != nil {
				return err
			}
		}
		request.Case = j.Case.With(flag, batch)
		other, err := planJob(j.dev, request, Options{Settings: j.options.Settings, Verify: true, Overrun: j.options.Overrun, TimeLimit: j.options.TimeLimit})
		if err != nil {
			return harnessError{err}
		}
		other.forFirstRow, other.progress = true, func(float64, string) {}
		if err := other.run(ctx); err != nil {
			return err
		}
		switch theirs := other.entries[0]; {
		case theirs.row.Broken():
			return wrongResult(fmt.Sprintf("with %s=%d: %s", flag, batch, theirs.row.Reason))
		case theirs.firstRow == nil: // it does not take this batch
		case bytes.Equal(theirs.firstRow, e.firstRow):
			e.row.BatchInvariant = new(true)
		case e.plan().Claims.BatchInvariant:
			return wrongResult(fmt.Sprintf("it states `batch-invariant: yes`, and gave its first row other bits with %s=%d", flag, batch))
		default:
			e.row.BatchInvariant = new(false)
			return nil
		}
	}
	return nil
}
