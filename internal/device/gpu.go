package device

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"runtime"

	"github.com/fp4bench/fp4bench/internal/cuda"
	"github.com/fp4bench/fp4bench/internal/memstat"
	"github.com/fp4bench/fp4bench/internal/result"
	"github.com/fp4bench/fp4bench/internal/tensor"
)

// GPU is a CUDA device with one stream.
type GPU struct {
	driver *cuda.Driver
	info   result.Device
	meter  memstat.Meter
	stream cuda.Stream
	timer  gpuTimer
	tally  Buffer
	// sharedBytes is the most shared memory that one block can have.
	sharedBytes int

	modules   map[string]cuda.Module
	functions map[Kernel]*function
}

// opened keeps each GPU's context and modules for the life of the process, as they are slow to make.
var opened = map[int]*GPU{}

// OpenGPU ties the calling goroutine to its thread, which a CUDA context belongs to, until Close.
func OpenGPU(ordinal int) (_ *GPU, err error) {
	driver, err := cuda.Load()
	if err != nil {
		return nil, err
	}
	count, err := driver.DeviceCount()
	if err != nil {
		return nil, err
	}
	if ordinal >= count {
		return nil, fmt.Errorf("there is no GPU cuda:%d: the driver sees %d, which `fp4bench devices` lists", ordinal, count)
	}
	runtime.LockOSThread()
	defer func() {
		if err != nil {
			runtime.UnlockOSThread()
		}
	}()
	if err := driver.MakeCurrent(ordinal); err != nil {
		return nil, err
	}
	if opened[ordinal] == nil {
		g := &GPU{driver: driver, modules: map[string]cuda.Module{}, functions: map[Kernel]*function{}}
		if err := g.setUp(ordinal); err != nil {
			return nil, err
		}
		opened[ordinal] = g
	}
	return opened[ordinal], nil
}

func (g *GPU) setUp(ordinal int) (err error) {
	if g.info, err = describeGPU(g.driver, ordinal); err != nil {
		return err
	}
	if g.sharedBytes, err = g.driver.DeviceAttribute(ordinal, cuda.SharedBytesOptIn); err != nil {
		return err
	}
	if g.stream, err = g.driver.NewStream(); err != nil {
		return err
	}
	if g.timer, err = newGPUTimer(g.driver); err != nil {
		return err
	}
	if g.tally, err = g.Alloc(16); err != nil {
		return err
	}
	arch, err := g.Arch(CommonModule)
	if errors.Is(err, cuda.ErrOutOfMemory) {
		return err
	} else if err != nil {
		return fmt.Errorf("%s (compute capability %s) cannot load the kernels, which need 7.5 or later: %w",
			g.info.Name, g.info.Capability, err)
	}
	g.info.KernelArch = arch
	return nil
}

// Info implements Device.
func (g *GPU) Info() result.Device { return g.info }

// Observe implements Device.
func (g *GPU) Observe() result.Conditions {
	reading := cuda.Read(g.info.UUID)
	return result.Conditions{
		LowestCoreMHz:  reading.CoreMHz,
		HighestCoreMHz: reading.CoreMHz,
		MemoryMHz:      reading.MemoryMHz,
		Throttling:     reading.Slowdowns,
		OtherProcesses: max(reading.Processes-1, 0),
	}
}

// Close implements Device.
func (*GPU) Close() error {
	runtime.UnlockOSThread()
	return nil
}

// Alloc implements Device.
func (g *GPU) Alloc(bytes int64) (Buffer, error) {
	pointer, err := g.driver.Alloc(bytes)
	if err != nil {
		return Buffer{}, Error{fmt.Errorf("allocating %d bytes on the GPU: %w", bytes, err)}
	}
	g.meter.Allocated(bytes)
	return Buffer{size: bytes, pointer: pointer}, nil
}

// Free implements Device.
func (g *GPU) Free(b Buffer) error {
	g.meter.Freed(b.size)
	return cmp.Or(g.driver.SyncStream(g.stream), g.driver.Free(b.pointer))
}

// FreeMemory implements Device.
func (g *GPU) FreeMemory() (int64, error) { return g.driver.FreeMemory() }

// Meter implements Device.
func (g *GPU) Meter() *memstat.Meter { return &g.meter }

// Write implements Device. The driver orders its plain copies with a blocking stream such as ours.
func (g *GPU) Write(dst Buffer, src []byte) error {
	return g.driver.Upload(dst.Slice(0, int64(len(src))).pointer, src)
}

// Read implements Device.
func (g *GPU) Read(dst []byte, src Buffer) error {
	return g.driver.Download(dst[:src.size], src.pointer)
}

// Copy implements Device.
func (g *GPU) Copy(dst, src Buffer) error {
	return g.driver.Copy(dst.Slice(0, src.size).pointer, src.pointer, src.size, g.stream)
}

// Set implements Device.
func (g *GPU) Set(dst Buffer, value byte) error {
	return g.driver.Set(dst.pointer, value, dst.size, g.stream)
}

// Compare implements Device.
func (g *GPU) Compare(a, b Buffer) (Mismatches, error) {
	// Under racecheck even an idle block is slow, and verify compares hundreds of small buffers.
	comparer := g.Strided(Kernel{CommonModule, "compare_bytes"})
	comparer.Grid.X = min(comparer.Grid.X, a.size/(16*comparer.Threads)+1)
	return g.Tally(comparer, a, b.Slice(0, a.size), a.size)
}

// Tally runs a comparer, whose last argument is the Tally of kernels/common/tally.cuh.
func (g *GPU) Tally(comparer Launch, args ...any) (Mismatches, error) {
	tally := []uint64{0, math.MaxUint64}
	if err := g.Write(g.tally, tensor.View[byte](tally)); err != nil {
		return Mismatches{}, err
	}
	if err := g.Launch(comparer, append(args, g.tally)...); err != nil {
		return Mismatches{}, err
	}
	err := g.Read(tensor.View[byte](tally), g.tally)
	return Mismatches{int64(tally[0]), int64(tally[1])}, err
}

// Touch implements Device.
func (g *GPU) Touch(b Buffer) error {
	vectors := b.size / 16
	return g.Launch(Covering(Kernel{CommonModule, "floor_read_4"}, vectors, 256, 4), b, vectors)
}

// Do implements Device.
func (g *GPU) Do(work func() error) error {
	return cmp.Or(work(), g.driver.SyncStream(g.stream))
}
