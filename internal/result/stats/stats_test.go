package stats

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"
)

func expect(t *testing.T, name string, got, want float64) {
	t.Helper()
	if !(math.Abs(got-want) <= 1e-12*math.Abs(want)) {
		t.Errorf("%s is %v, want %v", name, got, want)
	}
}

func TestQuantilesInterpolateLinearly(t *testing.T) {
	samples := []float64{80, 10, 40, 20}
	for p, want := range map[float64]float64{0: 10, 0.25: 17.5, 0.5: 30, 0.75: 50, 0.9: 68, 1: 80} {
		expect(t, fmt.Sprint("quantile ", p), Quantile(samples, p), want)
	}
	if !slices.Equal(samples, []float64{80, 10, 40, 20}) {
		t.Errorf("the samples were reordered to %v", samples)
	}
}

func TestSummaries(t *testing.T) {
	for _, c := range []struct {
		samples              []float64
		median, mean, spread float64
	}{
		{[]float64{7}, 7, 7, 0},
		{[]float64{3, 1}, 2, 2, 0.25},
		{[]float64{5, 5, 5}, 5, 5, 0},
		{[]float64{104, 96, 100, 98, 102}, 100, 100, 0.02},
		// An outlier moves only the mean.
		{[]float64{1004, 96, 100, 98, 102}, 100, 280, 0.02},
	} {
		expect(t, fmt.Sprint("the median of ", c.samples), Median(c.samples), c.median)
		expect(t, fmt.Sprint("the mean of ", c.samples), Mean(c.samples), c.mean)
		expect(t, fmt.Sprint("the spread of ", c.samples), Spread(c.samples), c.spread)
	}
}

func TestShuffledIntegersHaveKnownQuantiles(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for count := 1; count <= 50; count++ {
		var samples []float64
		for _, i := range random.Perm(count) {
			samples = append(samples, float64(i+1))
		}
		p := random.Float64()
		expect(t, fmt.Sprintf("quantile %v of 1..%d", p, count), Quantile(samples, p), 1+p*float64(count-1))
		expect(t, fmt.Sprintf("the spread of 1..%d", count), Spread(samples), float64(count-1)/float64(2*(count+1)))
	}
}
