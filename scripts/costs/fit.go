package main

import (
	"encoding/json"
	"fmt"
	"io"
	"math"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/optimize"

	"github.com/fp4bench/fp4bench/internal/fileio/atomicfile"
	"github.com/fp4bench/fp4bench/internal/ops"
	"github.com/fp4bench/fp4bench/internal/parallel"
)

// fit minimises the samples' loss over the logarithms of the constants, so that they stay positive. With `only`, it moves just
// those under a kernel or decoder whose name contains one of them.
func fit(timingsPath, tablePath string, only []string) error {
	timings, err := readTimings(timingsPath)
	if err != nil {
		return err
	}
	samples, err := samplesOf(slices.DeleteFunc(timings, func(t timing) bool { return t.HeldOut }))
	if err != nil {
		return err
	}
	costs := ops.CostsOf(timings[0].Card.Facts)
	f := &fitter{costs: costs, samples: samples, constants: constantsOf(reflect.ValueOf(costs), "")}
	f.constants = slices.DeleteFunc(f.constants, func(c constant) bool {
		return len(only) > 0 && !slices.ContainsFunc(only, func(part string) bool { return strings.Contains(c.key, part) })
	})
	f.samples = slices.DeleteFunc(f.samples, func(s *sample) bool { return !slices.ContainsFunc(f.constants, s.dependsOn) })
	for _, c := range f.constants {
		f.start = append(f.start, math.Log(*c.value))
	}
	logs := f.start
	for _, f.softness = range []float64{0.03, 0.01, 0.005} {
		// A line search that fails near the minimum still returns the best point.
		best, err := optimize.Minimize(optimize.Problem{Func: f.loss, Grad: f.gradient}, logs, &optimize.Settings{MajorIterations: 200}, &optimize.LBFGS{Store: 30})
		if best == nil {
			return err
		}
		logs = best.X
		fmt.Printf("with a softness of %g, the loss is %.5f\n", f.softness, best.F)
	}
	for i, c := range f.constants {
		if *c.value, err = strconv.ParseFloat(strconv.FormatFloat(math.Exp(logs[i]), 'g', 4, 64), 64); err != nil {
			return err
		}
	}
	return atomicfile.Write(tablePath, func(w io.Writer) error {
		table := json.NewEncoder(w)
		table.SetIndent("", "  ")
		return table.Encode(costs)
	})
}

// constant is a float64 of the table. key is the kernel or decoder that it is under, if any.
type constant struct {
	value *float64
	key   string
}

func constantsOf(v reflect.Value, key string) (all []constant) {
	switch v = reflect.Indirect(v); v.Kind() {
	case reflect.Float64:
		return []constant{{v.Addr().Interface().(*float64), key}}
	case reflect.Struct:
		for _, field := range v.Fields() {
			all = append(all, constantsOf(field, key)...)
		}
	case reflect.Map:
		for _, own := range slices.SortedFunc(slices.Values(v.MapKeys()), func(a, b reflect.Value) int { return strings.Compare(a.String(), b.String()) }) {
			all = append(all, constantsOf(v.MapIndex(own), own.String())...)
		}
	default:
	}
	return all
}

type fitter struct {
	costs     *ops.Costs
	samples   []*sample
	constants []constant
	start     []float64
	// softness is the relative difference between two estimates at which the choice between them is smoothed.
	softness float64
}

// ridge keeps a constant that few timings reach near its start. Without it, a kernel's estimate runs wild on other shapes.
const ridge = 1e-3

// loss also leaves each rival's estimate and slope at these constants.
func (f *fitter) loss(logs []float64) (loss float64) {
	for i, c := range f.constants {
		*c.value = math.Exp(logs[i])
		loss += ridge * (logs[i] - f.start[i]) * (logs[i] - f.start[i])
	}
	each := make([]float64, len(f.samples))
	parallel.For(int64(len(each)), 16, func(start, end int64) {
		for i := start; i < end; i++ {
			each[i] = f.samples[i].loss(f.costs, f.softness)
		}
	})
	return loss + floats.Sum(each)
}

// gradient takes finite differences of only the launches that a constant reaches.
func (f *fitter) gradient(gradient, logs []float64) {
	const step, negligible = 1e-6, 1e-9
	f.loss(logs)
	type launch struct {
		work      []ops.Work
		ns, slope float64
	}
	reached := map[string][]launch{}
	for _, s := range f.samples {
		for _, r := range s.rivals {
			for i := 0; i < len(r.work) && math.Abs(r.slope) > negligible; i++ {
				l := launch{r.work[i : i+1], f.costs.Estimate(r.work[i]), r.slope / r.ns}
				for _, key := range slices.Compact([]string{"", r.work[i].Decoder, string(r.work[i].Kernel)}) {
					reached[key] = append(reached[key], l)
				}
			}
		}
	}
	for i, c := range f.constants {
		gradient[i] = 2 * ridge * (logs[i] - f.start[i])
		*c.value = math.Exp(logs[i] + step)
		for _, l := range reached[c.key] {
			gradient[i] += l.slope * (f.costs.Estimate(l.work...) - l.ns) / step
		}
		*c.value = math.Exp(logs[i])
	}
}
