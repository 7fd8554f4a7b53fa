package device

import (
	"cmp"
	"errors"
	"slices"

	"github.com/ianlancetaylor/demangle"

	"github.com/fp4bench/fp4bench/internal/gpu/cuda"
	"github.com/fp4bench/fp4bench/internal/gpu/launch"
	"github.com/fp4bench/fp4bench/internal/result"
	"github.com/fp4bench/fp4bench/internal/tensor"
)

// Inspection describes the CUDA graph that some work is captured into.
type Inspection struct {
	// Queued is the number of graph nodes, such as kernels, memcpys and memsets.
	Queued   int
	Launches []result.Launch
	// Persisting says that a launch has a persisting-L2 window.
	Persisting bool
	// Allocations maps the base address of each allocation that a kernel argument points into to its size. The
	// capturer's pool is left out.
	Allocations map[cuda.Pointer]int64
}

// Inspect captures work into a CUDA graph and reads its nodes, without running it. The capturer may be nil.
func (g *GPU) Inspect(capturer Capturer, work func() error) (_ Inspection, err error) {
	captured, err := g.capture(capturer, work)
	if err != nil {
		return Inspection{}, err
	}
	defer func() { err = errors.Join(err, captured.Release()) }()
	nodes, err := captured.Graph.Nodes()
	if err != nil {
		return Inspection{}, err
	}
	found := Inspection{Queued: len(nodes), Allocations: map[cuda.Pointer]int64{}}
	for _, node := range nodes {
		if !node.IsKernel() {
			continue
		}
		call, err := node.Call()
		if err != nil {
			return Inspection{}, err
		}
		described, err := g.describeCall(call)
		if err != nil {
			return Inspection{}, err
		}
		found.addLaunch(described)
		found.Persisting = found.Persisting || node.HasPersistingWindow()
		g.findAllocations(call, captured.Pool, found.Allocations)
	}
	return found, nil
}

func (g *GPU) findAllocations(call cuda.KernelCall, pool []Buffer, found map[cuda.Pointer]int64) {
	for _, argument := range call.Arguments {
		// Any 64-bit word of a struct may be a pointer. Other values hardly ever equal an allocated address.
		for _, word := range tensor.View[uint64](argument) {
			address := cuda.Pointer(word)
			pooled := slices.ContainsFunc(pool, func(b Buffer) bool { return b.pointer <= address && address < b.pointer+cuda.Pointer(b.size) })
			base, bytes, isAddress := g.driver.AllocationAt(address)
			if isAddress && !pooled {
				found[base] = bytes
			}
		}
	}
}

func (g *GPU) describeCall(call cuda.KernelCall) (result.Launch, error) {
	takes, localBytes, err := call.Function.Resources()
	if err != nil {
		return result.Launch{}, err
	}
	// A library's template arguments can run to thousands of characters.
	const longestName = 8 // as a power of two
	name := demangle.Filter(call.Function.Symbol(), demangle.NoParams, demangle.MaxLength(longestName))
	described := g.facts.Describe(takes, call.Config)
	described.Kernel, described.LocalBytes = cmp.Or(name, "unnamed"), localBytes
	return described, nil
}

// addLaunch merges identical launches into one entry with a count.
func (i *Inspection) addLaunch(l result.Launch) {
	for at, earlier := range i.Launches {
		earlier.Count = l.Count
		if earlier == l {
			i.Launches[at].Count++
			return
		}
	}
	i.Launches = append(i.Launches, l)
}

// Profiled marks work as what a profiler should record.
func (g *GPU) Profiled(work func() error) error { return g.driver.Profiled(work) }

// ResetPersistingL2 resets all persisting L2 lines to normal.
func (g *GPU) ResetPersistingL2() error {
	if g.facts.Capability == launch.Turing {
		return nil // Turing has no persisting L2
	}
	return g.driver.ResetPersistingL2()
}

// MemoryTaken is the drop in the GPU's free memory across work, whoever allocates. It is 0 where the drop cannot be
// attributed to this process: on a GPU with other processes, or on an integrated one.
func (g *GPU) MemoryTaken(work func() error) (int64, error) {
	before, err := g.driver.FreeMemory()
	if err != nil {
		return 0, err
	}
	if err := work(); err != nil {
		return 0, err
	}
	after, err := g.driver.FreeMemory()
	if err != nil || after == before || g.integrated || g.Observe().OtherProcesses > 0 {
		return 0, err
	}
	return before - after, nil
}
