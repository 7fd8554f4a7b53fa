package device

import "github.com/fp4bench/fp4bench/internal/gpu/cuda"

// Capturer captures work into a CUDA graph, without running it. Work that allocates, as PyTorch code does, needs a
// capturer from its own allocator.
type Capturer func(work func() error) (Captured, error)

// Captured is a CUDA graph, with the hooks that its capturer needs called.
type Captured struct {
	Graph cuda.Graph
	// Pool is the memory that the capturer's allocator manages, and accounts for itself.
	Pool []Buffer
	// Replayed, if set, is called after each replay, outside the timing.
	Replayed func() error
	// Release frees the graph, and any memory that its replays use.
	Release func() error
}

// capture falls back to the driver's stream capture if capturer is nil.
func (g *GPU) capture(capturer Capturer, work func() error) (Captured, error) {
	if capturer != nil {
		return capturer(work)
	}
	graph, err := g.driver.Capture(g.stream, work)
	return Captured{Graph: graph, Release: graph.Destroy}, err
}
