package gate

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"slices"
	"time"
)

// gracePeriod is the time between an interrupted step's SIGTERM and its SIGKILL.
const gracePeriod = 3 * time.Second

// StepError is a build or a suite that failed.
type StepError struct {
	Step    string
	IsSuite bool
	State   *os.ProcessState
	Output  string
}

func (e *StepError) Error() string {
	return fmt.Sprintf("no verdict, because %s ended with %s", e.Step, e.State)
}

// step is a command that runs in a side's workDir.
type step struct {
	name    string
	side    side
	command []string
	// isSuite hides the step's stdout, and marks its exit code as one of fp4bench's.
	isSuite bool
}

// lenient ignores write errors, so that a closed log does not stop a step.
type lenient struct{ log io.Writer }

func (l lenient) Write(text []byte) (int, error) {
	_, _ = l.log.Write(text)
	return len(text), nil
}

// run sends the step's messages to the log, and keeps them for a StepError.
func (g *gate) run(ctx context.Context, s step) error {
	var output bytes.Buffer
	cmd := exec.CommandContext(ctx, s.command[0], s.command[1:]...)
	cmd.Dir = g.workDir(s.side)
	cmd.Env = slices.Concat(environment(), g.variablesOf(s.side), []string{"PWD=" + cmd.Dir})
	cmd.Stderr = io.MultiWriter(&output, lenient{g.Log})
	if !s.isSuite {
		cmd.Stdout = cmd.Stderr
	}
	cmd.WaitDelay = gracePeriod
	err := runWithChildren(ctx, cmd)
	if ctx.Err() != nil {
		return ctx.Err()
	}
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		return &StepError{s.name, s.isSuite, exit.ProcessState, output.String()}
	}
	if errors.Is(err, exec.ErrWaitDelay) {
		return nil // the step succeeded, and a daemon such as sccache still holds its pipes
	}
	return err
}
