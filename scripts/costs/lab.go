package main

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/fp4bench/fp4bench/internal/gpu/device"
	"github.com/fp4bench/fp4bench/internal/ops"
	"github.com/fp4bench/fp4bench/internal/ops/moe"
)

// `costs lab WORKLOAD:FLAGS...` prints the times of each case's candidates.
func init() {
	if len(os.Args) < 2 || os.Args[1] != "lab" {
		return
	}
	gpu, err := device.OpenGPU(0)
	if err != nil {
		panic(err)
	}
	for _, arg := range os.Args[2:] {
		name, flags, _ := strings.Cut(arg, ":")
		if value, err := strconv.ParseInt(flags, 10, 64); err == nil {
			fmt.Println("##", arg)
			*map[string]*int64{"inflight": &ops.CostsOf(gpu.Facts()).InFlightBytes, "prefetch": &moe.LabPrefetches}[name] = value
			continue
		}
		r := &recorder{gpu: gpu, card: &card{gpu.Info().Name, gpu.Facts()}, weights: device.Buffers{}}
		err := r.layer(context.Background(), layer{workload: name, flags: flags})
		for _, t := range r.timings {
			names := slices.SortedFunc(maps.Keys(t.Micros), func(a, b string) int { return cmp.Compare(t.Micros[a], t.Micros[b]) })
			fmt.Println(t.Case)
			for _, one := range names[:min(len(names), 12)] {
				fmt.Printf("  %s=%.1f", one, t.Micros[one])
			}
			fmt.Println()
		}
		if err := cmp.Or(err, r.freeWeights()); err != nil {
			fmt.Println("FAILED", err)
		}
	}
	os.Exit(0)
}
