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

// Plans that come this close to the best are timed again, so that one disturbed turn does not change
// which of them two runs report.
const (
	closeRival = 1.02
	trialHeats = 3
)

// runTrials chooses the entry's fastest plan.
func (j *job) runTrials(ctx context.Context, e *entry) error {
	heats := trialHeats
	if e.bound {
		heats = 1 // no verdict rests on it
	}
	rivals := e.with(result.OK)
	medians, err := race(len(rivals), heats, func(i int) (float64, error) {
		e.choose(rivals[i])
		s, err := j.newSampler(e)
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
		c.trialNS = medians[i]
	}
	e.choose(rivals[slices.Index(medians, slices.Min(medians))])
	return nil
}

// choose lets each configuration of a user's sweep have its own length of sample, as their speeds can lie far apart.
func (e *entry) choose(c *configuration) {
	e.chosen = c
	if c.Swept {
		e.samplePasses = 0
	}
}

// race gives each plan's median over its heats. All run in the first, and close rivals in the others.
func race(plans, heats int, timeOf func(plan int) (float64, error)) ([]float64, error) {
	times, medians, rivals := make([][]float64, plans), make([]float64, plans), make([]int, plans)
	for i := range rivals {
		rivals[i] = i
	}
	for heat := 0; heat < heats && (heat == 0 || len(rivals) > 1); heat++ {
		for _, i := range rivals {
			ns, err := timeOf(i)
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

// floorPlans are the floor's rivals. End to end, only those with the least memory can be it, and one
// allocation's time is too noisy for a trial to show that.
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
