package bench

import (
	"context"
	"slices"

	"github.com/fp4bench/fp4bench/internal/result"
	"github.com/fp4bench/fp4bench/internal/workload"
)

// confirmingSamples is how often the floor is timed again before a row fails by it, as a few samples can
// all have been disturbed.
const confirmingSamples = 30

// rejectImpossibleTimes goes by the floor's fastest sample, so that the floor's own noise accuses no one.
func (j *job) rejectImpossibleTimes(ctx context.Context, timed []*entry) error {
	fastest := slices.Min(j.floor.row.SamplesNS)
	if len(j.impossible(timed, fastest)) == 0 {
		return nil
	}
	more, err := j.turn(ctx, j.floor, j.floor.sampler, exactly(confirmingSamples), false)
	if err != nil {
		return err
	}
	for e, reason := range j.impossible(timed, min(fastest, slices.Min(more))) {
		e.reject(result.Failed, reason)
	}
	return nil
}

// impossible gives each row its bound, and returns the reasons of those that pass it.
func (j *job) impossible(timed []*entry, fastestFloorNS float64) map[*entry]string {
	if p, rereads := j.problem.(workload.WithRereading); rereads {
		fastestFloorNS *= 1 - float64(p.RereadBytes())/float64(j.problem.BytesMoved())
	}
	least := result.LeastPossibleNS(fastestFloorNS, j.options.Settings, j.dev.Info())
	reasons := map[*entry]string{}
	for _, e := range timed {
		const noBound = 1e-9 // a share of 0 would not be saved
		e.row.LeastShareOfFloor = max(least/e.row.FloorNS, noBound)
		if reason := e.row.WhyImpossible(j.options.Settings, j.dev.Info()); reason != "" {
			reasons[e] = reason
		}
	}
	return reasons
}
