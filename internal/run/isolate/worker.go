package isolate

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"time"

	"github.com/fp4bench/fp4bench/internal/result"
	"github.com/fp4bench/fp4bench/internal/workload"
	"github.com/fp4bench/fp4bench/internal/workload/sweep"
)

// Messages and replies are lines of JSON on the worker's descriptors 3 and 4, which leaves stdout and stderr
// to the kernel's own printing.

// outputGrace is how long a worker's output is still read after it has exited.
const outputGrace = 2 * time.Second

// message asks for one kernel on one case.
type message struct {
	Workload string
	Case     sweep.Case
	// Beside names the built-in variants to run with the kernel, and Precision is what they may use.
	Beside, Precision []string
	Settings          result.Settings
	Verify            bool
	DumpDir           string
	TimeLimit         time.Duration
}

// envelope is a message on the pipe. Each one names the kernel, so that a restarted worker can load it.
type envelope[K workload.UserKernel] struct {
	Kernel  K
	Message message
}

type reply struct {
	Row        result.Row
	Conditions result.Conditions
	Failure    string
	// Skips says that Failure is only why the kernel does not take the case.
	Skips bool
	// Refuses says that Failure is a fault of the workload's definition, which ends the run.
	Refuses bool
	// Spent says that the process can take no more messages. Unloadable says that a new process would fail too.
	Spent, Unloadable bool
}

// worker is the parent's end of one kernel's process, which it starts when there is none.
type worker struct {
	Runner
	kernel            workload.UserKernel
	process           *exec.Cmd
	messages, replies *os.File
	exited            chan struct{}
	unloadable        *reply
}

func (w *worker) ask(ctx context.Context, m message) reply {
	if w.unloadable != nil {
		return *w.unloadable
	}
	if w.process == nil {
		if err := w.start(ctx); err != nil {
			return reply{Failure: fmt.Sprintf("its process did not start: %v", err)}
		}
	}
	r, err := w.exchange(m)
	if err != nil {
		return reply{Failure: fmt.Sprintf("its process died (%s)", w.stop())}
	}
	if r.Spent {
		w.stop()
	}
	if r.Unloadable {
		w.unloadable = &r
	}
	return r
}

func (w *worker) exchange(m message) (r reply, err error) {
	if err := json.NewEncoder(w.messages).Encode(envelope[workload.UserKernel]{w.kernel, m}); err != nil {
		return r, err
	}
	err = json.NewDecoder(w.replies).Decode(&r)
	return r, err
}

func (w *worker) start(ctx context.Context) error {
	theirMessages, messages, err := os.Pipe()
	if err != nil {
		return err
	}
	defer theirMessages.Close()
	replies, theirReplies, err := os.Pipe()
	if err != nil {
		return errors.Join(err, messages.Close())
	}
	defer theirReplies.Close()
	process := exec.CommandContext(ctx, w.Command[0], w.Command[1:]...)
	process.Stdout, process.Stderr, process.ExtraFiles = w.Output, w.Output, []*os.File{theirMessages, theirReplies}
	process.Env = append(os.Environ(), "GOTRACEBACK=none") // Go's stacks say nothing about a library's crash
	process.WaitDelay = outputGrace
	if err := process.Start(); err != nil {
		return errors.Join(err, messages.Close(), replies.Close())
	}
	exited := make(chan struct{})
	go func() {
		_ = process.Wait() // stop reports the ProcessState
		close(exited)
		// A process that the kernel started may hold the pipe open.
		_ = replies.SetReadDeadline(time.Now().Add(outputGrace))
	}()
	w.process, w.messages, w.replies, w.exited = process, messages, replies, exited
	return nil
}

func (w *worker) close() { w.stop() }

// stop returns once the process is gone, and its GPU memory with it. It exits when its messages end.
func (w *worker) stop() *os.ProcessState {
	process := w.process
	if process == nil {
		return nil
	}
	w.process = nil
	defer w.replies.Close()
	defer time.AfterFunc(5*time.Second, func() { _ = process.Process.Kill() }).Stop()
	_ = w.messages.Close()
	<-w.exited
	return process.ProcessState
}
