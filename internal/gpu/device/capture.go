package device

import "github.com/fp4bench/fp4bench/internal/gpu/cuda"

// Capturer turns what work puts on the stream into a graph, without running it. Work that allocates needs
// the capturer of its own allocator.
type Capturer func(work func() error) (Captured, error)

// Captured is a graph, and what its maker asks of whoever replays it.
type Captured struct {
	Graph cuda.Graph
	// Pool is the memory that its maker's allocator manages, and accounts for itself.
	Pool []Buffer
	// Replayed, if set, follows each replay, outside the timing.
	Replayed func() error
	// Release frees the graph, and any memory that its replays use.
	Release func() error
}

// capture uses the driver where there is no capturer.
func (g *GPU) capture(capturer Capturer, work func() error) (Captured, error) {
	if capturer != nil {
		return capturer(work)
	}
	graph, err := g.driver.Capture(g.stream, work)
	return Captured{Graph: graph, Release: graph.Destroy}, err
}
