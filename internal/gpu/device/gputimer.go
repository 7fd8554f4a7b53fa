package device

import (
	"errors"
	"sync/atomic"
	"time"

	"github.com/fp4bench/fp4bench/internal/gpu/cuda"
	"github.com/fp4bench/fp4bench/internal/gpu/launch"
	"github.com/fp4bench/fp4bench/kernels"
)

// holdLimit is far longer than the host needs to queue a graph and two events.
const holdLimit = 20 * time.Millisecond

// gpuTimer times a CUDA graph between two events. A spinning kernel blocks the stream until the graph and both events
// are enqueued, so the GPU never waits for the host inside the timed span.
type gpuTimer struct {
	start, stop      cuda.Event
	released         *uint32
	releasedOnDevice cuda.Pointer
}

func newGPUTimer(driver *cuda.Driver) (t gpuTimer, err error) {
	t.start, err = driver.NewEvent()
	if err != nil {
		return t, err
	}
	t.stop, err = driver.NewEvent()
	if err != nil {
		return t, err
	}
	t.released, t.releasedOnDevice, err = driver.MappedWord()
	return t, err
}

// Record implements Device.
func (g *GPU) Record(s Sample) (Recording, error) {
	r := &gpuRecording{gpu: g, Sample: s}
	if err := r.captureAll(); err != nil {
		return nil, errors.Join(err, r.Close())
	}
	return r, nil
}

// gpuRecording is a sample captured as CUDA graphs. Stopping the clock between passes would cost more than a pass, so
// Between is timed with the passes, then alone, and subtracted.
type gpuRecording struct {
	gpu *GPU
	Sample
	leadIn, timed, onlyBetween cuda.Replay // 0 where there is none
	graphs                     []Captured
}

func (r *gpuRecording) captureAll() (err error) {
	if r.LeadIn > 0 {
		r.leadIn, err = r.instantiate(r.Capturer, r.run(0, r.LeadIn))
		if err != nil {
			return err
		}
	}
	if r.Between == nil {
		r.timed, err = r.instantiate(r.Capturer, r.run(r.LeadIn, r.Passes))
		return err
	}
	interleaved := Sample{Run: func(pass int64) error {
		if err := r.Between(); err != nil {
			return err
		}
		return r.Run(pass)
	}}
	r.timed, err = r.instantiate(r.Capturer, interleaved.run(r.LeadIn, r.Passes))
	if err != nil {
		return err
	}
	r.onlyBetween, err = r.instantiate(nil, Sample{Run: func(int64) error { return r.Between() }}.run(0, r.Passes))
	return err
}

func (r *gpuRecording) instantiate(capturer Capturer, work func() error) (cuda.Replay, error) {
	captured, err := r.gpu.capture(capturer, work)
	if err != nil {
		return 0, err
	}
	r.graphs = append(r.graphs, captured)
	if r.NoPersisting {
		if err := removeWindows(captured.Graph); err != nil {
			return 0, err
		}
	}
	return captured.Graph.Instantiate(r.gpu.stream)
}

func removeWindows(graph cuda.Graph) error {
	nodes, err := graph.Nodes()
	if err != nil {
		return err
	}
	for _, node := range nodes {
		if node.IsKernel() && node.HasPersistingWindow() {
			if err := node.RemoveWindow(); err != nil {
				return err
			}
		}
	}
	return nil
}

func (r *gpuRecording) Time() (float64, error) {
	ns, err := r.gpu.time(r.leadIn, r.timed)
	if err != nil {
		return 0, err
	}
	for _, graph := range r.graphs {
		if graph.Replayed == nil {
			continue
		}
		if err := graph.Replayed(); err != nil {
			return 0, err
		}
	}
	if r.onlyBetween == 0 {
		return ns / float64(r.Passes), nil
	}
	between, err := r.gpu.time(0, r.onlyBetween)
	return max((ns-between)/float64(r.Passes), 1), err
}

func (r *gpuRecording) Close() (err error) {
	for _, replay := range []cuda.Replay{r.leadIn, r.timed, r.onlyBetween} {
		if replay != 0 {
			err = errors.Join(err, replay.Destroy())
		}
	}
	for _, graph := range r.graphs {
		err = errors.Join(err, graph.Release())
	}
	return err
}

// time returns the nanoseconds that the timed graph takes, launched right after the lead-in graph, if there is one.
func (g *GPU) time(leadIn, timed cuda.Replay) (float64, error) {
	t := g.timer
	err := g.Do(func() error {
		atomic.StoreUint32(t.released, 0)
		defer atomic.StoreUint32(t.released, 1)
		word := Buffers{"released": BufferAt(t.releasedOnDevice, 4)}
		if err := g.Launch(word, launch.HoldStream(kernels.At("released"), holdLimit)); err != nil {
			return err
		}
		if leadIn != 0 {
			if err := leadIn.Launch(g.stream); err != nil {
				return err
			}
		}
		if err := g.driver.RecordEvent(t.start, g.stream); err != nil {
			return err
		}
		if err := timed.Launch(g.stream); err != nil {
			return err
		}
		return g.driver.RecordEvent(t.stop, g.stream)
	})
	if err != nil {
		return 0, err
	}
	milliseconds, err := g.driver.ElapsedMilliseconds(t.start, t.stop)
	return float64(milliseconds) * 1e6, err
}
