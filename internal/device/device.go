// Package device gives the harness buffers and timers that work alike on the CPU and on a CUDA GPU.
package device

import (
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

	// Alloc returns memory aligned to 256 bytes or more, with any content.
	Alloc(bytes int64) (Buffer, error)
	Free(Buffer) error
	FreeMemory() (int64, error)
	Meter() *memstat.Meter

	Write(dst Buffer, src []byte) error
	Read(dst []byte, src Buffer) error
	Copy(dst, src Buffer) error
	Set(dst Buffer, value byte) error
	// Compare finds the bytes that differ between two buffers of one size, both aligned to 16.
	Compare(a, b Buffer) (Mismatches, error)
	// Touch reads a buffer, which pushes other data out of the cache.
	Touch(Buffer) error

	// Do runs work and waits until the device has finished it.
	Do(work func() error) error
	// Record prepares work to be timed many times.
	Record(work func() error) (Recording, error)
}

// Recording is work that can be replayed.
type Recording interface {
	// Time replays the work and returns the device's nanoseconds, without the host's cost of launching.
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

// Error is trouble with the device itself, as opposed to a variant or the user's input.
type Error struct{ Cause error }

func (e Error) Error() string { return e.Cause.Error() }
func (e Error) Unwrap() error { return e.Cause }
