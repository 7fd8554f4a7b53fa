package main

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"math"
	"os"
	"slices"
	"time"

	"github.com/fp4bench/fp4bench/internal/gpu/device"
	"github.com/fp4bench/fp4bench/internal/ops"
	"github.com/fp4bench/fp4bench/internal/result"
	"github.com/fp4bench/fp4bench/internal/run/bench"
	"github.com/fp4bench/fp4bench/internal/tensor"
	"github.com/fp4bench/fp4bench/internal/workload"
	"github.com/fp4bench/fp4bench/internal/workload/floor"
	"github.com/fp4bench/fp4bench/internal/workload/sweep"
)

// rivalsPerKernel is how many of each kernel's candidates are timed, the cheapest first.
const rivalsPerKernel = 12

// record times each case whose choice the file lacks, and saves the file after each layer.
func record(ctx context.Context, name, path string, workloads []string) (err error) {
	all, err := readTimings(path)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	gpu, err := device.OpenGPU(0)
	if err != nil {
		return err
	}
	r := &recorder{gpu: gpu, card: &card{gpu.Info().Name, gpu.Facts()}, timings: all, weights: device.Buffers{}}
	defer func() { err = errors.Join(err, r.freeWeights(), gpu.Close()) }()
	if err := r.card.mustBe(name); err != nil {
		return err
	}
	var failed int
	for _, l := range layers() {
		if len(workloads) > 0 && !slices.Contains(workloads, l.workload) {
			continue
		}
		start := time.Now()
		if err := r.layer(ctx, l); err != nil {
			failed++
			fmt.Fprintln(os.Stderr, err)
		}
		if err := writeTimings(path, r.timings); err != nil {
			return err
		}
		fmt.Printf("%5.1f s  %s %s\n", time.Since(start).Seconds(), l.workload, l.flags)
	}
	if failed > 0 {
		return fmt.Errorf("%d layers failed", failed)
	}
	return nil
}

type recorder struct {
	gpu     *device.GPU
	card    *card
	timings []timing
	// weights keeps the last case's, whose specs are weightsOf. Synthesising them takes longer than timing.
	weights   device.Buffers
	weightsOf string
}

func (r *recorder) layer(ctx context.Context, l layer) error {
	w, cases, err := expand(l.workload, l.flags)
	if err != nil {
		return err
	}
	for _, c := range cases {
		t := timing{Card: r.card, Workload: w.Name, Case: c.String(), origin: l.origin}
		at := slices.IndexFunc(r.timings, func(old timing) bool { return old.Workload == t.Workload && old.Case == t.Case })
		if at >= 0 {
			old, err := judge(r.timings[at])
			if err != nil {
				return err
			}
			if old.isTimed() {
				continue
			}
		}
		if t.Micros, err = r.time(ctx, w, c, l.origin); err != nil {
			return fmt.Errorf("%s %s: %w", w.Name, c, err)
		}
		if at >= 0 {
			r.timings = slices.Delete(r.timings, at, at+1)
		}
		r.timings = append(r.timings, t)
	}
	return nil
}

// time has the harness check the rivals and autotune among them.
func (r *recorder) time(ctx context.Context, w *workload.Workload, c sweep.Case, from origin) (map[string]float64, error) {
	lean := *w
	lean.Open = func(c sweep.Case, dev device.Device, seed uint64) (workload.Problem, error) {
		problem, err := from.open(w, c, dev, seed)
		return leanProblem{problem, r}, err
	}
	rivals := workload.Define("rivals", "", func(p leanProblem) (plans []workload.Plan, _ error) {
		taken := map[string]int{}
		for _, candidate := range ops.CostsOf(r.card.Facts).Ranked(p.Candidates(r.card.Facts)) {
			kernel := fmt.Sprint(candidate.Work[0].Kernel, candidate.Work[0].Decoder)
			if taken[kernel]++; taken[kernel] <= rivalsPerKernel {
				plans = append(plans, p.PlanOf(r.gpu, candidate.Pass()))
				plans[len(plans)-1].Config = candidate.Name
			}
		}
		return plans, nil
	})
	settings := result.Settings{Timing: result.KernelTiming, Cache: result.ColdCache, Rounds: 1, Warmup: new(0), Runs: new(3)}
	file, err := bench.Run(ctx, r.gpu, []bench.Request{{Workload: &lean, Case: c, Variants: []workload.Variant{rivals}}}, bench.Options{Settings: settings})
	if err != nil {
		return nil, err
	}
	row := file.Results[0]
	if row.Status != result.OK {
		return nil, fmt.Errorf("it is %s: %s", row.Status, row.Reason)
	}
	micros := map[string]float64{row.Config: math.Round(row.MedianNS/10) / 100}
	for _, trial := range row.Trials {
		micros[trial.Config] = math.Round(trial.MedianNS/10) / 100
	}
	return micros, nil
}

// leanProblem reuses the last case's weights, and has a token floor, as no roofline is wanted.
type leanProblem struct {
	workload.Modelled
	*recorder
}

func (p leanProblem) Floor() []workload.Plan { return floor.Read(p.gpu, 1<<16)[:1] }

func (p leanProblem) Fill(sources device.Buffers) (err error) {
	weights := slices.DeleteFunc(p.Inputs(), func(spec tensor.Spec) bool {
		return slices.ContainsFunc(p.Activations(), func(a tensor.Spec) bool { return a.Name == spec.Name })
	})
	if specs := fmt.Sprint(weights); specs != p.weightsOf {
		if err := p.freeWeights(); err != nil {
			return err
		}
		for _, spec := range weights {
			if p.weights[spec.Name], err = p.gpu.Alloc(spec.Bytes()); err != nil {
				return err
			}
		}
		if err := p.Modelled.Fill(p.weights); err != nil {
			return err
		}
		p.weightsOf = specs
	}
	for name, kept := range p.weights {
		err = errors.Join(err, p.gpu.Copy(sources[name], kept))
	}
	return err
}

func (r *recorder) freeWeights() (err error) {
	for _, b := range r.weights {
		err = errors.Join(err, r.gpu.Free(b))
	}
	clear(r.weights)
	return err
}
