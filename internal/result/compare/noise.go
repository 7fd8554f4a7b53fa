package compare

import (
	"math"
	"slices"
	"sort"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/stat/distuv"

	"github.com/fp4bench/fp4bench/internal/result"
	"github.com/fp4bench/fp4bench/internal/result/stats"
)

const (
	// Confidence is the chance that all of a comparison's intervals hold at once.
	Confidence = 0.95
	// FewestRounds is what each side needs before a row can pass as the same.
	FewestRounds = 5
	// FewestRuns is what each side needs to be judged on whole runs.
	FewestRuns = 3
	// MostNeeded is where the search for enough rounds or runs gives up.
	MostNeeded = 10_000

	// unseenShare is the least margin when judging rounds, which cannot show run-to-run variation.
	unseenShare = 0.01
	// headroom makes the advised count of rounds or runs enough even if the next run is a little noisier.
	headroom = 0.8
	// fewestToTrim is the smallest sample whose trimming leaves enough values to estimate the variance.
	fewestToTrim = 8
)

// sample is the logarithms of one side's times, in order. Differences of logarithms are ratios of times.
type sample struct {
	logs []float64
	// ofMeans keeps every value and averages the times themselves, as rare slow passes are what a mean is for.
	ofMeans bool
}

func newSample(times []float64, statistic string) sample {
	s := sample{make([]float64, len(times)), statistic == result.Mean}
	for i, ns := range times {
		s.logs[i] = math.Log(ns)
	}
	slices.Sort(s.logs)
	return s
}

// kept trims 20% from each end, so that an outlier decides nothing.
func (s sample) kept() []float64 {
	if s.ofMeans || len(s.logs) < fewestToTrim {
		return s.logs
	}
	trimmed := len(s.logs) / 5
	return s.logs[trimmed : len(s.logs)-trimmed]
}

func (s sample) centre() float64 {
	if s.ofMeans {
		return floats.LogSumExp(s.logs) - math.Log(float64(len(s.logs)))
	}
	return stats.Mean(s.kept())
}

func (s sample) min() float64 { return s.logs[0] }
func (s sample) max() float64 { return s.logs[len(s.logs)-1] }

// squares is the winsorised sum of squares, from which Yuen's test takes a trimmed mean's variance.
func (s sample) squares() (sum float64) {
	kept, clamped := s.kept(), make([]float64, len(s.logs))
	for i, value := range s.logs {
		clamped[i] = min(max(value, kept[0]), kept[len(kept)-1])
	}
	mean := stats.Mean(clamped)
	for _, value := range clamped {
		sum += (value - mean) * (value - mean)
	}
	return sum
}

// evidence is a row's two samples and their noise terms, all in log time.
type evidence struct {
	base, next sample
	onRuns     bool
	// Rounds cannot show how two processes differ. For that, unseen is the least margin, and scatter
	// is the standard deviation of the other rows' shifts.
	unseen, scatter float64
	// drifted means that scatter is the drift of a run that is too noisy as a whole, which can part all the rounds too.
	drifted bool
	// rows is the number of simultaneous intervals, for the Bonferroni correction.
	rows int
}

func (e evidence) shift() float64 { return e.next.centre() - e.base.centre() }

// count is the rounds or runs of the side with fewer.
func (e evidence) count() int { return min(len(e.base.logs), len(e.next.logs)) }

func (e evidence) tooShort() bool { return !e.onRuns && e.count() < FewestRounds }

// margin is the confidence interval's half-width, corrected for that many simultaneous rows.
func (e evidence) margin(rows int) float64 {
	return max(e.sampling(e.count(), rows), e.betweenRuns(rows))
}

// betweenRuns is the margin that no number of rounds removes.
func (e evidence) betweenRuns(rows int) float64 {
	return max(e.unseen, normalQuantile(rows)*e.scatter)
}

// tail is the chance that one interval misses on one side, by Bonferroni's correction.
func tail(rows int) float64 { return (1 - Confidence) / 2 / float64(rows) }

func normalQuantile(rows int) float64 { return -distuv.UnitNormal.Quantile(tail(rows)) }

