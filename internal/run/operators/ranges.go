package operators

import (
	"fmt"

	"github.com/fp4bench/fp4bench/internal/ops/gemm"
	"github.com/fp4bench/fp4bench/internal/workload"
	"github.com/fp4bench/fp4bench/kernels"
)

// linear is a problem of the gemv workload.
type linear interface {
	workload.Problem
	Op() gemm.Problem
}

// linearOptions are what a layer adds to the benchmark's pass. See gemm.Problem.
type linearOptions struct {
	Bias    bool `json:"bias"`
	Gated   bool `json:"gated"`
	Chained bool `json:"chained"`
}

// rowRange is the pass for up to Most rows, and for more than the range before it.
type rowRange struct {
	Most int64 `json:"most"`
	pass
}

// rowFields says where a call of a rowRange holds the count of rows.
type rowFields struct {
	// At has offsets of 32-bit words in Bytes, and Maps indices of the maps whose outer extent it is.
	At    []int `json:"at,omitempty"`
	Maps  []int `json:"maps,omitempty"`
	GridX bool  `json:"grid_x,omitempty"`
}

// ranges plans a linear layer for every count of rows up to the case's batch.
func (r request) ranges() (map[string][]rowRange, error) {
	_, layer, err := open[linear](r)
	if err != nil {
		return nil, err
	}
	op := layer.Op()
	op.AddsBias, op.Gated, op.Chained = r.Bias, r.Gated, r.Chained
	if op.Gated && op.N%(2*kernels.TileColumns) != 0 {
		return nil, fmt.Errorf("gate and up must each have a multiple of %d columns, and together have %d", kernels.TileColumns, op.N)
	}
	var all []rowRange
	for _, planned := range op.Ranges(r.GPU) {
		most, err := passOf(planned.Pass)
		if err != nil {
			return nil, err
		}
		if planned.Fewest < planned.Most {
			fewest, err := callsOf(planned.WithRows(planned.Fewest))
			if err != nil {
				return nil, err
			}
			for i := range most.Calls {
				most.Calls[i].Rows = differences(most.Calls[i], fewest[i])
			}
		}
		all = append(all, rowRange{planned.Most, most})
	}
	return map[string][]rowRange{"ranges": all}, nil
}

func differences(a, b call) (fields rowFields) {
	const word = 4
	for at := 0; at+word <= len(a.Bytes); at += word {
		if [word]byte(a.Bytes[at:]) != [word]byte(b.Bytes[at:]) {
			fields.At = append(fields.At, at)
		}
	}
	for i := range a.Maps {
		if a.Maps[i].Value.Extents != b.Maps[i].Value.Extents {
			fields.Maps = append(fields.Maps, i)
		}
	}
	fields.GridX = a.Grid != b.Grid
	return fields
}
