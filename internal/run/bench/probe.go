package bench

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/fp4bench/fp4bench/internal/gpu/device"
	"github.com/fp4bench/fp4bench/internal/result"
	"github.com/fp4bench/fp4bench/internal/workload"
	"github.com/fp4bench/fp4bench/internal/workload/synth"
)

// The extra checks of a user kernel, before it is timed.
const (
	// loneCalls run one by one on the same addresses, as state can make a later one wrong.
	// verify's cases with special data need fewer, as its ordinary ones find such state.
	loneCalls, loneCallsOnSpecialData = 16, 4
	// A kernel that will be timed gets enduranceCalls more, within a time budget, to expose rare faults.
	enduranceCalls  = 256
	enduranceBudget = 10 * time.Second

	// ownShare is the fraction of the bytes moved below which a kernel's own memory is too small for a warm
	// cache to help it.
	ownShare = 0.01

	// mostMovedBytes is the largest layout that checkMoved relocates. Larger ones outgrow any cache.
	mostMovedBytes = 1 << 30
)

func (j *job) probeUserKernel(ctx context.Context, e *entry) error {
	calls := loneCalls
	if j.options.Verify && j.Case.Text("data") != "" {
		calls = loneCallsOnSpecialData
	}
	for range calls - 1 {
		if err := j.checkAlone(e, j.callDirectly); err != nil {
			return err
		}
	}
	if err := j.checkHardData(e); err != nil {
		return err
	}
	if err := j.checkMoved(e); err != nil {
		return err
	}
	if err := j.measureOwnMemory(e); err != nil {
		return err
	}
	// End to end, nothing is captured, and the time covers every stream.
	if gpu, onGPU := j.dev.(*device.GPU); onGPU && j.options.Timing != result.EndToEndTiming {
		if err := j.inspectGraph(gpu, e); err != nil {
			return err
		}
		if err := j.checkReplays(e); err != nil {
			return err
		}
	}
	if !j.options.timed() {
		return nil
	}
	j.noteOwnMemory(e)
	return j.endure(ctx, e)
}

// checkHardData finds shortcuts that Gaussian values and even routing allow. A case with data of its own keeps that.
func (j *job) checkHardData(e *entry) error {
	problem, has := j.problem.(workload.WithHardData)
	if !has || j.Case.Text("data") != "" {
		return nil
	}
	for _, data := range problem.HardData() {
		pass := e.nextPasses(1)
		pass.Data = data
		if err := j.checkPass(e, pass, j.callDirectly); err != nil {
			return err
		}
	}
	return nil
}

func (j *job) checkAlone(e *entry, run func(*entry, device.Buffers) error) error {
	return j.checkPass(e, e.nextPasses(1), run)
}

func (j *job) checkPass(e *entry, pass synth.Passes, run func(*entry, device.Buffers) error) error {
	s, err := j.runAlone(e, pass, run)
	if err != nil {
		return err
	}
	_, err = j.judge(e, s, true)
	return err
}

// checkMoved runs a pass elsewhere in the arena, and poisons where the earlier ones ran. A kernel that cached its
// first weight pointer would otherwise stay right, and read from a warm cache.
func (j *job) checkMoved(e *entry) error {
	arena, bytes := j.arena, j.layoutBytes(e.plan(), onePass)
	if arena.Size() < 2*bytes {
		return nil
	}
	if err := j.dev.Set(arena.Slice(0, bytes), poison); err != nil {
		return err
	}
	j.arena = arena.Slice(bytes, bytes)
	s, err := j.runAlone(e, e.nextPasses(1), j.callDirectly)
	j.arena = arena
	if err != nil {
		return err
	}
	verdict, err := j.judge(e, s, true)
	if is[wrongResult](err) && !verdict.Pooled {
		return wrongResult(err.Error() + "; that was its first call at new addresses, so it may keep some from an earlier one")
	}
	return err
}

func (j *job) measureOwnMemory(e *entry) error {
	c := e.chosen
	if c.OwnBytes != nil {
		c.ownBytes = c.OwnBytes()
	}
	if c.Framework == nil {
		return nil
	}
	return j.checkAlone(e, func(e *entry, operands device.Buffers) error {
		return j.do(e, func() (err error) {
			c.ownBytes, c.temporaryBytes, err = c.Framework.Memory(operands)
			return err
		})
	})
}

