package operators

import (
	"encoding/binary"
	"fmt"

	"github.com/fp4bench/fp4bench/internal/gpu/launch"
	"github.com/fp4bench/fp4bench/internal/ops"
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

// rowFields says where a call of a rowRange holds the count of rows, times Factor.
type rowFields struct {
	// At has offsets of 32-bit words in Bytes, and Maps indices of the maps whose outer extent it is.
	At    []int `json:"at,omitempty"`
	Maps  []int `json:"maps,omitempty"`
	GridX bool  `json:"grid_x,omitempty"`
	// Factor is top-k in a launch that counts assignments, and otherwise 1.
	Factor int64 `json:"factor"`
}

// ranged is a layer that plans every count of rows, up to its case's.
type ranged interface {
	Ranges(gpu launch.GPU) []ops.Range
}

func (r request) layer() (ranged, error) {
	_, problem, err := open[workload.Problem](r)
	if err != nil {
		return nil, err
	}
	switch layer := problem.(type) {
	case linear:
		op := layer.Op()
		op.AddsBias, op.Gated, op.Chained = r.Bias, r.Gated, r.Chained
		if op.Gated && op.N%(2*kernels.TileColumns) != 0 {
			return nil, fmt.Errorf("gate and up must each have a multiple of %d columns, and together have %d", kernels.TileColumns, op.N)
		}
		return op, nil
	case ranged:
		return layer, nil
	}
	return nil, fmt.Errorf("the workload %s has no answer to %q", r.Workload, r.Ask)
}

func (r request) ranges() (map[string][]rowRange, error) {
	layer, err := r.layer()
	if err != nil {
		return nil, err
	}
	var all []rowRange
	for _, planned := range layer.Ranges(r.GPU) {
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
				most.Calls[i].Rows = differences(most.Calls[i], fewest[i], planned.Most)
			}
		}
		all = append(all, rowRange{planned.Most, most})
	}
	return map[string][]rowRange{"ranges": all}, nil
}

// differences compares the call for a range's most rows with that for fewer.
func differences(a, b call, most int64) (fields rowFields) {
	const word = 4
	for at := 0; at+word <= len(a.Bytes); at += word {
		if [word]byte(a.Bytes[at:]) != [word]byte(b.Bytes[at:]) {
			fields.At = append(fields.At, at)
			fields.Factor = int64(binary.LittleEndian.Uint32(a.Bytes[at:])) / most
		}
	}
	for i := range a.Maps {
		if a.Maps[i].Value.Extents != b.Maps[i].Value.Extents {
			fields.Maps, fields.Factor = append(fields.Maps, i), 1
		}
	}
	if a.Grid != b.Grid {
		fields.GridX, fields.Factor = true, a.Grid.X/most
	}
	return fields
}
