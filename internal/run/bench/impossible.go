package bench

import (
	"context"
	"slices"

	"github.com/fp4bench/fp4bench/internal/result"
	"github.com/fp4bench/fp4bench/internal/workload"
)

// confirmingSamples is how many more floor samples are taken before a row fails as too fast, because the
// first few can all be slow from noise.
const confirmingSamples = 30

// rejectImpossibleTimes fails rows that are too far below the floor. It uses the floor's fastest sample, so
// that noise in the floor fails no row.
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

// impossible sets each row's least possible time, and returns a reason for each row that is faster.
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
