// Package isolate runs users' kernels in worker processes, so that a fault, a crash or a hang costs one row.
//
// A worker serves one kernel, case after case, until something kills it. Orders and replies are lines
// of JSON on descriptors 3 and 4, which leaves stdout and stderr to the kernel's own printing.
package isolate

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"time"

	"github.com/fp4bench/fp4bench/internal/bench"
	"github.com/fp4bench/fp4bench/internal/result"
	"github.com/fp4bench/fp4bench/internal/variants"
)

// maxWorkers bounds the GPU memory that idle workers' contexts hold.
const maxWorkers = 4

type order struct {
	Workload string
	Case     variants.Case
	// Beside names our variants to run with the kernel.
	Beside    []string
	Kernel    json.RawMessage
	Settings  result.Settings
	Verify    bool
	DumpDir   string
	TimeLimit time.Duration
}

type reply struct {
	Row        result.Row
	Conditions result.Conditions
	Failure    string
	// Spent says that the worker can take no more orders. Unloadable says that another would not help.
	Spent, Unloadable bool
}

// Pool implements bench.Isolator.
type Pool struct {
	// Command starts a process that calls Serve. Output receives what it prints.
	Command []string
	Output  io.Writer

	// These go by the kernel's description.
	workers    map[string]*worker
	unloadable map[string]reply
	latest     string
}

// Processes implements bench.Isolator.
func (p *Pool) Processes() int { return len(p.workers) }

// Run implements bench.Isolator.
func (p *Pool) Run(ctx context.Context, request bench.Request, options bench.Options) (result.Row, result.Conditions, error) {
	o := order{
		Workload: request.Workload.Name, Case: request.Case,
		Settings: options.Settings, Verify: options.Verify, DumpDir: options.DumpDir, TimeLimit: options.TimeLimit,
	}
	last := len(request.Variants) - 1
	for _, v := range request.Variants[:last] {
		o.Beside = append(o.Beside, v.Name)
	}
	r, err := p.send(ctx, o, request.Variants[last].UserKernel)
	if r.Failure != "" {
		err = errors.New(r.Failure)
	}
	return r.Row, r.Conditions, err
}

func (p *Pool) send(ctx context.Context, o order, kernel any) (r reply, err error) {
	if o.Kernel, err = json.Marshal(kernel); err != nil {
		return r, err
	}
	key := string(o.Kernel)
	if r, known := p.unloadable[key]; known {
		return r, nil
	}
	if p.workers == nil {
		p.workers, p.unloadable = map[string]*worker{}, map[string]reply{}
	}
	w := p.workers[key]
	if w == nil {
		if len(p.workers) == maxWorkers {
			p.end(p.latest) // kernels take turns, so its next one is the furthest off
		}
		if w, err = p.start(ctx); err != nil {
			return r, fmt.Errorf("its process did not start: %w", err)
		}
		p.workers[key] = w
	}
	p.latest = key
	err = cmp.Or(json.NewEncoder(w.orders).Encode(o), json.NewDecoder(w.replies).Decode(&r))
	if err != nil || r.Spent {
		if state := p.end(key); err != nil {
			err = fmt.Errorf("its process died (%s)", state)
		}
	}
	if r.Unloadable {
		p.unloadable[key] = r
	}
	return r, err
}

func (p *Pool) end(key string) *os.ProcessState {
	defer delete(p.workers, key)
	return p.workers[key].stop()
}

// Close ends all the workers.
func (p *Pool) Close() {
	for key := range p.workers {
		p.end(key)
	}
}

type worker struct {
	process         *exec.Cmd
	orders, replies *os.File
}

func (p *Pool) start(ctx context.Context) (*worker, error) {
	theirOrders, orders, ordersErr := os.Pipe()
	replies, theirReplies, repliesErr := os.Pipe()
	defer theirOrders.Close()
	defer theirReplies.Close()
	process := exec.CommandContext(ctx, p.Command[0], p.Command[1:]...)
	process.Stdout, process.Stderr, process.ExtraFiles = p.Output, p.Output, []*os.File{theirOrders, theirReplies}
	process.Env = append(os.Environ(), "GOTRACEBACK=none") // Go's stacks say nothing about a library's crash
	if err := cmp.Or(ordersErr, repliesErr, process.Start()); err != nil {
		return nil, errors.Join(err, orders.Close(), replies.Close())
	}
	return &worker{process, orders, replies}, nil
}

// stop returns once the process is gone, and its GPU memory with it. A worker exits when its orders end.
func (w *worker) stop() *os.ProcessState {
	defer w.replies.Close()
	defer time.AfterFunc(5*time.Second, func() { _ = w.process.Process.Kill() }).Stop()
	_ = w.orders.Close()
	_ = w.process.Wait() // the state says more
	return w.process.ProcessState
}
