package bench

import (
	"math"
	"slices"
	"time"

	"gonum.org/v1/gonum/stat"
)

// rule says whether a turn has enough samples, given those so far and the time that it has taken.
type rule func(samples []float64, elapsed time.Duration) bool

const (
	turnBudget   = 20 * time.Millisecond
	warmUpBudget = 50 * time.Millisecond

	fewestSamples = 3
	mostSamples   = 15
)

func exactly(count int) rule {
	return func(samples []float64, _ time.Duration) bool { return len(samples) >= count }
}

// warmedUp holds once the last few samples lie within 1% of each other.
func warmedUp(samples []float64, elapsed time.Duration) bool {
	if len(samples) < fewestSamples {
		return len(samples) > 0 && elapsed >= warmUpBudget
	}
	last := samples[len(samples)-fewestSamples:]
	return slices.Max(last) <= 1.01*slices.Min(last) || elapsed >= warmUpBudget
}

// steady holds once the mean's standard error is under 0.1% of it.
func steady(samples []float64, elapsed time.Duration) bool {
	if len(samples) == 0 {
		return false
	}
	if len(samples) < fewestSamples {
		// With slow samples, stop before the next one would overrun the budget.
		return elapsed+elapsed/time.Duration(len(samples)) > turnBudget
	}
	mean, deviation := stat.MeanStdDev(samples, nil)
	return deviation/math.Sqrt(float64(len(samples))) <= 0.001*mean || len(samples) >= mostSamples || elapsed >= turnBudget
}

// shareOfRound splits runs among rounds as evenly as whole numbers allow.
func shareOfRound(runs, rounds, round int) int { return (round+1)*runs/rounds - round*runs/rounds }
