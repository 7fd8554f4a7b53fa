package compare

import (
	"math"
	"slices"

	"github.com/fp4bench/fp4bench/internal/result/stats"
)

const (
	fewestToScatter = 20
	mostToScatter   = 200
	// qnScale turns the lower quartile of the distances between normal values into their standard deviation.
	qnScale = 2.2219
)

// scatter estimates from the rows that did not change how far a row moves between two runs by chance.
// It is Rousseeuw and Croux's Qn, which a real shift shared by many rows barely inflates. Rows past
// the threshold are left out, so that a regression cannot excuse itself.
func scatter(shifts []float64, threshold float64) float64 {
	shifts = slices.DeleteFunc(slices.Sorted(slices.Values(shifts)), func(s float64) bool { return math.Abs(s) > math.Log1p(threshold) })
	if len(shifts) < fewestToScatter {
		return 0
	}
	var distances []float64
	step := 1 + len(shifts)/mostToScatter
	for i := 0; i < len(shifts); i += step {
		for j := i + step; j < len(shifts); j += step {
			distances = append(distances, shifts[j]-shifts[i])
		}
	}
	return qnScale * stats.Quantile(distances, 0.25)
}
