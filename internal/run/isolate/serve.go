package isolate

import (
	"context"
	"encoding/json"
	"errors"
	"os"
	"os/signal"
	"slices"
	"sync"
	"sync/atomic"
	"syscall"

	"github.com/fp4bench/fp4bench/internal/gpu/device"
	"github.com/fp4bench/fp4bench/internal/result"
	"github.com/fp4bench/fp4bench/internal/run/bench"
	"github.com/fp4bench/fp4bench/internal/variants/registry"
	"github.com/fp4bench/fp4bench/internal/workload"
)

// Kernel is a user's kernel that has been loaded.
type Kernel interface {
	Variant() workload.Variant
	// Release frees what the kernel kept for a case. After an error, the process must run no other case.
	Release() error
}

// Definer is a Kernel of a custom workload, which the registry does not have.
type Definer interface {
	Workload() *workload.Workload
}

// Load rebuilds a kernel from its Variant.UserKernel. The kernel may call overrun when it has hung, which ends the process.
type Load[K workload.UserKernel] func(kernel K, overrun func(reason string)) (Kernel, error)

// Serve is a worker's main loop. It never returns.
func Serve[K workload.UserKernel](dev device.Device, load Load[K]) {
	signal.Ignore(os.Interrupt, syscall.SIGTERM, syscall.SIGHUP) // the parent decides what an interruption ends
	replies := json.NewEncoder(os.NewFile(4, "replies"))
	var sending sync.Mutex
	send := func(r reply) {
		sending.Lock()
		defer sending.Unlock()
		err := replies.Encode(r)
		if err != nil || r.Spent {
			os.Exit(1)
		}
	}
	var kernel Kernel
	var loaded atomic.Bool
	overrun := func(reason string) { send(reply{Failure: reason, Spent: true, Unloadable: !loaded.Load()}) }
	for received := range readMessages[K]() {
		if kernel == nil {
			var err error
			kernel, err = load(received.Kernel, overrun)
			if err != nil {
				send(reply{Failure: err.Error(), Spent: true, Unloadable: true})
			}
			loaded.Store(true)
		}
		send(received.Message.carryOut(dev, kernel, overrun))
	}
}

// readMessages ends the process when the parent has gone, even in the middle of a case.
func readMessages[K workload.UserKernel]() <-chan envelope[K] {
	messages := make(chan envelope[K])
	go func() {
		decoder := json.NewDecoder(os.NewFile(3, "messages"))
		for {
			var m envelope[K]
			if err := decoder.Decode(&m); err != nil {
				os.Exit(0)
			}
			messages <- m
		}
	}()
	return messages
}

func (m message) carryOut(dev device.Device, kernel Kernel, overrun func(string)) (r reply) {
	variant := kernel.Variant()
	file, err := m.run(dev, kernel, overrun)
	r.Spent = errors.Is(err, bench.ErrCrashed)
	if !r.Spent {
		r.Spent = dev.Do(kernel.Release) != nil
	}
	if file != nil {
		if i := slices.IndexFunc(file.Results, func(row result.Row) bool { return row.Variant == variant.Name }); i >= 0 {
			r.Row, r.Conditions = file.Results[i], file.Conditions
			return r
		}
	}
	r.Failure = err.Error()
	_, r.Refuses = errors.AsType[workload.BadDefinition](err)
	if never, skips := errors.AsType[bench.NeverRuns](err); skips {
		r.Failure, r.Skips = never.Reason, true
	}
	return r
}

func (m message) run(dev device.Device, kernel Kernel, overrun func(string)) (*result.File, error) {
	variant := kernel.Variant()
	workload, err := registry.Find(m.Workload)
	if own, defines := kernel.(Definer); defines {
		workload, err = own.Workload(), nil
	}
	if err != nil {
		return nil, err
	}
	workload = workload.Allowing(m.Precision)
	selected, err := workload.With(variant).Select(append(m.Beside, variant.Name))
	if err != nil {
		return nil, err
	}
	options := bench.Options{Settings: m.Settings, Verify: m.Verify, DumpDir: m.DumpDir, TimeLimit: m.TimeLimit, Overrun: overrun, Release: kernel.Release}
	return bench.Run(context.Background(), dev, []bench.Request{{Workload: workload, Case: m.Case, Variants: selected}}, options)
}
