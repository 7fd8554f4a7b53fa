package isolate

import (
	"context"

	"github.com/fp4bench/fp4bench/internal/gpu/device"
	"github.com/fp4bench/fp4bench/internal/workload"
)

// inProcess is a server that runs the kernel in this process, for a profiler.
type inProcess struct {
	Runner
	dev     device.Device
	kernel  workload.UserKernel
	loaded  Kernel
	loadErr error
}

func (p *inProcess) ask(_ context.Context, m message) reply {
	if p.loaded == nil && p.loadErr == nil {
		p.loaded, p.loadErr = p.InProcess(p.kernel)
	}
	if p.loadErr != nil {
		return reply{Failure: p.loadErr.Error()}
	}
	return m.carryOut(p.dev, p.loaded, p.Overrun)
}

func (*inProcess) close() {}
