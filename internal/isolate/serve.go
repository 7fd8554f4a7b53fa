package isolate

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"slices"
	"sync"
	"syscall"

	"github.com/fp4bench/fp4bench/internal/bench"
	"github.com/fp4bench/fp4bench/internal/device"
	"github.com/fp4bench/fp4bench/internal/result"
	"github.com/fp4bench/fp4bench/internal/variants"
	"github.com/fp4bench/fp4bench/internal/variants/registry"
)

// Kernel is a user's kernel that has been loaded.
type Kernel interface {
	Variant() variants.Variant
	// Release frees what the kernel kept for a case.
	Release()
}

// Serve is a worker's whole life. It never returns. load rebuilds the kernel from its Variant.UserKernel.
func Serve[Description any](dev device.Device, load func(Description) (Kernel, error)) {
	signal.Ignore(os.Interrupt, syscall.SIGTERM) // the parent decides what an interruption ends
	replies := json.NewEncoder(os.NewFile(4, "replies"))
	var sending sync.Mutex
	send := func(r reply) {
		sending.Lock()
		defer sending.Unlock()
		if replies.Encode(r) != nil || r.Spent {
			os.Exit(1)
		}
	}
	var kernel Kernel
	for o := range readOrders() {
		if kernel == nil {
			var description Description
			err := json.Unmarshal(o.Kernel, &description)
			if err == nil {
				kernel, err = load(description)
			}
			if err != nil {
				send(reply{Failure: err.Error(), Spent: true, Unloadable: true})
			}
		}
		send(o.carryOut(dev, kernel, func() {
			send(reply{Failure: fmt.Sprintf("it overran the time limit of %v, which --time-limit sets", o.TimeLimit), Spent: true})
		}))
	}
}

// readOrders ends the process when the parent has gone, even in the middle of a case.
func readOrders() <-chan order {
	orders := make(chan order)
	go func() {
		for decoder := json.NewDecoder(os.NewFile(3, "orders")); ; {
			var o order
			if decoder.Decode(&o) != nil {
				os.Exit(0)
			}
			orders <- o
		}
	}()
	return orders
}

func (o order) carryOut(dev device.Device, kernel Kernel, overrun func()) (r reply) {
	variant := kernel.Variant()
	file, err := o.run(dev, variant, overrun)
	if r.Spent = errors.Is(err, bench.ErrCrashed); !r.Spent {
		r.Spent = dev.Do(func() error { kernel.Release(); return nil }) != nil
	}
	if file != nil {
		if i := slices.IndexFunc(file.Results, func(row result.Row) bool { return row.Variant == variant.Name }); i >= 0 {
			r.Row, r.Conditions = file.Results[i], file.Conditions
			return r
		}
	}
	r.Failure = err.Error()
	return r
}

func (o order) run(dev device.Device, variant variants.Variant, overrun func()) (*result.File, error) {
	workload, err := registry.Find(o.Workload)
	if err != nil {
		return nil, err
	}
	selected, err := workload.With(variant).Select(append(o.Beside, variant.Name))
	if err != nil {
		return nil, err
	}
	options := bench.Options{Settings: o.Settings, Verify: o.Verify, DumpDir: o.DumpDir, TimeLimit: o.TimeLimit, Overrun: overrun}
	return bench.Run(context.Background(), dev, []bench.Request{{Workload: workload, Case: o.Case, Variants: selected}}, options)
}
