// Package gputest has a GPU's facts, for tests of planners.
package gputest

import (
	"github.com/fp4bench/fp4bench/internal/gpu/launch"
)

// H100 is the SXM card.
var H100 = launch.GPU{
	Capability: launch.Hopper, Arch: launch.Hopper, SMs: 132, ThreadsPerSM: 2048, BlocksPerSM: 32,
	SharedBytesPerSM: 228 << 10, SharedBytesPerBlock: 227 << 10, ReservedSharedBytes: 1 << 10,
	ClusterSMs: [...]int64{2: 132, 126, 128, 120, 108, 112, 128},
}
