package compare

import (
	"math"
	"math/rand/v2"
	"testing"

	"github.com/fp4bench/fp4bench/internal/result"
	"github.com/fp4bench/fp4bench/internal/testutil/resulttest"
)

// machine is a model of noise. The first two are standard deviations, as shares of a time.
type machine struct {
	betweenRounds, betweenRuns float64
	// spikes is the chance that a round takes half as long again.
	spikes float64
}

func (m machine) runs(random *rand.Rand, count int) (runs files) {
	for range count {
		f := resulttest.File()
		for size := range 60 {
			level, rounds := 20_000*math.Exp(m.betweenRuns*random.NormFloat64()), make([]float64, 10)
			for i := range rounds {
				rounds[i] = level * math.Exp(m.betweenRounds*random.NormFloat64())
				if random.Float64() < m.spikes {
					rounds[i] *= 1.5
				}
			}
			f.Results = append(f.Results, resulttest.Row(size, "a", rounds...))
		}
		runs = append(runs, f)
	}
	return runs
}

// Each simulation has 60 rows, of which one is 5% slower. With -v, this prints the rates in docs/benchmarks.md.
func TestRatesOnSimulatedMachines(t *testing.T) {
	const simulations = 100
	for _, test := range []struct {
		machine
		runs int
		// The bounds, as shares of the simulations.
		mostAlarms, fewestCaught float64
	}{
		{machine{0.001, 0.003, 0}, 1, 0, 1},
		{machine{0.001, 0.003, 0.01}, 1, 0, 0.99},
		{machine{0.01, 0.003, 0}, 1, 0, 0.95},
		{machine{0.001, 0.006, 0}, 1, 0.05, 0.95},
		{machine{0.001, 0.01, 0}, 1, 0.15, 0},
		{machine{0.001, 0.003, 0}, 5, 0, 1},
		{machine{0.001, 0.01, 0}, 10, 0, 0.95},
		{machine{0.05, 0, 0}, 1, 0.05, 0},
		{machine{0.001, 0.03, 0}, 5, 0.05, 0},
	} {
		random := rand.New(rand.NewPCG(1, 2))
		var alarms, caught, noisy float64
		for range simulations {
			next := test.machine.runs(random, test.runs)
			for i, f := range next {
				next[i] = resulttest.Slowed(f, 0, 1.05)
			}
			c := mustCompare(t, test.machine.runs(random, test.runs), next, gate)
			failures := len(c.With(Fail))
			if c.Rows[0].Name() == result.Name("demo", "size=0", "a") && c.Rows[0].Verdict == Slower {
				caught, failures = caught+1, failures-1
			}
			alarms, noisy = alarms+float64(min(failures, 1)), noisy+float64(len(c.With(Unsure)))/60
		}
		t.Logf("%+v, %d runs a side: false alarms %.1f%%, caught %.1f%%, noisy rows %.1f%%",
			test.machine, test.runs, 100*alarms/simulations, 100*caught/simulations, 100*noisy/simulations)
		if alarms > test.mostAlarms*simulations || caught < test.fewestCaught*simulations {
			t.Errorf("%+v is out of bounds", test)
		}
	}
}
