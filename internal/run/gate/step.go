package gate

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"time"
)

// patience is how long a step has to end once it is told to.
const patience = 3 * time.Second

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

// step is a command that runs in a side's checkout, in the folder that matches the current one.
type step struct {
	name    string
	side    Side
	command []string
	// A suite's table is not shown, and its exit code means what ours do.
	isSuite bool
}

// lenient is a log whose closing is no reason to stop.
type lenient struct{ log io.Writer }

func (l lenient) Write(text []byte) (int, error) {
	_, _ = l.log.Write(text)
	return len(text), nil
}

// run sends the step's messages to the log, and keeps them for a StepError.
func (g *Gate) run(ctx context.Context, s step) error {
	var output bytes.Buffer
	cmd := exec.CommandContext(ctx, s.command[0], s.command[1:]...)
	cmd.Dir = filepath.Join(s.side.root, g.subfolder)
	cmd.Env = slices.Concat(environment(), g.variablesOf(s.side), []string{"PWD=" + cmd.Dir})
	cmd.Stderr = io.MultiWriter(&output, lenient{g.Log})
	if !s.isSuite {
		cmd.Stdout = cmd.Stderr
	}
	cmd.WaitDelay = patience
	err := runWithChildren(ctx, cmd)
	if ctx.Err() != nil {
		return ctx.Err()
	}
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		return &StepError{s.name, s.isSuite, exit.ProcessState, output.String()}
	}
	if errors.Is(err, exec.ErrWaitDelay) {
		return nil // it succeeded, and left a server such as a compiler's cache
	}
	return err
}
