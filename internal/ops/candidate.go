package ops

import (
	"cmp"
	"slices"
)

// Candidate is one way to run a problem. A planner lists its candidates, and takes the one with the lowest estimate.
type Candidate struct {
	// Name tells it from the problem's other candidates, in recorded timings.
	Name string
	// Work has an entry for each launch, or where that depends on routing, one for each outcome.
	Work []Work
	Pass func() Pass
}

// Kernel names a family of kernels that share their constants in Costs.
type Kernel string

// The families.
const (
	Direct Kernel = "gemv_direct"
	// DirectPrefetching is for one n8 tile.
	DirectPrefetching Kernel = "gemv_direct, prefetching"
	Split             Kernel = "gemv_split"
	Staged            Kernel = "gemv_staged"
	Wgmma             Kernel = "gemv_wgmma"
	AddPartials       Kernel = "add_partials"
	Grouped           Kernel = "moe_grouped"
	GroupedWgmma      Kernel = "moe_wgmma"
	Persistent        Kernel = "moe_persistent"
	PersistentMMA     Kernel = "moe_persistent, mma.sync"
	DownSum           Kernel = "moe_down_sum"
	Dense8            Kernel = "gemm8_dense"
	Dense8Split       Kernel = "gemm8_dense, split-K"
	Dense8Swapped     Kernel = "gemm8_dense, weights as B"
	Grouped8          Kernel = "gemm8_grouped"
	QuantiseRows      Kernel = "quantise_rows"
	FFN               Kernel = "ffn_gated"
	FFNWgmma          Kernel = "ffn_wgmma"
	// SlicedSort is what sort_in_slices takes beyond the sort in one CTA.
	SlicedSort Kernel = "moe_sort, in slices"
	// Elementwise is any small kernel with no MMAs, such as a padding, a sort or a sum.
	Elementwise Kernel = "elementwise"
)

// Work counts what one launch does. It holds no time, so the constants can be fitted without planning again.
type Work struct {
	Kernel Kernel
	// Decoder, a key of Costs.Dequant, and ScalesPerKTile decide what dequantising costs.
	Decoder        string
	ScalesPerKTile int64
	// FoldsScales says that the scales multiply the weights, and not the accumulators.
	FoldsScales bool
	// PairsRuns says that a lane's activations are 32 consecutive bytes, which halves its requests to L1.
	PairsRuns bool

	// Improbability is the chance that the launch does other work instead, under another routing.
	Improbability float64

	// Each of the SMs holds CTAsPerSM at a time.
	CTAs           float64
	SMs, CTAsPerSM int64

	// Warps counts a CTA's warps that issue MMAs. Each takes KTiles K tiles of Tiles by N8Tiles, and has Depth of them in flight.
	Warps                         int64
	KTiles, Tiles, N8Tiles, Depth float64

	// TailN8Tiles, if set, stands in for N8Tiles in a partial last wave.
	TailN8Tiles float64

	// LoadBytes is what a CTA reads through L2, and DRAMBytes what the whole launch reads from DRAM.
	LoadBytes, DRAMBytes float64
	// RereadBytes is the weights that further groups of an expert read again, and may miss in L2.
	RereadBytes float64
	// Outputs counts the accumulators that leave a CTA.
	Outputs float64
	// ClusterCTAs is above 1 where a cluster reduces split-K. Pulls says that it has no DSMEM reduction buffer.
	ClusterCTAs int64
	Pulls       bool
	// Follows says that the launch starts under PDL, while another still runs.
	Follows bool
}

// Cheapest is the first of the candidates with the lowest estimate.
func (c *Costs) Cheapest(candidates []Candidate) Candidate { return c.Ranked(candidates)[0] }

// Ranked sorts candidates by their estimates, cheapest first.
func (c *Costs) Ranked(candidates []Candidate) []Candidate {
	return SortedBy(candidates, func(one Candidate) float64 { return c.Estimate(one.Work...) })
}

// SortedBy is a stable sort that computes each key once.
func SortedBy[T any](items []T, key func(T) float64) []T {
	type keyed struct {
		key   float64
		index int
	}
	order := make([]keyed, len(items))
	for i, item := range items {
		order[i] = keyed{key(item), i}
	}
	slices.SortFunc(order, func(a, b keyed) int { return cmp.Or(cmp.Compare(a.key, b.key), a.index-b.index) })
	sorted := make([]T, len(items))
	for i, o := range order {
		sorted[i] = items[o.index]
	}
	return sorted
}
