package runner

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"io"
	"os"
	"slices"
	"time"

	"github.com/fp4bench/fp4bench/internal/gpu/device"
	"github.com/fp4bench/fp4bench/internal/result"
	"github.com/fp4bench/fp4bench/internal/run/isolate"
	"github.com/fp4bench/fp4bench/internal/userkernel"
	"github.com/fp4bench/fp4bench/internal/userkernel/custom"
	"github.com/fp4bench/fp4bench/internal/userkernel/python"
	"github.com/fp4bench/fp4bench/internal/workload"
)

// WorkerCommand is the hidden command with which this program starts itself as a worker. It must call Serve.
const WorkerCommand = "worker"

// Workers says how user kernels are run.
type Workers struct {
	// TimeLimit bounds one pass or sample.
	TimeLimit time.Duration
	// CompileLimit bounds a Python kernel's import, prepare and first call. Zero derives it from TimeLimit.
	CompileLimit time.Duration
	// Python is the interpreter's path, or "" for the active environment's.
	Python string

	// Output receives what the worker processes print.
	Output io.Writer
	// ShowLog prints a compiler's log.
	ShowLog func(log string)
	// Abort must end the process. Under a profiler kernels run in this process, where nothing else stops a hang.
	Abort func(reason string)
}

func (w Workers) compileLimit() time.Duration {
	return cmp.Or(w.CompileLimit, max(30*min(w.TimeLimit, 24*time.Hour), time.Minute))
}

// Definitions reads custom workloads with the workers' interpreter and limit.
func (w Workers) Definitions(ctx context.Context) custom.Reader {
	return custom.Reader{Context: ctx, Python: w.Python, Limit: w.compileLimit(), Output: w.Output}
}

// workerSetup is the worker command's one argument, as JSON.
type workerSetup struct {
	Device       device.Choice
	Python       python.Interpreter
	CompileLimit time.Duration
}

func (s workerSetup) loader(dev device.Device, showLog, overrun func(string)) *userkernel.Loader {
	return &userkernel.Loader{Device: dev, Show: showLog, Python: s.Python, CompileLimit: s.CompileLimit, Overrun: overrun}
}

func load(loader *userkernel.Loader, group userkernel.Group) (isolate.Kernel, error) {
	if group[0].Definition != nil {
		return custom.Load(loader, group)
	}
	return loader.Load(group)
}

// newIsolator starts no worker under --profile, because a profiler sees only this process.
func (r *Runner) newIsolator(ctx context.Context, dev device.Device, kernels []workload.UserKernel) (_ isolate.Runner, err error) {
	onCPU := dev.Info().Kind == result.CPU
	switch needsGPU := slices.ContainsFunc(kernels, workload.UserKernel.NeedsGPU); {
	case needsGPU && r.Device.CPU:
		return isolate.Runner{}, errors.New("a --kernel other than Python runs only on an NVIDIA GPU: leave out --device cpu")
	case needsGPU && onCPU:
		return isolate.Runner{}, device.Error{Cause: errors.New("a --kernel other than Python runs only on an NVIDIA GPU, and there is none")}
	}
	w := r.Workers
	setup := workerSetup{Device: device.Choice{CPU: onCPU, Ordinal: dev.Info().Index}, CompileLimit: w.compileLimit()}
	if slices.ContainsFunc(kernels, workload.UserKernel.NeedsPython) {
		setup.Python, err = python.Find(ctx, w.Python)
		if err != nil {
			return isolate.Runner{}, err
		}
	}
	if r.Options.Profile {
		loader := setup.loader(dev, w.ShowLog, w.Abort)
		return isolate.Runner{Overrun: w.Abort, InProcess: func(kernel workload.UserKernel) (isolate.Kernel, error) {
			return load(loader, kernel.(userkernel.Group))
		}}, nil
	}
	self, err := os.Executable()
	if err != nil {
		return isolate.Runner{}, err
	}
	argument, err := json.Marshal(setup)
	return isolate.Runner{Command: []string{self, WorkerCommand, string(argument)}, Output: w.Output}, err
}

// Serve runs a worker process, given the argument of WorkerCommand. It returns only if it cannot start.
func Serve(argument string, notice, showLog func(string)) error {
	var setup workerSetup
	if err := json.Unmarshal([]byte(argument), &setup); err != nil {
		return err
	}
	dev, err := device.Open(setup.Device, notice)
	if err != nil {
		return err
	}
	isolate.Serve(dev, func(group userkernel.Group, overrun func(string)) (isolate.Kernel, error) {
		return load(setup.loader(dev, showLog, overrun), group)
	})
	return nil
}