func studentsT(freedom float64, rows int) float64 {
	return -distuv.StudentsT{Sigma: 1, Nu: freedom}.Quantile(tail(rows))
}

// sampling is the margin from the samples' own variance, if each side had at least count values.
func (e evidence) sampling(count, rows int) float64 {
	if e.count() < 2 {
		return math.Inf(1)
	}
	var kept, variance [2]float64
	for i, s := range []sample{e.base, e.next} {
		kept[i] = float64(len(s.kept()))
		variance[i] = s.squares() / (kept[i] - 1)
		kept[i] *= max(1, float64(count)/float64(len(s.logs)))
	}
	// Runs are few and come from one machine, so they pool their variance. Rounds are many, and one
	// process can be far noisier than the other, so they keep their own, as in Welch's test.
	freedom := kept[0] + kept[1] - 2
	if e.onRuns {
		pooled := ((kept[0]-1)*variance[0] + (kept[1]-1)*variance[1]) / freedom
		variance = [2]float64{pooled, pooled}
	}
	a, b := variance[0]/kept[0], variance[1]/kept[1]
	if !e.onRuns && a+b > 0 {
		freedom = (a + b) * (a + b) / (a*a/(kept[0]-1) + b*b/(kept[1]-1))
	}
	return studentsT(freedom, rows) * math.Sqrt(a+b)
}

// farApart reports whether a wide gap lies between all the times of one side and all those of the other.
// It catches what a t interval is too wide for. The gap is 2x for one round, 1.41x for two, 1.26x for three.
func (e evidence) farApart() bool {
	return max(e.next.min()-e.base.max(), e.base.min()-e.next.max()) >= math.Ln2/float64(e.count())-rounding
}

// rounding keeps a change of exactly the threshold from being decided by its last bit.
const rounding = 1e-12

// judge gives the verdict and the interval, which is infinite where one round is all there is.
func (e evidence) judge(threshold float64) (verdict Verdict, low, high float64) {
	shift, margin := e.shift(), e.margin(e.rows)
	low, high = shift-margin, shift+margin
	beyondNoise := math.Abs(shift) > margin
	if !beyondNoise && !e.drifted && e.farApart() {
		beyondNoise = true
		if e.count() > 1 {
			low, high = e.next.min()-e.base.max(), e.next.max()-e.base.min()
		}
	}
	switch {
	case beyondNoise && math.Expm1(shift) > threshold+rounding:
		verdict = Slower
	case beyondNoise && math.Expm1(shift) < -threshold-rounding:
		verdict = Faster
	case !e.tooShort() && e.settled(threshold):
		verdict = Same
	default:
		verdict = Noisy
	}
	return verdict, low, high
}

// settled reports whether a change past the threshold would have shown, or is ruled out. Ruling it
// out raises no alarm, so that needs no correction for the number of rows.
func (e evidence) settled(threshold float64) bool {
	return min(e.margin(e.rows), math.Abs(e.shift())+e.margin(1)) <= math.Log1p(threshold)
}

// needs estimates the rounds or runs per side that would settle a noisy row. One of the two is set.
func (e evidence) needs(threshold float64) (rounds, runs int) {
	fewest := func(from int, marginWith func(int) float64) int {
		from = min(from, MostNeeded)
		return from + sort.Search(MostNeeded-from, func(more int) bool { return marginWith(from+more) <= headroom*math.Log1p(threshold) })
	}
	sampling := func(count int) float64 { return e.sampling(count, e.rows) }
	switch between := e.betweenRuns(e.rows); {
	case e.count() < 2:
		return FewestRounds, 0
	case e.onRuns:
		return 0, fewest(e.count()+1, sampling)
	case !e.tooShort() && between > math.Log1p(threshold) && between > sampling(e.count()):
		return 0, fewest(FewestRuns, func(runs int) float64 {
			return studentsT(float64(2*runs-2), e.rows) * max(e.scatter, e.unseen/3) / math.Sqrt(float64(runs))
		})
	}
	return fewest(max(e.count()+1, FewestRounds), sampling), 0
}
