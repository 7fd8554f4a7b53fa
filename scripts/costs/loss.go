package main

import (
	"math"
	"slices"

	"github.com/fp4bench/fp4bench/internal/ops"
)

// sample is one case in the fit.
type sample struct {
	rivals []rival
	// weight sums to 1 over the samples.
	weight float64
}

type rival struct {
	work []ops.Work
	// logNS is of its measured time, and regret is the penalty of that less the fastest's.
	logNS, regret float64
	// closeness sums to 1 over the timed rivals, and falls with regret: only those that might be chosen need a good estimate.
	closeness float64
	// ns is its estimate, and slope the derivative of the loss by the logarithm of that.
	ns, slope float64
}

const (
	// A candidate that was not timed is presumed this much slower. Only the cheapest maxRivals candidates can be such rivals.
	untimedRegret, maxRivals = 0.15, 60
	// Layers that real models have count this many times as much as random ones.
	realLayerWeight = 5
)

// penalty is convex, as one large miss is worse than several small ones.
func penalty(regret float64) float64 { return regret * (1 + 15*regret) }

func samplesOf(timings []timing) (samples []*sample, err error) {
	var total float64
	for _, t := range timings {
		candidates, err := t.candidates()
		if err != nil {
			return nil, err
		}
		s, closeness := &sample{weight: 1}, 0.0
		if !t.Random {
			s.weight = realLayerWeight
		}
		for i, c := range ops.CostsOf(t.Card.Facts).Ranked(candidates) {
			if micros, timed := t.Micros[c.Name]; timed {
				regret := math.Log(micros / t.fastest())
				s.rivals = append(s.rivals, rival{work: c.Work, logNS: math.Log(1e3 * micros), regret: penalty(regret), closeness: math.Exp(-6 * regret)})
				closeness += s.rivals[len(s.rivals)-1].closeness
			} else if i < maxRivals {
				s.rivals = append(s.rivals, rival{work: c.Work, regret: penalty(untimedRegret)})
			}
		}
		for i := range s.rivals {
			s.rivals[i].closeness /= closeness
		}
		samples, total = append(samples, s), total+s.weight
	}
	for _, s := range samples {
		s.weight /= total
	}
	return samples, nil
}

func (s *sample) dependsOn(c constant) bool {
	return c.key == "" || slices.ContainsFunc(s.rivals, func(r rival) bool {
		return slices.ContainsFunc(r.work, func(w ops.Work) bool { return c.key == w.Decoder || c.key == string(w.Kernel) })
	})
}

// loss has three terms: the squared mean error of the log estimates, their errors' variance, and the expected regret of a softmin
// choice. Only differences between rivals decide a choice, so the variance weighs more than the mean. It sets each rival's slope.
func (s *sample) loss(costs *ops.Costs, softness float64) float64 {
	const varianceWeight = 5
	mean, cheapest := 0.0, math.Inf(1)
	for i := range s.rivals {
		r := &s.rivals[i]
		r.ns = costs.Estimate(r.work...)
		mean, cheapest = mean+r.closeness*(math.Log(r.ns)-r.logNS), min(cheapest, r.ns)
	}
	oddsOf := func(r rival) float64 { return math.Exp(math.Log(cheapest/r.ns) / softness) }
	var allOdds, regret, variance float64
	for _, r := range s.rivals {
		odds := oddsOf(r)
		allOdds, regret = allOdds+odds, regret+odds*r.regret
	}
	regret /= allOdds
	for i, r := range s.rivals {
		deviation := math.Log(r.ns) - r.logNS - mean
		variance += r.closeness * deviation * deviation
		s.rivals[i].slope = s.weight * (2*r.closeness*(mean+varianceWeight*deviation) - oddsOf(r)/allOdds*(r.regret-regret)/softness)
	}
	return s.weight * (mean*mean + varianceWeight*variance + regret)
}
