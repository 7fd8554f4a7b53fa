package cuda

import (
	"testing"
	"unsafe"
)

// fakeProcesses answers for one device, and refuses the others as a GPU in MIG mode does.
func fakeProcesses(only uintptr, pids ...uint32) processQuery {
	return func(device uintptr, count *uint32, first *processInfo) int32 {
		const noPermission = 4
		if device != only {
			return noPermission
		}
		for i, pid := range pids {
			unsafe.Slice(first, *count)[i].pid = pid
		}
		*count = uint32(len(pids))
		return 0
	}
}

func TestProcessesAreThoseOfTheInstanceAndIncludeGraphics(t *testing.T) {
	const gpu, instance = 1, 2
	nvmlDeviceByUUID = func(uuid string, device *uintptr) int32 {
		*device = map[string]uintptr{"GPU-a": gpu, "MIG-b": instance}[uuid]
		return 0
	}
	nvmlClock = func(device uintptr, _ int32, megahertz *uint32) int32 {
		*megahertz = map[uintptr]uint32{gpu: 1980}[device]
		return 0
	}
	const powerCap, notSupported = 4, 3
	var status int32
	nvmlClockEventReasons = func(_ uintptr, reasons *uint64) int32 {
		*reasons = powerCap
		return status
	}
	nvmlComputeProcesses, nvmlGraphicsProcesses = fakeProcesses(instance, 7, 8), fakeProcesses(instance, 8, 9)
	if state := queryState("GPU-a", "MIG-b"); state.Processes != 3 || state.CoreMHz != 1980 || len(state.Slowdowns) != 1 {
		t.Errorf("got %+v", state)
	}
	status = notSupported
	if state := queryState("GPU-a", "MIG-b"); state.Slowdowns != nil || !state.SlowdownsUnknown {
		t.Errorf("where the query fails, got %+v", state)
	}
}
