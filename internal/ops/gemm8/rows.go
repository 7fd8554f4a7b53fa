package gemm8

import (
	"github.com/fp4bench/fp4bench/internal/gpu/launch"
	"github.com/fp4bench/fp4bench/internal/ops/actquant"
	"github.com/fp4bench/fp4bench/internal/quant"
	"github.com/fp4bench/fp4bench/internal/tensor"
	"github.com/fp4bench/fp4bench/kernels"
)

const scaleBytes = 4

// Rows is a workspace of quantised activations: the codes, in rows of whole K tiles, and then the scales by K tile.
type Rows struct {
	Name   string
	Format quant.ActQuant
	// Count may pass the quantiser's rows, so that every TMA box lies within the workspace.
	Count, K int64
}

func (r Rows) pitch() int64     { return tensor.RoundUp(r.K, kernels.TileK) }
func (r Rows) codeBytes() int64 { return r.Count * r.pitch() }

// Bytes is the workspace's size.
func (r Rows) Bytes() int64 { return r.codeBytes() + r.Format.Scales(r.Name, r.Count, r.K).Bytes() }

// Params points a GEMM to the rows.
func (r Rows) Params() kernels.QuantisedRows {
	rows := kernels.QuantisedRows{Codes: kernels.At(r.Name), Scales: kernels.At(r.Name).Plus(r.codeBytes()), Pitch: uint32(r.pitch()), ScalePitch: 0}
	if r.Format.Block() > 0 {
		rows.ScalePitch = uint32(r.Count)
	}
	return rows
}

// TensorMap has boxes of one K tile of that many rows.
func (r Rows) TensorMap(boxRows int64) kernels.TensorMap {
	return kernels.TensorMap{Start: kernels.At(r.Name), Rows: r.Count, RowBytes: r.pitch(), BoxRows: boxRows}
}

// Quantise writes the rows for a decoder.
func (r Rows) Quantise(gpu launch.GPU, q actquant.Problem, d Decoder) launch.Launch {
	to := r.Params()
	return q.CodesIn(gpu, actquant.Layout{
		Codes: to.Codes, Scales: to.Scales, Pitch: r.pitch(), RowStride: 1, BlockStride: r.Count, Interleaved: d.interleaves,
	})
}
