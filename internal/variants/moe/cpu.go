package moe

import (
	"github.com/fp4bench/fp4bench/internal/gpu/device"
	"github.com/fp4bench/fp4bench/internal/tensor"
	"github.com/fp4bench/fp4bench/internal/weights"
	"github.com/fp4bench/fp4bench/internal/workload"
	"github.com/fp4bench/fp4bench/kernels"
)

// cpuPlans unpacks an expert's weights once for each group of so many rows. Where the activation is fused, gate
// and up are not rounded on their way to it.
func (p *problem) cpuPlans(groupRows int64, fused bool) ([]workload.Plan, error) {
	round := p.dtype.Round
	if fused {
		round = func(x float32) float32 { return x }
	}
	return []workload.Plan{{
		Operands: append(workload.Reads(p.Inputs()...), workload.Writes(p.output())), TouchedBytes: p.BytesMoved(), Check: p.ownCheck(false),
		Run: func(b device.Buffers) error {
			p.runOnCPU(b, groupRows, round)
			return nil
		},
	}}, nil
}

func (s shape) runOnCPU(b device.Buffers, groupRows int64, round func(float32) float32) {
	ids, shares := tensor.View[int32](b[expertIDs].Bytes()), tensor.View[float32](b[expertWeights].Bytes())
	x, results := make([]float32, s.tokens*s.hidden), make([][]float32, len(ids))
	s.dtype.Widen(x, b[input].Bytes())
	for _, group := range inGroups(byExpert(ids), groupRows) {
		var rows [][]float32
		for _, assignment := range group.assignments {
			rows = append(rows, x[int64(assignment)/s.topK*s.hidden:])
		}
		gated, ups := s.gate.multiplyOnCPU(b, group.expert, rows), s.up.multiplyOnCPU(b, group.expert, rows)
		for row := range gated {
			for i, gate := range gated[row] {
				gated[row][i] = s.dtype.Round(s.glu.Product(round(gate), round(ups[row][i])))
			}
		}
		for row, result := range s.down.multiplyOnCPU(b, group.expert, gated) {
			results[group.assignments[row]] = result
		}
	}
	outputs := b[output].Bytes()
	for i := range s.tokens * s.hidden {
		var sum float32
		for slot := range s.topK {
			if assignment := i/s.hidden*s.topK + slot; ids[assignment] != kernels.None {
				sum += shares[assignment] * s.dtype.Round(results[assignment][i%s.hidden])
			}
		}
		s.dtype.SetValue(outputs, i, sum)
	}
}

func (p projection) multiplyOnCPU(stacks device.Buffers, expert int64, rows [][]float32) [][]float32 {
	products, host := make([][]float32, len(rows)), p.expert(stacks, expert).OnHost()
	for i := range products {
		products[i] = make([]float32, p.N)
	}
	p.EachColumn(host, func(c weights.Column) {
		for i, row := range rows {
			products[i][c.Index] = p.Dot(row, c, 0, p.K) + p.biasOf(host, c.Index)
		}
	})
	return products
}
