package moe

import (
	"github.com/fp4bench/fp4bench/internal/gpu/device"
	moeop "github.com/fp4bench/fp4bench/internal/ops/moe"
	"github.com/fp4bench/fp4bench/internal/quant"
	"github.com/fp4bench/fp4bench/internal/tensor"
	"github.com/fp4bench/fp4bench/internal/workload"
	"github.com/fp4bench/fp4bench/internal/workload/check"
	"github.com/fp4bench/fp4bench/kernels"
)

// cpuPlans unpacks an expert's weights once for each group of groupRows. If the activation is fused, gate and up are not rounded
// before it.
func (p *problem) cpuPlans(groupRows int64, fused bool) ([]workload.Plan, error) {
	round := p.DType.Round
	if fused {
		round = func(x float32) float32 { return x }
	}
	return []workload.Plan{{
		Operands: append(workload.Reads(p.Inputs()...), workload.Writes(p.output())), TouchedBytes: p.BytesMoved(),
		Check: p.ownCheck(check.Rounding{}),
		Run: func(b device.Buffers) error {
			p.runOnCPU(b, groupRows, round)
			return nil
		},
	}}, nil
}

func (s shape) runOnCPU(b device.Buffers, groupRows int64, round func(float32) float32) {
	ids, shares := tensor.View[int32](b[expertIDs].Bytes()), tensor.View[float32](b[expertWeights].Bytes())
	x, results := make([]float32, s.Tokens*s.Hidden), make([][]float32, len(ids))
	s.DType.Widen(x, b[input].Bytes())
	host := b.OnHost()
	s.ActQuant().Codec(host, input, s.Hidden).Round(x)
	gatedCodec := s.ActQuant().Codec(host, moeop.Gated, s.Inter)
	for _, group := range inGroups(byExpert(ids), groupRows) {
		var rows [][]float32
		for _, assignment := range group.assignments {
			rows = append(rows, x[int64(assignment)/s.TopK*s.Hidden:])
		}
		ups := s.up().multiplyOnCPU(b, group.expert, rows)
		gated := ups
		if s.GLU.HasGate() {
			gated = s.gate().multiplyOnCPU(b, group.expert, rows)
		}
		for row := range gated {
			for i, gate := range gated[row] {
				gated[row][i] = s.DType.Round(s.GLU.Product(round(gate), round(ups[row][i])))
			}
			gatedCodec.Round(gated[row])
		}
		for row, result := range s.down().multiplyOnCPU(b, group.expert, gated) {
			results[group.assignments[row]] = result
		}
	}
	outputs := b[output].Bytes()
	for i := range s.Tokens * s.Hidden {
		var sum float32
		for slot := range s.TopK {
			if assignment := i/s.Hidden*s.TopK + slot; ids[assignment] != kernels.None {
				sum += shares[assignment] * s.DType.Round(results[assignment][i%s.Hidden])
			}
		}
		s.DType.SetValue(outputs, i, sum)
	}
}

func (p projection) multiplyOnCPU(stacks device.Buffers, expert int64, rows [][]float32) [][]float32 {
	results, host := make([][]float32, len(rows)), p.expert(stacks, expert).OnHost()
	gathered, inputs := make([][]float32, len(rows)), p.inputsOf(stacks, expert)
	for i, row := range rows {
		results[i], gathered[i] = make([]float32, p.N), make([]float32, p.K)
		for k, input := range inputs {
			gathered[i][k] = row[input]
		}
	}
	p.EachColumn(host, func(c quant.Column) {
		for i, row := range gathered {
			results[i][c.Index] = p.Dot(row, c, 0, p.K) + p.biasOf(host, c.Index)
		}
	})
	return results
}
