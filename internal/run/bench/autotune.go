package bench

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/fp4bench/fp4bench/internal/result"
	"github.com/fp4bench/fp4bench/internal/result/stats"
	"github.com/fp4bench/fp4bench/internal/workload"
)

// Autotuning times the plans within closeRival of the best again, at other addresses, so that neither one noisy
// measurement nor one lucky alignment chooses a plan.
const (
	closeRival     = 1.02
	autotuneRounds = 3
)

// autotune chooses the entry's fastest plan.
func (j *job) autotune(ctx context.Context, e *entry) error {
	rounds := autotuneRounds
	if e.bound {
		rounds = 1 // no verdict depends on a bound's choice
	}
	rivals := e.with(result.OK)
	medians, err := race(len(rivals), rounds, func(i, round int) (float64, error) {
		e.choose(rivals[i])
		s, err := j.newSampler(e, round)
		if err != nil {
			return 0, err
		}
		samples, err := j.turn(ctx, e, s, steady, false)
		if err != nil {
			return 0, errors.Join(err, s.close())
		}
		return stats.Median(samples), s.close()
	})
	if err != nil {
		return err
	}
	for i, c := range rivals {
		c.autotuneNS = medians[i]
	}
	e.choose(rivals[slices.Index(medians, slices.Min(medians))])
	return nil
}

// choose resets the passes per sample within a user's sweep, whose configurations can differ widely in speed.
func (e *entry) choose(c *configuration) {
	e.chosen = c
	if c.Swept {
		e.samplePasses = 0
	}
}

// race returns each plan's median time. All plans run in the first round, and only close rivals in later ones.
func race(plans, rounds int, timeOf func(plan, round int) (float64, error)) ([]float64, error) {
	times, medians, rivals := make([][]float64, plans), make([]float64, plans), make([]int, plans)
	for i := range rivals {
		rivals[i] = i
	}
	for round := 0; round < rounds && (round == 0 || len(rivals) > 1); round++ {
		for _, i := range rivals {
			ns, err := timeOf(i, round)
			if err != nil {
				return nil, err
			}
			times[i] = append(times[i], ns)
			medians[i] = stats.Median(times[i])
		}
		rivals = slices.DeleteFunc(rivals, func(i int) bool { return medians[i] > closeRival*slices.Min(medians) })
	}
	return medians, nil
}

// floorPlans lists the candidates for the floor. End to end it keeps those that allocate least: they are the
// fastest, but allocation time is too noisy for autotuning to show it.
func floorPlans(problem workload.Problem, timing string) []workload.Plan {
	plans := problem.Floor()
	if timing != result.EndToEndTiming {
		return plans
	}
	byMemory := func(a, b workload.Plan) int {
		return cmp.Compare(fencedBytes(a.Operands...), fencedBytes(b.Operands...))
	}
	leanest := slices.MinFunc(plans, byMemory)
	return slices.DeleteFunc(plans, func(plan workload.Plan) bool { return byMemory(plan, leanest) > 0 })
}
