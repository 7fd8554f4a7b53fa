package launch_test

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"math"

	"github.com/fp4bench/fp4bench/internal/gpu/device"
	"github.com/fp4bench/fp4bench/internal/gpu/launch"
	"github.com/fp4bench/fp4bench/internal/result"
	"github.com/fp4bench/fp4bench/internal/tensor"
	"github.com/fp4bench/fp4bench/kernels"
)

// fakeGPU has facts and no memory. It checks each launch against the manifest, and runs none.
type fakeGPU struct {
	device.Device // nil: nothing else may be asked of it
	facts         launch.GPU
	launches      []launch.Launch
}

func (g *fakeGPU) Facts() launch.GPU { return g.facts }

func (g *fakeGPU) Info() result.Device {
	return result.Device{Kind: result.CUDA, KernelArch: g.facts.Arch, Processors: int(g.facts.SMs), CacheBytes: g.facts.CacheBytes}
}

func (*fakeGPU) Alloc(bytes int64) (device.Buffer, error) { return device.BufferAt(256, bytes), nil }
func (*fakeGPU) Free(device.Buffer) error                 { return nil }
func (*fakeGPU) Write(device.Buffer, []byte) error        { return nil }
func (*fakeGPU) Read([]byte, device.Buffer) error         { return nil }
func (*fakeGPU) Copy(_, _ device.Buffer) error            { return nil }
func (*fakeGPU) Set(device.Buffer, byte) error            { return nil }

func (g *fakeGPU) Tally(buffers device.Buffers, comparers ...launch.Launch) (device.Mismatches, error) {
	buffers = maps.Clone(buffers)
	buffers[launch.Mismatches.Operand] = device.BufferAt(256, 16)
	return device.Mismatches{}, g.Launch(buffers, comparers...)
}

func (g *fakeGPU) Launch(buffers device.Buffers, launches ...launch.Launch) error {
	for _, l := range launches {
		if _, err := l.Encode(buffers.Address, checkMap); err != nil {
			return err
		}
		if err := g.fits(l); err != nil {
			return fmt.Errorf("%+v: %w", l, err)
		}
	}
	g.launches = append(g.launches, launches...)
	return nil
}

func (g *fakeGPU) fits(l launch.Launch) error {
	takes := g.facts.Resources(l.Kernel)
	switch {
	case takes.Registers == 0:
		return errors.New("it has no build for this GPU")
	case l.Block.Count() > cmp.Or(takes.MaxThreads, launch.MaxBlockThreads):
		return errors.New("its block passes the launch bound")
	case l.SharedBytes+takes.StaticSharedBytes > g.facts.SharedBytesPerBlock || g.facts.Wave(l) == 0:
		return errors.New("its block does not fit an SM")
	case l.Grid.X > math.MaxInt32 || max(l.Grid.Y, l.Grid.Z) > math.MaxUint16 || min(l.Grid.X, l.Grid.Y, l.Grid.Z) < 0:
		return errors.New("its grid is out of range")
	case max(l.Grid.X, 1)%max(l.Cluster.X, 1) != 0 || max(l.Grid.Y, 1)%max(l.Cluster.Y, 1) != 0 || l.Cluster.Count() > kernels.MaxClusterBlocks:
		return errors.New("its cluster does not suit its grid")
	case (l.PDL || l.Cluster.Count() > 1) && g.facts.Arch < launch.Hopper:
		return errors.New("it needs Hopper")
	}
	return nil
}

// checkMap has the driver's rules for a tensor map, and ours: boxes of activations share their rows evenly.
func checkMap(m kernels.TensorMap, address uint64) ([]byte, error) {
	if address%kernels.VectorBytes != 0 || m.RowBytes%kernels.VectorBytes != 0 || min(m.Rows, m.RowBytes, m.BoxRows) < 1 || m.BoxRows > 256 {
		return nil, fmt.Errorf("the driver would refuse %+v", m)
	}
	boxes, isActivations := tensor.CeilDiv(m.Rows, m.BoxRows), m.RowBytes > kernels.LineBytes && m.Start.Operand != "output"
	if past := boxes*m.BoxRows - m.Rows; isActivations && past >= boxes {
		return nil, fmt.Errorf("the boxes of %+v run %d rows past its last", m, past)
	}
	return nil, nil
}
