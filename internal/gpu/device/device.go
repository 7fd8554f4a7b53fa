// Package device gives the harness buffers and timers that work alike on the CPU and on a CUDA GPU.
package device

import (
	"fmt"

	"github.com/fp4bench/fp4bench/internal/gpu/launch"
	"github.com/fp4bench/fp4bench/internal/memstat"
	"github.com/fp4bench/fp4bench/internal/result"
)

// Device is where variants run. Use it only from the goroutine that opened it.
// Work takes effect in the order given; on a GPU it may still be running when a call returns.
type Device interface {
	Info() result.Device
	// Observe reads the clocks and whatever else may disturb a timing.
	Observe() result.Conditions
	Close() error

	// Alloc returns uninitialised memory, aligned to at least 256 bytes.
	Alloc(bytes int64) (Buffer, error)
	Free(Buffer) error
	FreeMemory() (int64, error)
	// SharesHostMemory reports whether allocations come out of the host's memory.
	SharesHostMemory() bool
	Meter() *memstat.Meter

	Write(dst Buffer, src []byte) error
	Read(dst []byte, src Buffer) error
	Copy(dst, src Buffer) error
	Set(dst Buffer, value byte) error
	// Touch reads a buffer, to evict other data from the cache.
	Touch(Buffer) error

	// Do runs work and waits until the device has finished it, on whatever stream.
	Do(work func() error) error
	// Record prepares passes to be timed many times.
	Record(Sample) (Recording, error)
}

// Launcher is a device that runs our CUDA kernels.
type Launcher interface {
	Device
	Facts() launch.GPU
	// Launch queues the launches in order. Their pointers are into these buffers.
	Launch(Buffers, ...launch.Launch) error
	// Tally runs comparison kernels, and returns the mismatches that they count in the operand launch.Mismatches.
	Tally(Buffers, ...launch.Launch) (Mismatches, error)
}

// OnGPU wraps launches as a plan's Run function.
func OnGPU(gpu Launcher, launches ...launch.Launch) func(Buffers) error {
	return func(b Buffers) error { return gpu.Launch(b, launches...) }
}

// Sample is a series of passes that are timed together.
type Sample struct {
	// Run enqueues a pass. Passes are numbered from 0, and the first LeadIn are not timed.
	Run            func(pass int64) error
	LeadIn, Passes int64
	// Between, if set, comes before each timed pass, and is not part of the time.
	Between func() error
	// NoPersisting removes the launches' persisting-L2 windows.
	NoPersisting bool
	// Capturer, if set, replaces the driver's stream capture on a GPU.
	Capturer Capturer
}

// run returns a function that enqueues count passes, starting at first.
func (s Sample) run(first, count int64) func() error {
	return func() error {
		for pass := first; pass < first+count; pass++ {
			if err := s.Run(pass); err != nil {
				return err
			}
		}
		return nil
	}
}

// Recording is a sample that can be replayed.
type Recording interface {
	// Time replays the sample, and returns the device time per pass in nanoseconds, without launch overhead on the
	// host.
	Time() (float64, error)
	Close() error
}

// Mismatches is what a comparison found. First means nothing when Count is 0.
type Mismatches struct {
	Count, First int64
}

// Add counts one mismatch.
func (m *Mismatches) Add(index int64) { m.Merge(Mismatches{1, index}) }

// Merge adds the findings of another part of the same comparison.
func (m *Mismatches) Merge(other Mismatches) {
	if other.Count > 0 && (m.Count == 0 || other.First < m.First) {
		m.First = other.First
	}
	m.Count += other.Count
}

// Describe formats a failed comparison in the same way for every workload. each is the number of elements per pass.
func (m Mismatches) Describe(each, passes int64, got, want any) string {
	return fmt.Sprintf("%d of %d elements differ, first at index %d: got %v, want %v", m.Count, each*passes, m.First%each, got, want)
}

// Error is a failure of the device itself, as opposed to a variant or the user's input.
type Error struct{ Cause error }

func (e Error) Error() string { return e.Cause.Error() }
func (e Error) Unwrap() error { return e.Cause }
