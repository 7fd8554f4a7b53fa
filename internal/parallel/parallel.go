// Package parallel splits a loop among the CPU's cores.
package parallel

import (
	"runtime"
	"sync"
)

// For splits [0, n) into one contiguous range per core. Ranges start at multiples of grain. A panic in body is
// re-raised in the caller, which can then blame the variant that it was running.
func For(n, grain int64, body func(start, end int64)) {
	cores := int64(runtime.GOMAXPROCS(0))
	share := ((n-1)/(cores*grain) + 1) * grain
	if share >= n {
		body(0, n)
		return
	}
	var group sync.WaitGroup
	panics := make(chan any, cores)
	for start := int64(0); start < n; start += share {
		group.Go(func() {
			defer func() {
				if cause := recover(); cause != nil {
					panics <- cause
				}
			}()
			body(start, min(start+share, n))
		})
	}
	group.Wait()
	if len(panics) > 0 {
		panic(<-panics)
	}
}
