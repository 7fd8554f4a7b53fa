package bench

import (
	"context"
	"errors"
	"slices"

	"github.com/fp4bench/fp4bench/internal/gpu/device"
	"github.com/fp4bench/fp4bench/internal/result"
)

// sampler times one plan in one timing mode. Samplers share the device's memory, so they take turns.
type sampler interface {
	// move relocates the tensors for a round, because a time depends on their addresses.
	move(ctx context.Context, round int) error
	beginTurn() error
	// sample returns the nanoseconds per pass. The series' outputs stay valid until the next call.
	sample() (float64, series, error)
	endTurn() error
	close() error
	shape() rotation
}

const timedPass = "timed pass"

// newSampler has the tensors at a round's addresses. The caller must take a sample before it moves or closes the sampler:
// on Hopper, a graph that never ran adds 0.35 µs to other graphs' launches, even after it is destroyed.
func (j *job) newSampler(e *entry, round int) (sampler, error) {
	if j.options.Timing == result.EndToEndTiming {
		return &endToEndSampler{job: j, entry: e, operands: device.Buffers{}}, nil
	}
	if e.samplePasses == 0 {
		if err := j.chooseSamplePasses(e); err != nil {
			return nil, err
		}
	}
	return j.newKernelSampler(e, e.samplePasses, round)
}

// chooseSamplePasses decides once, from the first plan timed, so that all an entry's plans amortise overhead alike.
func (j *job) chooseSamplePasses(e *entry) error {
	e.samplePasses = j.wantedPasses()
	if j.flushEachPass {
		e.samplePasses = min(e.samplePasses, flushedPasses)
	}
	if e.samplePasses == 1 {
		return nil
	}
	lone, err := j.newKernelSampler(e, 1, 0)
	if err != nil {
		return err
	}
	samples, err := j.turn(context.Background(), e, lone, exactly(2), false)
	if err != nil {
		return errors.Join(err, lone.close())
	}
	e.samplePasses = passesToFill(e.samplePasses, slices.Min(samples))
	return lone.close()
}

// settleCache puts the cache in its state for a sample, whatever drawing and checking left there.
func (j *job) settleCache(used device.Buffer) error {
	// A reset slows the launches that follow it, so only cases with a persisting kernel get one.
	if gpu, onGPU := j.dev.(*device.GPU); onGPU && slices.ContainsFunc(j.entries, func(e *entry) bool { return e.persisting }) {
		if err := gpu.ResetPersistingL2(); err != nil {
			return err
		}
	}
	if j.isCold() {
		used = j.flushed
	}
	if used.Size() == 0 {
		return nil
	}
	return j.dev.Touch(used)
}

func (j *job) timeRecording(e *entry, recording device.Recording) (ns float64, err error) {
	err = j.watched(e, func() error {
		ns, err = recording.Time()
		return err
	})
	if err != nil {
		return 0, err
	}
	return ns, e.collect()
}

// kernelSampler replays recorded passes: a CUDA graph on a GPU.
type kernelSampler struct {
	rotation
	job       *job
	entry     *entry
	layout    layout
	recording device.Recording
}

func (j *job) newKernelSampler(e *entry, passes int64, round int) (*kernelSampler, error) {
	s := &kernelSampler{rotation: j.rotation(e, e.plan(), passes), job: j, entry: e}
	return s, s.record(round)
}

func (s *kernelSampler) move(ctx context.Context, round int) error {
	if err := s.close(); err != nil {
		return err
	}
	if err := s.record(round); err != nil {
		return err
	}
	if s.job.dev.Info().Kind == result.CPU {
		return nil
	}
	// Replay the new graph now, since other entries are timed before its turn. newSampler says why that matters.
	_, err := s.job.turn(ctx, s.entry, s, exactly(1), false)
	return err
}

// record lays the passes out at a round's offset in the arena, and captures them.
func (s *kernelSampler) record(round int) error {
	j, e, plan := s.job, s.entry, s.entry.plan()
	s.layout = j.layOutFrom(shiftOf(round, j.shiftRoom(j.layoutBytes(plan, s.rotation))), plan, s.rotation)
	sample := device.Sample{LeadIn: s.leadIn, Passes: s.passes, NoPersisting: j.isCold(), Capturer: e.capturer(), Run: func(pass int64) error {
		return j.watched(e, func() error { return plan.Run(s.layout.operandsOf(pass)) })
	}}
	if j.flushEachPass {
		sample.Between = func() error { return j.dev.Touch(j.flushed) }
	}
	recording, err := j.dev.Record(sample)
	if err == nil {
		s.recording = recording
	}
	return err
}

func (s *kernelSampler) beginTurn() error { return s.job.load(s.layout) }

func (s *kernelSampler) sample() (float64, series, error) {
	j, e := s.job, s.entry
	ran, err := j.start(e, s.layout, e.nextPasses(s.slots()), timedPass)
	if err != nil {
		return 0, ran, err
	}
	if err := j.settleCache(s.layout.whole); err != nil {
		return 0, ran, err
	}
	ns, err := j.timeRecording(e, s.recording)
	return ns, ran, err
}

func (s *kernelSampler) endTurn() error {
	if s.entry.bound {
		return nil
	}
	return s.job.checkShared(s.layout, timedPass)
}

func (s *kernelSampler) close() error {
	recording := s.recording
	s.recording = nil
	if recording == nil {
		return nil // a move failed
	}
	return recording.Close()
}

func (s *kernelSampler) shape() rotation { return s.rotation }
