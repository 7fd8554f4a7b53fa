package moe

import (
	"math"

	"gonum.org/v1/gonum/stat/distuv"

	"github.com/fp4bench/fp4bench/internal/ops"
	"github.com/fp4bench/fp4bench/kernels"
)

// routing is a guess at the experts' loads, which a planner cannot see.
type routing struct {
	probability float64
	classes     []class
	counted     map[int64]groupCount
}

// class is experts that are equally popular.
type class struct {
	experts float64
	load    distuv.Binomial
}

// groupCount is the distribution of the count of groups.
type groupCount struct{ mean, deviation float64 }

// likelyRoutings has uniform routing, and with less probability Zipf's law, since real routers are not balanced.
func (p Problem) likelyRoutings() []routing {
	const skewed = 0.25
	uniform := class{float64(p.Experts), distuv.Binomial{N: float64(p.Tokens), P: float64(p.TopK) / float64(p.Experts)}}
	return []routing{{1 - skewed, []class{uniform}, map[int64]groupCount{}}, {skewed, p.zipfClasses(), map[int64]groupCount{}}}
}

// zipfClasses has a class for each octave of ranks. A token takes an expert at most once, and any excess goes to the later ranks.
func (p Problem) zipfClasses() (classes []class) {
	choices, end := float64(p.TopK), float64(p.Experts+1)
	popularity := func(from, to float64) float64 { return math.Log((to - 0.5) / (from - 0.5)) }
	for first := 1.0; first < end; first *= 2 {
		next := min(2*first, end)
		taken := min(choices*popularity(first, next)/popularity(first, end), next-first)
		classes = append(classes, class{next - first, distuv.Binomial{N: float64(p.Tokens), P: taken / (next - first)}})
		choices -= taken
	}
	return classes
}

// groups counts those of that many rows. The loads have a fixed sum, so the variance that their sum explains is taken out.
func (r routing) groups(rows int64) groupCount {
	count, known := r.counted[rows]
	if known {
		return count
	}
	var variance, covariance, loadVariance float64
	for _, c := range r.classes {
		mean, own, withLoad := groupsOfOne(c.load, float64(rows))
		count.mean += c.experts * mean
		variance, covariance, loadVariance = variance+c.experts*own, covariance+c.experts*withLoad, loadVariance+c.experts*c.load.Variance()
	}
	if loadVariance > 0 {
		count.deviation = math.Sqrt(max(variance-covariance*covariance/loadVariance, 0))
	}
	r.counted[rows] = count
	return count
}

// groupsOfOne gives the moments of one expert's groups, and their covariance with its load. It has a further group for each multiple
// of rows that its load exceeds.
func groupsOfOne(load distuv.Binomial, rows float64) (mean, variance, covariance float64) {
	const deviations, negligible = 4, 1e-3
	switch {
	case load.Variance() == 0:
		return math.Ceil(load.Mean() / rows), 0, 0
	case load.StdDev() > rows: // the last group's fill is uniform
		return (load.Mean() + (rows-1)/2) / rows, load.Variance()/(rows*rows) + 1.0/12, load.Variance() / rows
	}
	certain := max(math.Floor((load.Mean()-deviations*load.StdDev())/rows), 0)
	var further, squared float64
	for i, more := 0.0, 1.0; more > negligible && (certain+i)*rows < load.N; i++ {
		filled := (certain + i) * rows
		more = load.Survival(filled)
		further, squared = further+more, squared+(2*i+1)*more
		covariance += (filled + 1) * (1 - load.P) * load.Prob(filled+1)
	}
	return certain + further, squared - further*further, covariance
}

// outcome is one way that the routing may fall.
type outcome struct {
	routing
	// busy counts the groups in use, and experts those that have any.
	busy, experts float64
}

// n8Tiles is a group's mean size, where sizes are multiples of step.
func (o outcome) n8Tiles(step int64) float64 {
	return float64(step) * o.groups(step*kernels.N8Rows).mean / o.busy
}

// largestLoad is about that of the busiest expert.
func (o outcome) largestLoad() float64 {
	busiest := o.classes[0]
	return busiest.load.Mean() + busiest.load.StdDev()*math.Sqrt(math.Log(busiest.experts))
}

// chance is a count of groups and its probability.
type chance struct{ groups, probability float64 }

// chances is three whole counts that have the distribution's mean and variance, spaced as in Gauss-Hermite quadrature.
func (c groupCount) chances() []chance {
	middle, apart := math.Round(c.mean), max(math.Round(math.Sqrt(3)*c.deviation), 1)
	bias := (c.mean - middle) / apart
	spread := min(max(c.deviation*c.deviation/(apart*apart)+bias*bias, math.Abs(bias)), 1)
	return []chance{{middle, 1 - spread}, {max(middle-apart, 1), (spread - bias) / 2}, {middle + apart, (spread + bias) / 2}}
}

// overOutcomes gives a launch's Work under each routing, at its likely counts of groups. One more group may cost a whole wave,
// which the mean count would hide.
func (p planner) overOutcomes(g groups, workOf func(outcome) ops.Work) (all []ops.Work) {
	for _, r := range p.routings {
		count := r.groups(g.rows())
		if g.table == kernels.Null {
			count = groupCount{float64(g.count), 0}
		}
		for _, c := range count.chances() {
			if c.probability > 0 {
				work := workOf(outcome{r, c.groups, min(r.groups(p.Tokens).mean, c.groups)})
				work.Improbability = 1 - r.probability*c.probability
				all = append(all, work)
			}
		}
	}
	return all
}
