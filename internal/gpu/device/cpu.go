package device

import (
	"cmp"
	"fmt"
	"runtime"
	"sync"
	"sync/atomic"

	"github.com/KimMachineGun/automemlimit/memlimit"
	"github.com/edsrzf/mmap-go"
	"github.com/klauspost/cpuid/v2"
	"github.com/shirou/gopsutil/v4/mem"

	"github.com/fp4bench/fp4bench/internal/memstat"
	"github.com/fp4bench/fp4bench/internal/parallel"
	"github.com/fp4bench/fp4bench/internal/result"
	"github.com/fp4bench/fp4bench/internal/tensor"
)

// CPUGrain is the smallest number of bytes worth handing to another core.
const CPUGrain = 64 << 10

// CPU runs variants in Go on all cores.
type CPU struct {
	meter memstat.Meter
	sink  atomic.Uint64 // keeps Touch's reads alive
}

// NewCPU opens the CPU device.
func NewCPU() *CPU { return &CPU{} }

// HostMemory is the bytes that this process can still use, within any container's limit.
func HostMemory() (int64, error) {
	system, err := mem.VirtualMemory()
	if err != nil {
		return 0, err
	}
	if limit, err := memlimit.FromCgroup(); err == nil {
		return int64(min(limit, system.Available)), nil
	}
	return int64(system.Available), nil
}

// Info reports the sum of the cores' private L2 as the cache. The L3 is left out, as other tenants share it.
func (*CPU) Info() result.Device {
	cores := runtime.GOMAXPROCS(0)
	info := result.Device{
		Kind:       result.CPU,
		Name:       cmp.Or(cpuid.CPU.BrandName, runtime.GOARCH),
		Processors: cores,
		CacheBytes: int64(max(cpuid.CPU.Cache.L2*cores, 1<<20)),
	}
	if system, err := mem.VirtualMemory(); err == nil {
		info.MemoryBytes = int64(system.Total)
	}
	return info
}

// Observe has nothing to read on a CPU.
func (*CPU) Observe() result.Conditions { return result.Conditions{} }

// Close implements Device.
func (*CPU) Close() error { return nil }

// Alloc maps memory outside Go's heap, so that Free returns it at once, as a GPU does.
func (c *CPU) Alloc(size int64) (Buffer, error) {
	memory, err := mmap.MapRegion(nil, int(size), mmap.COPY, mmap.ANON, 0)
	if err != nil {
		return Buffer{}, Error{fmt.Errorf("allocating %d bytes of host memory: %w", size, err)}
	}
	c.meter.Allocated(size)
	return Buffer{size: size, host: memory}, nil
}

// Free implements Device.
func (c *CPU) Free(b Buffer) error {
	c.meter.Freed(b.size)
	memory := mmap.MMap(b.host)
	return memory.Unmap()
}

// FreeMemory implements Device.
func (*CPU) FreeMemory() (int64, error) { return HostMemory() }

// SharesHostMemory implements Device.
func (*CPU) SharesHostMemory() bool { return true }

// Meter implements Device.
func (c *CPU) Meter() *memstat.Meter { return &c.meter }

// Write implements Device.
func (c *CPU) Write(dst Buffer, src []byte) error {
	return c.Copy(dst, Buffer{size: int64(len(src)), host: src})
}

// Read implements Device.
func (*CPU) Read(dst []byte, src Buffer) error {
	copy(dst[:src.size], src.host)
	return nil
}

// Copy implements Device.
func (*CPU) Copy(dst, src Buffer) error {
	parallel.For(src.size, CPUGrain, func(start, end int64) { copy(dst.host[start:end], src.host[start:end]) })
	return nil
}

// Set implements Device.
func (*CPU) Set(dst Buffer, value byte) error {
	for filled := copy(dst.host, []byte{value}); filled < len(dst.host); filled *= 2 {
		copy(dst.host[filled:], dst.host[:filled])
	}
	return nil
}

// FindMismatches calls wrong for every index below n, on all cores.
func FindMismatches(n int64, wrong func(index int64) bool) Mismatches {
	var all Mismatches
	var lock sync.Mutex
	parallel.For(n, CPUGrain, func(start, end int64) {
		var found Mismatches
		for i := start; i < end; i++ {
			if wrong(i) {
				found.Add(i)
			}
		}
		lock.Lock()
		defer lock.Unlock()
		all.Merge(found)
	})
	return all
}

// Touch implements Device. It reads one word of every cache line.
func (c *CPU) Touch(b Buffer) error {
	words := tensor.View[uint64](b.host)
	parallel.For(int64(len(words)), CPUGrain/8, func(start, end int64) {
		var sum uint64
		for i := start; i < end; i += 8 {
			sum += words[i]
		}
		c.sink.Add(sum)
	})
	return nil
}

// Do implements Device. It turns a panic, the CPU's equivalent of a kernel fault, into an error.
func (*CPU) Do(work func() error) (err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("crashed: %v", cause)
		}
	}()
	return work()
}

// Record implements Device.
func (c *CPU) Record(s Sample) (Recording, error) { return cpuRecording{c, s}, nil }

type cpuRecording struct {
	cpu *CPU
	Sample
}

func (r cpuRecording) Time() (float64, error) {
	if err := r.cpu.Do(r.run(0, r.LeadIn)); err != nil {
		return 0, err
	}
	if r.Between == nil {
		ns, err := WallTime(func() error { return r.cpu.Do(r.run(r.LeadIn, r.Passes)) })
		return ns / float64(r.Passes), err
	}
	var total float64
	for pass := range r.Passes {
		if err := r.Between(); err != nil {
			return 0, err
		}
		ns, err := WallTime(func() error { return r.cpu.Do(r.run(r.LeadIn+pass, 1)) })
		if err != nil {
			return 0, err
		}
		total += ns
	}
	return total / float64(r.Passes), nil
}

func (cpuRecording) Close() error { return nil }
