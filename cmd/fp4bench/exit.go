package main

import (
	"context"
	"errors"
	"syscall"

	"github.com/fp4bench/fp4bench/internal/gpu/cuda"
	"github.com/fp4bench/fp4bench/internal/gpu/device"
	"github.com/fp4bench/fp4bench/internal/run/bench"
	"github.com/fp4bench/fp4bench/internal/run/gate"
	"github.com/fp4bench/fp4bench/internal/run/runner"
)

const (
	exitOK          = 0
	exitCheckFailed = 1
	exitUsage       = 2
	exitDevice      = 3
	exitTooNoisy    = 4
	exitSignalBase  = 128
)

// tooNoisy is a comparison under --strict in which no row failed, but some were too noisy for a verdict.
type tooNoisy struct{ error }

type interruption struct{ signal syscall.Signal }

func (interruption) Error() string { return "interrupted; the finished rows were kept" }

// stoppedGate is the interruption of a gate, which keeps no rows.
type stoppedGate struct{ cause error }

func (stoppedGate) Error() string   { return "interrupted, so there is no verdict" }
func (s stoppedGate) Unwrap() error { return s.cause }

func exitCode(err error) int {
	if interrupted, ok := errors.AsType[interruption](err); ok {
		return exitSignalBase + int(interrupted.signal)
	}
	// A gate passes on its suite's exit code, but not a build command's, whose codes mean something else.
	if step, ok := errors.AsType[*gate.StepError](err); ok && step.IsSuite {
		if code := step.State.ExitCode(); code == exitCheckFailed || code == exitDevice {
			return code
		}
	}
	switch {
	case err == nil:
		return exitOK
	case runner.StdoutIsClosed(err):
		return exitSignalBase + int(syscall.SIGPIPE)
	case is[runner.CheckFailure](err) || errors.Is(err, bench.ErrCrashed):
		return exitCheckFailed
	case is[device.Error](err) || is[*cuda.Error](err):
		return exitDevice
	case is[tooNoisy](err):
		return exitTooNoisy
	}
	return exitUsage
}

func is[T error](err error) bool {
	_, ok := errors.AsType[T](err)
	return ok
}

// withoutCancellation puts the signal in place of Go's "context canceled".
func withoutCancellation(err, cause error) error {
	if errors.Is(err, context.Canceled) {
		return cause
	}
	return err
}
