package gemm

import (
	"github.com/fp4bench/fp4bench/internal/gpu/launch"
	"github.com/fp4bench/fp4bench/internal/quant"
	"github.com/fp4bench/fp4bench/internal/tensor"
	"github.com/fp4bench/fp4bench/kernels"
)

const (
	// prefetchBytes is enough for the gap between two GEMMs. More delays the end of a short kernel, such as the quantiser.
	prefetchBytes = 2 << 20
	// maxShareBytes bounds a CTA's part, which its own TMA loads queue behind.
	maxShareBytes = 64 << 10
)

var notEarly = kernels.EarlyStart{Ctas: 0, CodeBytes: 0, ScaleBytes: 0}

// startsEarly holds where a kernel precedes the GEMM that it may overlap.
func (p planner) startsEarly() bool {
	return p.gpu.HasPDL() && (p.Chained || p.ActQuant != quant.ActNone && !p.GemmOnly)
}

// early launches a GEMM under PDL, as kernels/gemv/early.cuh describes.
func (p planner) early(l launch.Launch) launch.Launch {
	ctas, kRanges := l.Grid.X, int64(1)
	switch l.Params.(type) {
	case kernels.GemvSplitParams: // its splits interleave the K tiles
		ctas = l.Grid.Count()
	case kernels.GemvWgmmaParams:
		kRanges = l.Grid.Y
	}
	kTileCodes := p.PaddedTiles * p.PackedTileBytes
	codes := min(prefetchBytes/kRanges, p.KTiles/kRanges*kTileCodes)
	scales := tensor.CeilDiv(tensor.CeilDiv(codes, kTileCodes), 1<<p.ScaleShift) * p.PaddedTiles * p.TileScalesBytes
	// The first CTAs are the first to become resident.
	ctas = min(ctas, p.gpu.SMs, scales/kernels.VectorBytes)
	share := func(bytes int64) uint32 {
		return uint32(min(bytes/ctas, maxShareBytes) / kernels.VectorBytes * kernels.VectorBytes)
	}
	start := kernels.EarlyStart{Ctas: uint32(ctas), CodeBytes: share(codes), ScaleBytes: share(scales)}
	if p.ActQuant != quant.ActNone && p.Rows > kernels.N8Rows {
		// Such a GEMM is not bound by DRAM, so a prefetch would only delay the quantiser.
		start = kernels.EarlyStart{Ctas: 1, CodeBytes: kernels.VectorBytes, ScaleBytes: kernels.VectorBytes}
	}
	l.PDL = true
	return withProblem(l, func(problem *kernels.GemvParams) { problem.Early = start })
}

// withProblem edits the GemvParams in a launch's parameters, if they have any.
func withProblem(l launch.Launch, edit func(*kernels.GemvParams)) launch.Launch {
	switch params := l.Params.(type) {
	case kernels.GemvParams:
		edit(&params)
		l.Params = params
	case kernels.GemvSplitParams:
		edit(&params.Problem)
		l.Params = params
	case kernels.GemvStagedParams:
		edit(&params.Problem)
		l.Params = params
	case kernels.GemvWgmmaParams:
		edit(&params.Split.Problem)
		l.Params = params
	case kernels.Gemm8DenseParams:
		edit(&params.Split.Problem)
		l.Params = params
	case kernels.AddPartialsParams:
		edit(&params.Split.Problem)
		l.Params = params
	}
	return l
}
