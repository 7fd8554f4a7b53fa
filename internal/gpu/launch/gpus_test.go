package launch_test

import (
	"github.com/fp4bench/fp4bench/internal/gpu/launch"
	"github.com/fp4bench/fp4bench/kernels"
)

const kib, mib = 1 << 10, 1 << 20

// gpus has one card for each build, each size of SM and each table of the cost model.
var gpus = map[string]launch.GPU{
	"T4":             card(750, 750, 40, 4*mib, 1024, 16, 64*kib, 0),
	"A100":           card(800, 800, 108, 40*mib, 2048, 32, 164*kib, kib),
	"A10":            card(860, 800, 72, 6*mib, 1536, 16, 100*kib, kib),
	"L4":             card(890, 800, 58, 48*mib, 1536, 24, 100*kib, kib),
	"H100":           card(900, 900, 132, 50*mib, 2048, 32, 228*kib, kib),
	"H100, a slice":  card(900, 900, 16, 6*mib, 2048, 32, 228*kib, kib),
	"H100, portable": card(900, 750, 132, 50*mib, 2048, 32, 228*kib, kib),
	"H200":           card(900, 900, 132, 60*mib, 2048, 32, 228*kib, kib),
	"B200":           card(1000, 1000, 148, 126*mib, 2048, 32, 228*kib, kib),
	"RTX 5090":       card(1200, 1200, 170, 96*mib, 1536, 24, 100*kib, kib),
}

func card(capability, arch int, sms, cache, threads, blocks, shared, reserved int64) launch.GPU {
	gpu := launch.GPU{
		Capability: capability, Arch: arch, SMs: sms, CacheBytes: cache, ThreadsPerSM: threads, BlocksPerSM: blocks,
		SharedBytesPerSM: shared, SharedBytesPerBlock: shared - reserved, ReservedSharedBytes: reserved,
	}
	const groupSMs = 16
	for size := int64(2); arch >= launch.Hopper && size <= kernels.MaxClusterBlocks; size++ {
		gpu.ClusterSMs[size] = sms / groupSMs * (groupSMs / size * size)
	}
	return gpu
}
