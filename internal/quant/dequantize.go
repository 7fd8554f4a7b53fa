package quant

import (
	"github.com/fp4bench/fp4bench/internal/parallel"
	"github.com/fp4bench/fp4bench/internal/tensor"
)

// Column is one output's weights: weight k is Levels[k] * Scales[k / Group].
type Column struct {
	Index          int64
	Levels, Scales []float32
}

// EachColumn unpacks the weights for the CPU variants, on all cores.
func (s Shape) EachColumn(host tensor.Host, use func(Column)) {
	decode := s.codec().decoder(s, host)
	parallel.For(s.N, 1, func(start, end int64) {
		c := Column{Levels: make([]float32, tensor.RoundUp(s.K, s.PerWord())), Scales: make([]float32, s.Groups())}
		for c.Index = start; c.Index < end; c.Index++ {
			decode(&c)
			use(c)
		}
	})
}

// Dot is the dot product of a row and a column over first <= k < end, with the scale applied once a group.
func (s Shape) Dot(row []float32, c Column, first, end int64) (total float32) {
	for first < end {
		g := first / s.Group
		stop := min((g+1)*s.Group, end)
		total, first = total+tensor.Dot(c.Levels[first:stop], row[first:])*c.Scales[g], stop
	}
	return total
}

// ReferenceColumn dequantises column n in f64, by the formulas of docs/formats.md.
func (s Shape) ReferenceColumn(host tensor.Host, n int64, column []float64) {
	s.codec().referenceColumn(s, host, n, column)
}
