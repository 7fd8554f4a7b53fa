package device

import (
	"fmt"
	"maps"
	"math"
	"runtime"

	"github.com/fp4bench/fp4bench/internal/gpu/cuda"
	"github.com/fp4bench/fp4bench/internal/gpu/launch"
	"github.com/fp4bench/fp4bench/internal/memstat"
	"github.com/fp4bench/fp4bench/internal/result"
	"github.com/fp4bench/fp4bench/internal/tensor"
	"github.com/fp4bench/fp4bench/kernels"
)

// GPU is a CUDA device with one stream.
type GPU struct {
	driver *cuda.Driver
	gpuDescription
	meter  memstat.Meter
	stream cuda.Stream
	timer  gpuTimer
	tally  Buffer

	modules   map[string]cuda.Module
	functions map[kernels.Kernel]*Function
}

// opened keeps each GPU's context and modules for the life of the process, as they are slow to make.
var opened = map[int]*GPU{}

// OpenGPU locks the calling goroutine to its OS thread until Close, as the current CUDA context is per thread.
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
		g := &GPU{driver: driver, modules: map[string]cuda.Module{}, functions: map[kernels.Kernel]*Function{}}
		if err := g.setUp(ordinal); err != nil {
			return nil, err
		}
		opened[ordinal] = g
	}
	return opened[ordinal], nil
}

func (g *GPU) setUp(ordinal int) (err error) {
	g.gpuDescription, err = describeGPU(g.driver, ordinal)
	if err != nil {
		return err
	}
	g.stream, err = g.driver.NewStream()
	if err != nil {
		return err
	}
	g.timer, err = newGPUTimer(g.driver)
	if err != nil {
		return err
	}
	g.tally, err = g.Alloc(16)
	if err != nil {
		return err
	}
	g.facts.Arch, err = g.Arch("harness")
	g.info.KernelArch = g.facts.Arch
	if err != nil || g.facts.Arch < launch.Hopper {
		return err
	}
	return g.countClusterSMs()
}

func (g *GPU) countClusterSMs() error {
	for _, probe := range g.facts.ClusterProbes() {
		f, err := g.Function(probe.Kernel)
		if err != nil {
			return err
		}
		if err := f.allowSharedBytes(probe.SharedBytes); err != nil {
			return err
		}
		g.facts.ClusterSMs[probe.Cluster.X] = probe.Cluster.X * g.driver.ClustersAtOnce(f.handle, probe.Config)
	}
	return nil
}

// Facts implements Launcher.
func (g *GPU) Facts() launch.GPU { return g.facts }

// Stream is the stream that all work goes to, for libraries that launch their own kernels.
func (g *GPU) Stream() cuda.Stream { return g.stream }

// Info implements Device.
func (g *GPU) Info() result.Device { return g.info }

// Observe implements Device.
func (g *GPU) Observe() result.Conditions {
	state := cuda.QueryState(g.info.UUID, g.instanceUUID)
	return result.Conditions{
		LowestCoreMHz:     state.CoreMHz,
		HighestCoreMHz:    state.CoreMHz,
		MemoryMHz:         state.MemoryMHz,
		Throttling:        state.Slowdowns,
		ThrottlingUnknown: state.SlowdownsUnknown,
		OtherProcesses:    max(state.Processes-1, 0),
	}
}

// Close implements Device.
func (*GPU) Close() error {
	runtime.UnlockOSThread()
	return nil
}

// Relinquish destroys this process's context, so that another process can have a GPU that is in
// exclusive-process mode. Only Info and Close work after it.
func (g *GPU) Relinquish() error {
	delete(opened, g.info.Index)
	return g.driver.DestroyContext(g.info.Index)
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
	if err := g.driver.SyncStream(g.stream); err != nil {
		return err
	}
	return g.driver.Free(b.pointer)
}

// FreeMemory implements Device. On an integrated GPU it asks the OS, because the driver counts the reclaimable page
// cache as used.
func (g *GPU) FreeMemory() (int64, error) {
	if g.integrated {
		return HostMemory()
	}
	return g.driver.FreeMemory()
}

// SharesHostMemory implements Device.
func (g *GPU) SharesHostMemory() bool { return g.integrated }

// Meter implements Device.
func (g *GPU) Meter() *memstat.Meter { return &g.meter }

// Write implements Device.
func (g *GPU) Write(dst Buffer, src []byte) error {
	return g.driver.Upload(dst.Slice(0, int64(len(src))).pointer, src, g.stream)
}

// Read implements Device. A synchronous copy is ordered with our stream, because that is a blocking stream.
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

// Tally implements Launcher.
func (g *GPU) Tally(buffers Buffers, comparers ...launch.Launch) (Mismatches, error) {
	tally := []uint64{0, math.MaxUint64}
	if err := g.Write(g.tally, tensor.View[byte](tally)); err != nil {
		return Mismatches{}, err
	}
	buffers = maps.Clone(buffers)
	buffers[launch.Mismatches.Operand] = g.tally
	if err := g.Launch(buffers, comparers...); err != nil {
		return Mismatches{}, err
	}
	err := g.Read(tensor.View[byte](tally), g.tally)
	return Mismatches{int64(tally[0]), int64(tally[1])}, err
}

// Touch implements Device.
func (g *GPU) Touch(b Buffer) error {
	return g.Launch(Buffers{"touched": b}, launch.Touch(kernels.At("touched"), b.size))
}

// Do implements Device. It waits even for work that failed halfway, which may have queued some kernels.
func (g *GPU) Do(work func() error) error {
	workErr := work()
	syncErr := g.driver.Synchronize()
	if workErr != nil {
		return workErr
	}
	return syncErr
}
