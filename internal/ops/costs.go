package ops

import (
	_ "embed"
	"encoding/json"
	"sync"

	"github.com/fp4bench/fp4bench/internal/gpu/launch"
)

// Costs is the cost model's table for one GPU. Times are in ns, and rates in bytes per ns. scripts/costs fits every float64 in it
// to recorded timings, so each is an effective value and no specification.
type Costs struct {
	// InFlightBytes is the weights that each SM should have in flight. Fewer leave DRAM idle, and with many more, some SMs fall
	// far behind the others.
	InFlightBytes int64

	DRAMRate float64
	// FollowNS stands in for LaunchNS under PDL.
	FollowNS float64
	// Push and Pull are split-K's reduction in a cluster, with a DSMEM reduction buffer and without.
	Push, Pull ReductionCosts

	// Dequant multiplies DequantNS. A decoder that it lacks counts as 1.
	Dequant map[string]*float64
	// A tile's scales take GroupNS each to unpack. Then they take FoldNS to fold into its weights, or else ScaleNS for each scale and
	// n8 tile.
	GroupNS, FoldNS, ScaleNS float64

	Kernels map[Kernel]*KernelCosts
}

// ReductionCosts is a fixed time, and one for each of a CTA's outputs.
type ReductionCosts struct{ FixedNS, OutputNS float64 }

// KernelCosts is for one family of kernels. Estimate shows how they combine.
type KernelCosts struct {
	LaunchNS float64
	// A CTA's prologue and epilogue take FillNS, WarpNS for each warp and OutputNS for each output.
	FillNS, WarpNS, OutputNS float64
	// These are the parts of them that other CTAs' loads, or the next tile's, can overlap.
	OverlappedNS, OverlappedOutputNS float64
	// A warp's K tile takes DequantNS for each tile of weights, OperandNS for each n8 tile, and MMANS for each pair of them.
	DequantNS, OperandNS, MMANS float64
	// UnpairedNS adds to OperandNS without PairsRuns.
	UnpairedNS float64
	// StallNS is what a lone warp waits in a K tile, plus DrainNS for each scale. More warps hide both.
	StallNS, DrainNS float64
	// LatencyNS is that of a K tile's loads, and SMRate the bandwidth from L2 to one SM.
	LatencyNS, SMRate float64
	// Reread is the share of RereadBytes that comes from DRAM.
	Reread float64
	// Overlap is the p of the p-norm over the bounds: 1 adds them, and a large one takes the slowest.
	Overlap float64
	// Quantisation is the odds that a partial last wave runs alone, and does not blend into the one before. CTAs drift
	// apart, so the odds fall as the whole waves to the power of Drift.
	Quantisation, Drift float64
}

var (
	//go:embed h100.json
	h100Table []byte
	//go:embed h200.json
	h200Table []byte

	h100, h200 = parsedOnce(h100Table), parsedOnce(h200Table)
)

func parsedOnce(table []byte) func() *Costs {
	return sync.OnceValue(func() *Costs {
		var c Costs
		if err := json.Unmarshal(table, &c); err != nil {
			panic(err) // it is part of the binary
		}
		return &c
	})
}

// CostsOf tells an H200 from an H100 by its larger L2. No other GPU has been fitted, so the rest get the H100's table.
func CostsOf(gpu launch.GPU) *Costs {
	const h100CacheBytes = 50 << 20
	if gpu.Capability == launch.Hopper && gpu.CacheBytes > h100CacheBytes {
		return h200()
	}
	return h100()
}
