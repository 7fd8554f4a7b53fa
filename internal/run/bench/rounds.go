package bench

import (
	"context"
	"math"
	"slices"

	"github.com/fp4bench/fp4bench/internal/gpu/device"
	"github.com/fp4bench/fp4bench/internal/result/stats"
)

// A round is one or more laps. In a lap the variants and the bounds take one turn each.

func (j *job) timeRounds(ctx context.Context) error {
	lapsPerRound, err := j.lapsPerRound(ctx)
	if err != nil {
		return err
	}
	laps := j.options.Rounds * lapsPerRound
	for round := range j.options.Rounds {
		if round > 0 {
			if err := j.each(ctx, j.live(), func(ctx context.Context, e *entry) error { return e.sampler.move(ctx, round) }); err != nil {
				return err
			}
		}
		inRound := map[*entry][]float64{}
		for lap := round * lapsPerRound; lap < (round+1)*lapsPerRound; lap++ {
			err := j.each(ctx, j.orderOfLap(lap), func(ctx context.Context, e *entry) error {
				j.progress(float64(lap+1)/float64(laps+1), e.row.Variant)
				samples, err := j.timeTurn(ctx, e, round)
				if err != nil {
					return err
				}
				inRound[e] = append(inRound[e], samples...)
				e.row.SamplesNS = append(e.row.SamplesNS, samples...)
				e.row.RoundsNS = append(e.row.RoundsNS[:round], stats.Median(inRound[e]))
				return nil
			})
			if err != nil {
				return err
			}
		}
		j.conditions.Merge(j.dev.Observe())
	}
	return nil
}

// lapsPerRound times one lap, to find how many make the rounds last LeastSpanNS.
func (j *job) lapsPerRound(ctx context.Context) (int, error) {
	if j.options.LeastSpanNS == 0 || j.options.Runs != nil {
		return 1, nil
	}
	lapNS, err := device.WallTime(func() error {
		return j.each(ctx, j.live(), func(ctx context.Context, e *entry) error {
			_, err := j.turn(ctx, e, e.sampler, steady, true)
			return err
		})
	})
	return lapsToFill(j.options.LeastSpanNS, lapNS, j.options.Rounds), err
}

func lapsToFill(spanNS, lapNS float64, rounds int) int {
	return int(math.Ceil(spanNS / (lapNS * float64(rounds))))
}

// orderOfLap rotates the order, so that clock drift affects all entries alike.
func (j *job) orderOfLap(lap int) []*entry {
	live := j.live()
	shift := lap % len(live)
	return slices.Concat(live[shift:], live[:shift])
}

func (j *job) timeTurn(ctx context.Context, e *entry, round int) ([]float64, error) {
	enough := steady
	if runs := j.options.Runs; runs != nil {
		enough = exactly(shareOfRound(*runs, j.options.Rounds, round))
	}
	return j.turn(ctx, e, e.sampler, enough, true)
}
