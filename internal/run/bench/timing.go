package bench

import (
	"context"
	"errors"
	"math"
	"slices"
	"time"

	"github.com/fp4bench/fp4bench/internal/result"
	"github.com/fp4bench/fp4bench/internal/result/stats"
	"github.com/fp4bench/fp4bench/internal/tensor"
)

// time autotunes, warms up and times the variants and the bounds, and fills in their rows.
func (j *job) time(ctx context.Context) error {
	if j.options.Timing == result.EndToEndTiming {
		if err := j.free(&j.arena); err != nil {
			return err
		}
	}
	if err := j.each(ctx, j.live(), j.getReady); err != nil {
		return err
	}
	if err := j.timeRounds(ctx); err != nil {
		return err
	}
	if err := j.summarise(ctx); err != nil {
		return err
	}
	if err := j.closeSamplers(); err != nil {
		return err
	}
	if j.arena.Size() == 0 {
		var err error
		j.arena, err = j.dev.Alloc(max(j.arenaBytes(), 1))
		if err != nil {
			return err
		}
	}
	return j.checkChosenPlans(ctx)
}

// checkChosenPlans makes a row's notes and dump those of the plan that autotuning chose.
func (j *job) checkChosenPlans(ctx context.Context) error {
	tried := slices.DeleteFunc(j.live(), func(e *entry) bool { return e.bound || len(e.configurations) == 1 })
	return j.each(ctx, tried, j.checkFirstPass)
}

// turn takes consecutive samples of one entry until the rule holds. It checks every pass whose time is reported,
// and every pass of a user kernel.
func (j *job) turn(ctx context.Context, e *entry, s sampler, enough rule, reported bool) (samples []float64, err error) {
	if err := s.beginTurn(); err != nil {
		_ = s.endTurn() // the first error says more
		return nil, err
	}
	checked := !e.bound && (reported || e.userKernel)
	for start := time.Now(); !enough(samples, time.Since(start)); {
		ns, err := j.takeSample(ctx, e, s, checked)
		if err != nil {
			_ = s.endTurn() // the first error says more
			return nil, err
		}
		samples = append(samples, math.Round(ns*100)/100)
	}
	return samples, s.endTurn()
}

func (j *job) takeSample(ctx context.Context, e *entry, s sampler, checked bool) (float64, error) {
	if err := ctx.Err(); err != nil {
		return 0, err
	}
	ns, ran, err := s.sample()
	if err != nil || !checked {
		return ns, err
	}
	_, err = j.judge(e, ran, false)
	return ns, err
}

// getReady chooses the entry's fastest plan and warms it up.
func (j *job) getReady(ctx context.Context, e *entry) error {
	j.progress(0, e.row.Variant)
	if len(e.configurations) > 1 {
		if err := j.autotune(ctx, e); err != nil {
			return err
		}
		if err := j.concludeSweep(ctx, e); err != nil {
			return err
		}
	}
	s, err := j.newSampler(e, 0)
	if err != nil {
		return err
	}
	e.sampler = s
	enough := warmedUp
	if passes := j.options.Warmup; passes != nil {
		enough = exactly(tensor.CeilDiv(*passes, int(s.shape().passes)))
	}
	_, err = j.turn(ctx, e, s, enough, false)
	return err
}

func (j *job) summarise(ctx context.Context) error {
	timed := slices.DeleteFunc(j.live(), func(e *entry) bool { return e.bound })
	for _, e := range timed {
		t := &e.row.Timing
		t.MedianNS, t.MeanNS = stats.Median(t.SamplesNS), stats.Mean(t.SamplesNS)
		t.FloorNS, t.FloorConfig = stats.Median(j.floor.row.SamplesNS), j.floor.plan().Config
		if j.compute != nil {
			t.ComputeBoundNS = stats.Median(j.compute.row.SamplesNS) * j.computeBound.Operations / j.computeBound.PlanOperations
		}
		shape := e.sampler.shape()
		t.PassesPerSample, t.Copies = int(shape.passes), int(shape.copies)
		tooSmall := maxPasses*j.touchedBytes(e, e.plan()) < leadInFactor*j.dev.Info().CacheBytes
		t.CacheFlushed = j.flushEachPass || j.isCold() && tooSmall
		for _, operand := range e.plan().Operands {
			t.PrepareNS += j.prepareNS[operand.Source]
		}
	}
	return j.rejectImpossibleTimes(ctx, timed)
}

func (j *job) closeSamplers() (err error) {
	for _, e := range j.withBounds() {
		if e.sampler != nil {
			err = errors.Join(err, e.sampler.close())
			e.sampler = nil
		}
	}
	return err
}
