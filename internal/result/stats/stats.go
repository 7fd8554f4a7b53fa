// Package stats summarises samples. Every function needs at least one.
package stats

import (
	"math"
	"slices"

	"gonum.org/v1/gonum/stat"
)

// Quantile is the p-quantile, for p from 0 to 1, interpolated linearly between samples.
func Quantile(samples []float64, p float64) float64 {
	sorted := slices.Sorted(slices.Values(samples))
	whole, fraction := math.Modf(p * float64(len(sorted)-1))
	below := int(whole)
	return sorted[below] + fraction*(sorted[min(below+1, len(sorted)-1)]-sorted[below])
}

// Median is the middle sample, or the mean of the two in the middle.
func Median(samples []float64) float64 { return Quantile(samples, 0.5) }

// Mean is the arithmetic mean.
func Mean(samples []float64) float64 { return stat.Mean(samples, nil) }

// Spread is half the interquartile range, as a fraction of the median.
func Spread(samples []float64) float64 {
	return (Quantile(samples, 0.75) - Quantile(samples, 0.25)) / 2 / Median(samples)
}
