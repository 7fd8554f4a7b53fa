package isolate

import (
	"context"

	"github.com/fp4bench/fp4bench/internal/gpu/device"
)

// inProcess takes a worker's place.
type inProcess struct {
	Runner
	dev     device.Device
	kernel  Kernel
	loadErr error
}

func (p *inProcess) ask(_ context.Context, m message) reply {
	if p.kernel == nil && p.loadErr == nil {
		p.kernel, p.loadErr = p.InProcess(m.Kernel)
	}
	if p.loadErr != nil {
		return reply{Failure: p.loadErr.Error()}
	}
	return m.carryOut(p.dev, p.kernel, p.Overrun)
}

func (*inProcess) close() {}
