package cuda

import "sync"

// NVML is only ever asked questions. fp4bench binds none of its calls that change a setting.
var (
	nvmlInit            func() int32
	nvmlDriverVersion   func(version *byte, length uint32) int32
	nvmlDeviceByUUID    func(uuid string, device *uintptr) int32
	nvmlClock           func(device uintptr, clock int32, megahertz *uint32) int32
	nvmlThrottleReasons func(device uintptr, reasons *uint64) int32
	nvmlProcesses       func(device uintptr, count *uint32, infos *[maxProcesses]processInfo) int32
)

const maxProcesses = 256

// processInfo is the room for one nvmlProcessInfo_t, of which only the count matters.
type processInfo [4]uint64

var loadNVML = sync.OnceValue(func() bool {
	library, err := OpenLibrary("libnvidia-ml.so.1")
	return err == nil && library.Bind(symbols{
		"nvmlInit_v2":                               &nvmlInit,
		"nvmlSystemGetDriverVersion":                &nvmlDriverVersion,
		"nvmlDeviceGetHandleByUUID":                 &nvmlDeviceByUUID,
		"nvmlDeviceGetClockInfo":                    &nvmlClock,
		"nvmlDeviceGetCurrentClocksThrottleReasons": &nvmlThrottleReasons,
		"nvmlDeviceGetComputeRunningProcesses_v3":   &nvmlProcesses,
	}) == nil && nvmlInit() == 0
})

// slowdowns are the throttle reasons that make a busy GPU slower than it is set to be.
var slowdowns = []struct {
	bits uint64
	name string
}{{0x04, "power cap"}, {0x08, "hardware slowdown"}, {0x60, "temperature"}, {0x80, "power brake"}}

// Reading is a GPU's state at one moment. What NVML could not tell is left at zero.
type Reading struct {
	CoreMHz, MemoryMHz int
	Slowdowns          []string
	Processes          int
}

// DriverRelease is the kernel driver's version, such as 580.95.05, or "" without NVML.
func DriverRelease() string {
	var version [96]byte
	if loadNVML() {
		nvmlDriverVersion(&version[0], uint32(len(version)-1))
	}
	return goString(&version[0])
}

// Read asks NVML about the GPU with the given UUID.
func Read(uuid string) Reading {
	var device uintptr
	if !loadNVML() || nvmlDeviceByUUID(uuid, &device) != 0 {
		return Reading{}
	}
	const coreClock, memoryClock = 1, 2
	var core, memory uint32
	var reasons uint64
	nvmlClock(device, coreClock, &core)
	nvmlClock(device, memoryClock, &memory)
	nvmlThrottleReasons(device, &reasons)
	reading := Reading{CoreMHz: int(core), MemoryMHz: int(memory)}
	for _, slowdown := range slowdowns {
		if reasons&slowdown.bits != 0 {
			reading.Slowdowns = append(reading.Slowdowns, slowdown.name)
		}
	}
	if count := uint32(maxProcesses); nvmlProcesses(device, &count, new([maxProcesses]processInfo)) == 0 {
		reading.Processes = int(count)
	}
	return reading
}
