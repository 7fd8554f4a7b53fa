package ops

import (
	"cmp"
	"slices"

	"github.com/fp4bench/fp4bench/internal/gpu/launch"
)

// Costs holds the constants of the cost model for one GPU. Times are in ns, and rates in bytes per ns.
type Costs struct {
	// L2Rate is for all the SMs together, and SMRate for one.
	DRAMRate, L2Rate, SMRate float64
	// FillNS is the latency of a CTA's first pipeline stage.
	FillNS float64
	// InFlightBytes is the weights that each SM should have in flight. Fewer leave DRAM idle, and with many more,
	// some SMs fall far behind the others.
	InFlightBytes int64

	Wgmma  WgmmaCosts
	Direct DirectCosts
	SplitK SplitKCosts
	FFN    FFNCosts
}

// WgmmaCosts is for kernels/gemv/wgmma.cuh.
type WgmmaCosts struct {
	// A warpgroup's K tile takes MMANS for each n8 tile. With few n8 tiles dequantising dominates, and it takes
	// DequantNS, and OverlappedMMANS for each.
	MMANS, DequantNS, OverlappedMMANS float64
	// StallNS is what a lone warpgroup waits in each K tile. More warpgroups hide it.
	StallNS float64
	// EpilogueRate is that of accumulators through shared memory to the output.
	EpilogueRate float64
	// RefillNS runs from a stage's release until it is full again, while DRAM is busy.
	RefillNS float64
	// GroupReduceNS adds the accumulators of two consumer groups.
	GroupReduceNS float64
	// TailNS is the cost of a second launch for the last columns.
	TailNS float64
	// FewRowsMarginNS is how far the estimate may be low against DirectCosts', up to 16 rows.
	FewRowsMarginNS float64
}

// DirectCosts is for kernels/gemv/direct.cuh and split.cuh, where SMs are idle.
type DirectCosts struct {
	// In a K iteration, each of an SM's 16 warps takes one K tile. That takes IterationNS, and N8TileNS for each n8 tile.
	IterationNS, N8TileNS float64
	// SecondTile is the share of that which a second weight tile adds.
	SecondTile float64
	// FixedNS is the prologue and the epilogue.
	FixedNS float64
}

// SplitKCosts is for the reduction of split-K.
type SplitKCosts struct {
	// A cluster reduces through DSMEM.
	ClusterNS, DSMEMRate float64
	// Several clusters reduce through global memory, in a second kernel that loads kernels.PartsPerTrip partial sums in TripNS.
	SecondLaunchNS, TripNS, PartialsRate float64
}

// FFNCosts is for kernels/ffn/wgmma.cuh.
type FFNCosts struct {
	// A K tile takes KTileNS, and ChunkNS for each chunk of columns, with one consumer warpgroup or two.
	KTileNS, ChunkNS float64
	// ActivationNS is the epilogue of a chunk.
	ActivationNS float64
}

// h100 is fitted to that GPU's times, but for RefillNS, GroupReduceNS, TailNS and FFN, which are estimates.
var h100 = Costs{
	DRAMRate: 2850, L2Rate: 7800, SMRate: 110, FillNS: 2300, InFlightBytes: 72 << 10,
	Wgmma: WgmmaCosts{
		MMANS: 19.5, DequantNS: 117, OverlappedMMANS: 12, StallNS: 87, EpilogueRate: 300, RefillNS: 1700, GroupReduceNS: 150,
		TailNS: 2000, FewRowsMarginNS: 1000,
	},
	Direct: DirectCosts{IterationNS: 190, N8TileNS: 360, SecondTile: 0.5, FixedNS: 1600},
	SplitK: SplitKCosts{ClusterNS: 600, DSMEMRate: 35, SecondLaunchNS: 1400, TripNS: 500, PartialsRate: 2000},
	FFN:    FFNCosts{KTileNS: 60, ChunkNS: 165, ActivationNS: 300},
}

// CostsOf gives the H100's table, as no other GPU has been fitted.
func CostsOf(launch.GPU) *Costs { return &h100 }

// Cheapest is the first of the candidates with the lowest estimate.
func Cheapest[T any](candidates []T, estimate func(T) float64) T {
	return slices.MinFunc(candidates, func(a, b T) int { return cmp.Compare(estimate(a), estimate(b)) })
}
