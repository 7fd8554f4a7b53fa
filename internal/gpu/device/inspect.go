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

// Inspection is what some work puts on the stream.
type Inspection struct {
	// Queued counts its launches, copies and fills.
	Queued   int
	Launches []result.Launch
	// Persisting says that a launch has a persisting-L2 window.
	Persisting bool
	// Allocations holds the size of each one that an argument points into, by its start. The capturer's pool is left out.
	Allocations map[cuda.Pointer]int64
}

// Inspect captures work into a graph and reads that, without running it. The capturer may be nil.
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
		// Any word of a struct may be a pointer. A number hardly ever equals an address in use.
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

// addLaunch counts equal launches as one.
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

// ResetPersistingL2 lets go of whatever a kernel has asked the cache to keep.
func (g *GPU) ResetPersistingL2() error {
	if g.facts.Capability == launch.Turing {
		return nil // it keeps nothing
	}
	return g.driver.ResetPersistingL2()
}

// MemoryTaken is how much the GPU's free memory falls while work runs, whoever allocates. It is 0 where
// that says nothing of this process: beside other processes, or in memory that the host shares.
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
