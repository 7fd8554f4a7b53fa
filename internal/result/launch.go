package result

import (
	"fmt"
	"strings"
)

// Launch is one kernel of a GPU pass, as the driver describes it.
type Launch struct {
	Kernel string   `json:"kernel"`
	Grid   [3]int64 `json:"grid"`
	Block  [3]int64 `json:"block"`
	// Count is how many such launches a pass has.
	Count int `json:"count"`

	// Registers and LocalBytes are per thread. Local memory holds spills and dynamically indexed arrays.
	Registers  int64 `json:"registers"`
	LocalBytes int64 `json:"local_bytes"`
	// SharedBytes is per block, static plus dynamic.
	SharedBytes int64 `json:"shared_bytes"`

	BlocksPerSM int64 `json:"blocks_per_sm"`
	// Occupancy is the theoretical occupancy at BlocksPerSM. LimitedBy is the resource that limits it.
	Occupancy float64 `json:"occupancy"`
	LimitedBy string  `json:"limited_by"`
	// Waves is the grid size divided by the number of resident blocks.
	Waves float64 `json:"waves"`
}

// The values of Launch.LimitedBy.
const (
	LimitedByThreads   = "threads"
	LimitedByRegisters = "registers"
	LimitedByShared    = "shared memory"
	LimitedByBlocks    = "blocks"
)

// Blocks is the size of the grid.
func (l Launch) Blocks() int64 { return l.Grid[0] * l.Grid[1] * l.Grid[2] }

// Threads is the size of a block.
func (l Launch) Threads() int64 { return l.Block[0] * l.Block[1] * l.Block[2] }

// SpellExtents formats a grid or a block as 32×4, without the trailing 1s.
func SpellExtents(extents [3]int64) string {
	text := fmt.Sprintf("%d×%d×%d", extents[0], extents[1], extents[2])
	return strings.TrimSuffix(strings.TrimSuffix(text, "×1"), "×1")
}
