package python

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"time"
)

// bootstrap imports the host's modules from the first line on descriptor 3, and then serves each further line.
const bootstrap = `
import json, os, signal, sys, types
signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent decides what an interruption ends
sys.path.remove("") if "" in sys.path else None
requests, replies = os.fdopen(3, encoding="utf-8"), os.fdopen(4, "w")
for name, source in json.loads(requests.readline()):
    module = sys.modules[name] = types.ModuleType(name)
    exec(compile(source, "<%s>" % name, "exec"), module.__dict__)
for request in requests:
    print(module.serve(request), file=replies, flush=True)
os._exit(0)
`

// Process is the host in a Python process of its own, on the CPU. It lets a process that must survive a user's code ask
// about that code. It ends with its context, or with this process.
type Process struct {
	ctx      context.Context
	command  *exec.Cmd
	requests *json.Encoder
	replies  *bufio.Reader
	limit    time.Duration
	ended    error
}

// StartProcess starts the host. Each call may take the limit, and what Python prints goes to output.
func StartProcess(ctx context.Context, interpreter Interpreter, limit time.Duration, output io.Writer) (*Process, error) {
	var modules [][2]string
	for _, name := range hostModules {
		source, err := hostFiles.ReadFile("host/" + name + ".py")
		if err != nil {
			return nil, err
		}
		modules = append(modules, [2]string{name, string(source)})
	}
	theirRequests, requests, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	replies, theirReplies, err := os.Pipe()
	if err != nil {
		return nil, errors.Join(err, requests.Close(), theirRequests.Close())
	}
	command := exec.CommandContext(ctx, interpreter.Executable, "-c", bootstrap)
	command.Stdout, command.Stderr, command.ExtraFiles = output, output, []*os.File{theirRequests, theirReplies}
	if err := errors.Join(command.Start(), theirRequests.Close(), theirReplies.Close()); err != nil {
		return nil, errors.Join(err, requests.Close(), replies.Close())
	}
	p := &Process{ctx: ctx, command: command, requests: json.NewEncoder(requests), replies: bufio.NewReader(replies), limit: limit}
	if err := p.requests.Encode(modules); err != nil {
		return nil, err
	}
	return p, p.Call("start", Args{"gpu": nil, "stream": 0}, nil)
}

// Err says why the process has ended, or is nil.
func (p *Process) Err() error { return p.ended }

// Call is as Host.Call.
func (p *Process) Call(method string, args Args, result any) error {
	if p.ended != nil {
		return p.ended
	}
	timer := time.AfterFunc(p.limit, func() { _ = p.command.Process.Kill() })
	var reply []byte
	err := p.requests.Encode(Args{"method": method, "args": args})
	if err == nil {
		reply, err = p.replies.ReadBytes('\n')
	}
	inTime := timer.Stop()
	if err == nil && inTime {
		return decodeReply(reply, result)
	}
	_ = p.command.Process.Kill() // it has usually ended already
	_ = p.command.Wait()
	switch p.ended = p.ctx.Err(); {
	case p.ended != nil:
	case inTime:
		p.ended = fmt.Errorf("its Python process died (%s)", p.command.ProcessState)
	default:
		p.ended = fmt.Errorf("it overran the limit of %v, which --compile-limit sets", p.limit)
	}
	return p.ended
}
