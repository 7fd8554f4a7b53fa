package device

import (
	"syscall"
	"unsafe"
)

// Go's own clock moves in steps of half a millisecond or more on Windows, which is longer than many passes.
var (
	kernel32  = syscall.NewLazyDLL("kernel32.dll")
	counter   = kernel32.NewProc("QueryPerformanceCounter")
	nsPerTick = 1e9 / query(kernel32.NewProc("QueryPerformanceFrequency"))
)

func query(function *syscall.LazyProc) float64 {
	var value int64
	_, _, _ = function.Call(uintptr(unsafe.Pointer(&value))) // neither can fail
	return float64(value)
}

func nowNS() float64 { return query(counter) * nsPerTick }
