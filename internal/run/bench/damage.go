package bench

import (
	"fmt"

	"github.com/fp4bench/fp4bench/internal/gpu/device"
	"github.com/fp4bench/fp4bench/internal/workload"
)

// untouchable pairs memory that no pass may write with its expected contents.
type untouchable struct {
	device.Pair
	describe func(device.Mismatches) workload.Verdict
}

// untouchables lists the operands' guards, then the input operands.
func (j *job) untouchables(operands []placed, sources device.Buffers) []untouchable {
	var guards, inputs []untouchable
	for _, p := range operands {
		for side, guard := range p.guards {
			pair := device.Pair{Got: guard, Want: j.guardPattern(p.guardValue()).Repeated(guard.Count)}
			guards = append(guards, untouchable{pair, func(found device.Mismatches) workload.Verdict {
				offset := [2]int64{-guardBytes, p.Bytes}[side] + found.First%guardBytes
				fault := fmt.Sprintf("wrote out of bounds: at byte %d of %s, which has %d", offset, p.Name, p.Bytes)
				return workload.Verdict{Fault: fault, Pass: found.First / guardBytes}
			}})
		}
		if p.Role == workload.Input {
			pair := device.Pair{Got: p.pieces, Want: p.origin(sources)}
			inputs = append(inputs, untouchable{pair, func(found device.Mismatches) workload.Verdict {
				fault := fmt.Sprintf("changed its input %s: %d bytes, first at %d", p.Name, found.Count, found.First%p.Bytes)
				return workload.Verdict{Fault: fault, Pass: found.First / p.Bytes}
			}})
		}
	}
	return append(guards, inputs...)
}

// checkShared checks the weights and their guards once for many passes, as they are too large to compare after each.
func (j *job) checkShared(l layout, kind string) error {
	damage, err := j.findDamage(l.shared, j.sources)
	if err != nil || damage.Fault == "" {
		return err
	}
	return wrongResult("in a " + kind + ": " + damage.Fault)
}

// findDamage looks for out-of-bounds writes and modified inputs. It first compares everything with one
// synchronisation, because each is slow on a GPU that other processes share.
func (j *job) findDamage(operands []placed, sources device.Buffers) (workload.Verdict, error) {
	all := j.untouchables(operands, sources)
	pairs := make([]device.Pair, len(all))
	for i, u := range all {
		pairs[i] = u.Pair
	}
	damaged, err := device.AnyDiffer(j.dev, pairs)
	if err != nil || !damaged {
		return workload.Verdict{}, err
	}
	for _, u := range all {
		found, err := device.CompareEach(j.dev, u.Got, u.Want)
		if err != nil || found.Count > 0 {
			return u.describe(found), err
		}
	}
	return workload.Verdict{Fault: "wrote to a guard or an input, and undid that after its pass had ended"}, nil
}
