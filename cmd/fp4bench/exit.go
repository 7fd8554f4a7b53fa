package main

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"syscall"

	"github.com/fp4bench/fp4bench/internal/gpu/cuda"
	"github.com/fp4bench/fp4bench/internal/gpu/device"
	"github.com/fp4bench/fp4bench/internal/result"
	"github.com/fp4bench/fp4bench/internal/run/bench"
	"github.com/fp4bench/fp4bench/internal/run/gate"
)

const (
	exitOK          = 0
	exitCheckFailed = 1
	exitUsage       = 2
	exitDevice      = 3
	exitTooNoisy    = 4
	exitSignalBase  = 128
)

// checkFailure is a run that worked and found something wrong.
type checkFailure string

func (c checkFailure) Error() string { return string(c) }

// tooNoisy is a comparison under --strict in which nothing failed, but not everything could be told.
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
	// A gate ends as its suite did. A build's exit codes are not ours.
	if step, ok := errors.AsType[*gate.StepError](err); ok && step.IsSuite {
		if code := step.State.ExitCode(); code == exitCheckFailed || code == exitDevice {
			return code
		}
	}
	switch {
	case err == nil:
		return exitOK
	case stdoutIsClosed(err):
		return exitSignalBase + int(syscall.SIGPIPE)
	case is[checkFailure](err) || errors.Is(err, bench.ErrCrashed):
		return exitCheckFailed
	case is[device.Error](err) || is[*cuda.Error](err):
		return exitDevice
	case is[tooNoisy](err):
		return exitTooNoisy
	}
	return exitUsage
}

func stdoutIsClosed(err error) bool {
	write, ok := errors.AsType[*fs.PathError](err)
	return ok && write.Path == os.Stdout.Name() && errors.Is(write, syscall.EPIPE)
}

// withPrintError keeps a closed stdout, which is silent, from hiding an earlier error.
func withPrintError(earlier, printErr error) error {
	if earlier != nil && stdoutIsClosed(printErr) {
		return earlier
	}
	return errors.Join(earlier, printErr)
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

// brokenRows is a checkFailure if any row is wrong or failed.
func brokenRows(rows []result.Row) error {
	var broken []result.Row
	for _, row := range rows {
		if row.Broken() {
			broken = append(broken, row)
		}
	}
	if len(broken) == 0 {
		return nil
	}
	first := broken[0]
	message := fmt.Sprintf("%s %s: %s is %s: %s", first.Workload, first.Case, first.Variant, first.Status, first.Reason)
	if len(broken) > 1 {
		message += fmt.Sprintf("\nand %d more rows are wrong or failed", len(broken)-1)
	}
	return checkFailure(message)
}
