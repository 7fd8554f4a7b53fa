package cuda

import (
	"slices"
	"sync"

	"github.com/fp4bench/fp4bench/internal/gpu/dynlib"
)

// fp4bench only queries NVML, and binds no call that changes a GPU's settings.
var (
	nvmlInit              func() int32
	nvmlDriverVersion     func(version *byte, length uint32) int32
	nvmlDeviceByUUID      func(uuid string, device *uintptr) int32
	nvmlClock             func(device uintptr, clock int32, megahertz *uint32) int32
	nvmlClockEventReasons func(device uintptr, reasons *uint64) int32
	nvmlComputeProcesses  processQuery
	nvmlGraphicsProcesses processQuery
)

const maxProcesses = 256

type processQuery func(device uintptr, count *uint32, infos *processInfo) int32

// processInfo is nvmlProcessInfo_t.
type processInfo struct {
	pid uint32
	_   [2]uint64
}

var loadNVML = sync.OnceValue(func() bool {
	library, err := dynlib.Open("libnvidia-ml.so.1")
	if err != nil {
		return false
	}
	err = library.Bind(dynlib.Symbols{
		"nvmlInit_v2":                              &nvmlInit,
		"nvmlSystemGetDriverVersion":               &nvmlDriverVersion,
		"nvmlDeviceGetHandleByUUID":                &nvmlDeviceByUUID,
		"nvmlDeviceGetClockInfo":                   &nvmlClock,
		"nvmlDeviceGetComputeRunningProcesses_v3":  &nvmlComputeProcesses,
		"nvmlDeviceGetGraphicsRunningProcesses_v3": &nvmlGraphicsProcesses,
	})
	// Drivers before 535 have only the deprecated name.
	for _, name := range []string{"nvmlDeviceGetCurrentClocksEventReasons", "nvmlDeviceGetCurrentClocksThrottleReasons"} {
		if library.Bind(dynlib.Symbols{name: &nvmlClockEventReasons}) == nil {
			break
		}
	}
	return err == nil && nvmlInit() == 0
})

// slowdowns are the clock event reasons that throttle a busy GPU below its configured clocks.
var slowdowns = []struct {
	bits uint64
	name string
}{{0x04, "power cap"}, {0x08, "hardware slowdown"}, {0x60, "temperature"}, {0x80, "power brake"}}

// State is a GPU's clocks and load at one moment. What NVML could not tell is left at zero.
type State struct {
	CoreMHz, MemoryMHz int
	Slowdowns          []string
	// SlowdownsUnknown says that NVML found the GPU, but could not report its clock event reasons.
	SlowdownsUnknown bool
	// Processes counts compute and graphics clients, this one included.
	Processes int
}

// DriverRelease is the kernel driver's version, such as 580.95.05, or "" without NVML.
func DriverRelease() string {
	var version [96]byte
	if loadNVML() {
		nvmlDriverVersion(&version[0], uint32(len(version)-1))
	}
	return goString(&version[0])
}

// QueryState reads the clocks from the GPU, and the processes from instanceUUID. That is our MIG instance, whose parent
// GPU hides its processes from an unprivileged user, or without MIG the GPU itself.
func QueryState(gpuUUID, instanceUUID string) State {
	if !loadNVML() {
		return State{}
	}
	return queryState(gpuUUID, instanceUUID)
}

func queryState(gpuUUID, instanceUUID string) (state State) {
	if gpu, found := findDevice(gpuUUID); found {
		const coreClock, memoryClock = 1, 2
		var core, memory uint32
		if nvmlClock(gpu, coreClock, &core) == 0 {
			state.CoreMHz = int(core)
		}
		if nvmlClock(gpu, memoryClock, &memory) == 0 {
			state.MemoryMHz = int(memory)
		}
		var reasons uint64
		state.SlowdownsUnknown = nvmlClockEventReasons == nil || nvmlClockEventReasons(gpu, &reasons) != 0
		for _, slowdown := range slowdowns {
			if reasons&slowdown.bits != 0 && !state.SlowdownsUnknown {
				state.Slowdowns = append(state.Slowdowns, slowdown.name)
			}
		}
	}
	if instance, found := findDevice(instanceUUID); found {
		computing := nvmlComputeProcesses.on(instance)
		onlyDrawing := slices.DeleteFunc(nvmlGraphicsProcesses.on(instance), func(pid uint32) bool { return slices.Contains(computing, pid) })
		state.Processes = len(computing) + len(onlyDrawing)
	}
	return state
}

func findDevice(uuid string) (device uintptr, found bool) {
	status := nvmlDeviceByUUID(uuid, &device)
	return device, status == 0
}

func (query processQuery) on(device uintptr) (pids []uint32) {
	// The buffer is twice as long as needed, as an early 535 driver writes a longer struct.
	infos, count := make([]processInfo, 2*maxProcesses), uint32(maxProcesses)
	status := query(device, &count, &infos[0])
	if status != 0 {
		return nil
	}
	for _, info := range infos[:count] {
		pids = append(pids, info.pid)
	}
	return pids
}
