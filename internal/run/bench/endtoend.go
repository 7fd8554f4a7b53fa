package bench

import (
	"context"
	"time"

	"github.com/fp4bench/fp4bench/internal/gpu/device"
	"github.com/fp4bench/fp4bench/internal/result"
)

// endToEndSampler times allocating, cloning, running and waiting by the wall clock. Freeing is not timed.
type endToEndSampler struct {
	job      *job
	entry    *entry
	operands device.Buffers
}

// untimedStart is the number of untimed passes that start a turn. On an H100, freeing a pass's memory slows the
// next two, so without them a variant would pay for the one before it.
const untimedStart = 3

func (s *endToEndSampler) beginTurn() error {
	for range untimedStart {
		_, ran, err := s.sample()
		if err != nil {
			return err
		}
		if s.entry.userKernel {
			if _, err := s.job.judge(s.entry, ran, false); err != nil {
				return err
			}
		}
	}
	return nil
}

// sample does not poison the outputs: they are allocated inside the timed region, and stale contents cannot match
// a new input.
func (s *endToEndSampler) sample() (float64, series, error) {
	j, e := s.job, s.entry
	passes := e.nextPasses(1)
	sources, err := j.draw(e.plan(), passes)
	if err != nil {
		return 0, series{}, err
	}
	if err := s.endTurn(); err != nil {
		return 0, series{}, err
	}
	if err := j.dev.Do(func() error { return j.settleCache(device.Buffer{}) }); err != nil {
		return 0, series{}, err
	}
	ns, err := device.WallTime(func() error {
		return j.watched(e, func() error { return j.dev.Do(func() error { return j.runFresh(e, sources, s.operands) }) })
	})
	if err != nil {
		return 0, series{}, err
	}
	if err := e.collect(); err != nil {
		return 0, series{}, err
	}
	var unguarded layout
	for _, o := range e.plan().Operands {
		unguarded.ofPass = append(unguarded.ofPass, placed{Operand: o, pieces: s.operands[o.Name].Split(1)})
	}
	return ns, e.series(unguarded, sources, passes, timedPass), nil
}

func (j *job) runFresh(e *entry, sources, operands device.Buffers) error {
	if err := j.allocFresh(e.plan(), sources, operands); err != nil {
		return err
	}
	return e.plan().Run(operands)
}

// freedBytesPerNS sets the pause after a free, in which the driver scrubs the memory. An H100 scrubs a little over
// 500 bytes a nanosecond, and its next allocation waits for what is left.
const freedBytesPerNS = 400

func (s *endToEndSampler) endTurn() error {
	dev := s.job.dev
	held := dev.Meter().Held()
	err := freeAll(dev, s.operands)
	if dev.Info().Kind != result.CPU {
		time.Sleep(time.Duration((held - dev.Meter().Held()) / freedBytesPerNS))
	}
	return err
}

func (s *endToEndSampler) close() error  { return s.endTurn() }
func (*endToEndSampler) shape() rotation { return onePass }

// move has nothing to do, as each pass allocates its own tensors.
func (*endToEndSampler) move(context.Context, int) error { return nil }
