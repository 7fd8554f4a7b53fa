package launch

import (
	"cmp"

	"github.com/fp4bench/fp4bench/internal/tensor"
	"github.com/fp4bench/fp4bench/kernels"
	"github.com/fp4bench/fp4bench/kernels/manifest"
)

// Architectures, as __CUDA_ARCH__ spells them.
const (
	// Turing's build is also the portable one.
	Turing = 750
	Hopper = 900

	datacentreBlackwell = 1000
)

// What every GPU from Turing on has.
const (
	MaxBlockThreads = 1024

	maxRegisters = 255
	// An SM has four warp schedulers, each with its own register file, which it allocates to warps in multiples of registerUnit.
	schedulers, schedulerRegisters, registerUnit = 4, 16 << 10, 256
)

// GPU is all that a planner knows of the GPU.
type GPU struct {
	// Capability is the GPU's own architecture. Arch is that of the build that it loads, which is Turing for the portable one.
	Capability int `json:"capability"`
	Arch       int `json:"arch"`

	SMs          int64 `json:"sms"`
	CacheBytes   int64 `json:"cache_bytes"`
	ThreadsPerSM int64 `json:"threads_per_sm"`
	BlocksPerSM  int64 `json:"blocks_per_sm"`

	SharedBytesPerSM    int64 `json:"shared_bytes_per_sm"`
	SharedBytesPerBlock int64 `json:"shared_bytes_per_block"`
	// ReservedSharedBytes is the shared memory that the driver adds to each CTA.
	ReservedSharedBytes int64 `json:"reserved_shared_bytes"`

	// ClusterSMs is how many SMs can be busy at once, indexed by cluster size from 2, or 0 without clusters. A cluster must lie
	// within one GPC, and GPC sizes differ from card to card.
	ClusterSMs [kernels.MaxClusterBlocks + 1]int64 `json:"cluster_sms"`
}

// HasPDL reports whether launches may use programmatic dependent launch.
func (g GPU) HasPDL() bool { return g.Arch >= Hopper }

// HasWgmma holds for Hopper's own build alone. Later GPUs have other instructions in its place.
func (g GPU) HasWgmma() bool { return g.Arch == Hopper }

// UsableSMs is how many SMs can be busy at that cluster size, with one CTA on each.
func (g GPU) UsableSMs(clusterBlocks int64) int64 {
	if clusterBlocks == 1 {
		return g.SMs
	}
	return g.ClusterSMs[clusterBlocks]
}

// ClusterProbes are the occupancy queries that give ClusterSMs: a launch for each cluster size, with CTAs too large to share an
// SM. None is run, so any kernel will do.
func (g GPU) ClusterProbes() (probes []Launch) {
	for blocks := int64(2); blocks <= kernels.MaxClusterBlocks; blocks++ {
		l := SetPieces(g, kernels.Pieces{First: kernels.Null, Stride: 0}, 0, 1, 1)
		l.Grid, l.Cluster, l.SharedBytes = Dim{X: blocks * g.SMs}, Dim{X: blocks}, g.SharedBytesPerBlock
		probes = append(probes, l)
	}
	return probes
}

// Strided fills the GPU, for a kernel with a grid-stride loop.
func (g GPU) Strided() Config { return Config{Grid: Dim{X: 8 * g.SMs}, Block: Dim{X: 256}} }

// StridedEach is Strided for a batch of buffers, indexed by blockIdx.y. It has no more CTAs than a buffer's items need, because
// under racecheck even an idle CTA is slow.
func (g GPU) StridedEach(items, pieces int64) Config {
	c := g.Strided()
	c.Grid = Dim{X: min(tensor.CeilDiv(items, c.Block.X), tensor.CeilDiv(c.Grid.X, pieces)), Y: pieces}
	return c
}

// Resources is a kernel's resource usage on this GPU. It panics for a kernel that no module has: that is a planner's bug, which
// the test of every launch finds.
func (g GPU) Resources(kernel kernels.Kernel) manifest.Resources {
	entry, err := kernel.Find()
	if err != nil {
		panic(err)
	}
	if g.Arch == Turing && g.Capability != Turing {
		return portableResources(entry.Builds[Turing])
	}
	// A module may have a build for this very GPU, as ffn has for Ada.
	return cmp.Or(entry.Builds[g.Capability], entry.Builds[g.Arch])
}

// portableResources assumes that the driver's JIT may use 1.5 times nvcc's registers, up to what the launch bound allows.
func portableResources(turing manifest.Resources) manifest.Resources {
	turing.Registers = min(turing.Registers*3/2, maxRegisters)
	if turing.MaxThreads > 0 {
		warpsEach := tensor.CeilDiv(turing.MaxThreads, schedulers*kernels.WarpLanes)
		turing.Registers = min(turing.Registers, schedulerRegisters/warpsEach/registerUnit*registerUnit/kernels.WarpLanes)
	}
	return turing
}