func leftStream(how string) error {
	return fmt.Errorf("its work left the given stream: %s; queue all of it on that stream, or on others that events fork from it and join to it, "+
		"and never wait for it", how)
}

// inspectGraph reads one pass as the timing will capture it.
func (j *job) inspectGraph(gpu *device.GPU, e *entry) error {
	found, err := j.inspect(gpu, e)
	switch {
	case err != nil && e.plan().Framework != nil:
		return err // the framework's error names the source line
	case err != nil:
		return leftStream(fmt.Sprintf("it runs when called, and cannot be captured from it (%v)", err))
	case found.Queued == 0:
		return leftStream("it put nothing on it")
	}
	var elsewhere int64
	for start, bytes := range found.Allocations {
		if start != j.arena.Pointer() {
			elsewhere += bytes
		}
	}
	e.chosen.ownBytes = max(e.chosen.ownBytes, elsewhere)
	e.persisting = e.persisting || found.Persisting
	if found.Persisting && j.isCold() {
		e.note("it sets a persisting-L2 window, which was removed from its launches, and cleared between samples")
	} else if found.Persisting {
		e.note("it sets a persisting-L2 window, which was cleared between samples")
	}
	return nil
}

// checkReplays finds work that escaped stream capture. Such a kernel is right whenever it is
// called, and wrong whenever it is replayed.
func (j *job) checkReplays(e *entry) error {
	first := j.checkAlone(e, j.replayOnNewInput)
	if !is[wrongResult](first) {
		return first
	}
	if err := j.checkAlone(e, j.callDirectly); err != nil {
		return first
	}
	if err := j.checkAlone(e, j.replayOnNewInput); !is[wrongResult](err) {
		return first
	}
	return leftStream("it is right when called, and wrong when what it put on the stream is replayed")
}

// replayOnNewInput captures a pass while its inputs hold poison, so that work done during capture cannot give the answer.
func (j *job) replayOnNewInput(e *entry, operands device.Buffers) (err error) {
	l := j.layOut(e.plan(), onePass)
	for _, p := range l.ofPass {
		if err := device.SetEach(j.dev, p.pieces, poison); err != nil {
			return err
		}
	}
	var recording device.Recording
	err = j.do(e, func() (err error) {
		recording, err = j.dev.Record(device.Sample{Passes: 1, Capturer: e.capturer(), Run: func(int64) error { return e.plan().Run(operands) }})
		return err
	})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, recording.Close()) }()
	if err := j.fill(l.ofPass, j.sourcesOf(e.plan(), 1)); err != nil {
		return err
	}
	_, err = j.timeRecording(e, recording)
	return err
}

func (e *entry) note(text string) {
	e.chosen.notes = append(e.chosen.notes, text)
}

func (j *job) noteOwnMemory(e *entry) {
	if float64(e.chosen.ownBytes) < ownShare*float64(j.problem.BytesMoved()) {
		return
	}
	how := "is counted in its peak"
	if j.isCold() {
		j.flushEachPass = true
		how += ", and the cache was flushed before each of its passes, and of the baseline's and the floor's beside it"
	}
	place := "in `prepared`"
	if e.plan().Framework != nil {
		place = "among the tensors that `prepare` returns"
	}
	e.note(fmt.Sprintf("it uses %s of memory of its own, which %s; keep weights %s, which the harness can rotate", size(e.chosen.ownBytes), how, place))
}

// endure makes many direct calls, because a graph replay repeats the kernels but not the host code.
func (j *job) endure(ctx context.Context, e *entry) error {
	r := j.rotation(e, e.plan(), min(j.wantedPasses(), loneCalls))
	l := j.layOut(e.plan(), r)
	if err := j.load(l); err != nil {
		return err
	}
	deadline := time.Now().Add(enduranceBudget)
	for calls := int64(0); calls < enduranceCalls && time.Now().Before(deadline); calls += r.slots() {
		if err := ctx.Err(); err != nil {
			return err
		}
		s, err := j.start(e, l, e.nextPasses(r.slots()), "call")
		if err != nil {
			return err
		}
		for pass := range r.slots() {
			if err := j.callDirectly(e, l.operandsOf(pass)); err != nil {
				return err
			}
		}
		if _, err := j.judge(e, s, false); err != nil {
			return err
		}
	}
	return j.checkShared(l, "call")
}
