// Package check computes reference GEMMs in float64, and compares outputs with them within a tolerance. Each step runs
// on the device: as a kernel of kernels/reference on a GPU, and as equivalent Go code on the CPU.
package check

import (
	"fmt"
	"math"
	"slices"

	"github.com/fp4bench/fp4bench/internal/gpu/device"
	"github.com/fp4bench/fp4bench/internal/gpu/launch"
	"github.com/fp4bench/fp4bench/internal/result"
	"github.com/fp4bench/fp4bench/internal/tensor"
	"github.com/fp4bench/fp4bench/internal/workload"
	"github.com/fp4bench/fp4bench/kernels"
)

// Tolerance bounds an output's error by OfValue*|Value| + OfNorm*Norm + Absolute + Slack, where Value, Norm and Slack
// are from the output's Expected.
type Tolerance struct {
	OfValue, OfNorm, Absolute float64
	// Exact requires the output to equal the reference rounded to the output's dtype.
	Exact bool
}

func (t Tolerance) of(e Expected, dtype tensor.DType) (want, allowed float64) {
	if t.Exact {
		return float64(dtype.Round(float32(e.Value))), 0
	}
	return e.Value, t.OfValue*math.Abs(e.Value) + t.OfNorm*e.Norm + t.Absolute + e.Slack
}

// Comparison checks the outputs of some passes against the reference, a chunk at a time.
type Comparison struct {
	Device device.Device
	workload.Passes
	DType tensor.DType
	Tolerance

	found device.Mismatches
	// firstWrong is what the first mismatch should have been.
	firstWrong Expected
	figures    [kernels.FigureCount]float64
}

func (c *Comparison) outputs() device.Pieces { return c.Outputs["output"] }
func (c *Comparison) passElements() int64    { return c.outputs().Size / c.DType.Size() }

// Add compares count outputs, starting at index first, with the Expected values in the named source.
func (c *Comparison) Add(expected string, first, count int64) error {
	compare := c.compareOnCPU
	if _, onGPU := c.Device.(device.Launcher); onGPU {
		compare = c.compareOnGPU
	}
	found, err := compare(expected, first, count)
	if err != nil {
		return err
	}
	if found.Count > 0 && c.found.Count == 0 {
		data, err := device.Download(c.Device, c.Sources[expected].Slice((found.First-first)*kernels.ExpectedBytes, kernels.ExpectedBytes))
		if err != nil {
			return err
		}
		c.firstWrong = ViewExpected(data)[0]
	}
	c.found.Merge(found)
	return nil
}

func (c *Comparison) compareOnGPU(expected string, first, count int64) (device.Mismatches, error) {
	// cgo refuses a pointer into a struct that holds other pointers, so the statistics are transferred through a copy.
	figuresCopy := slices.Clone(c.figures[:])
	gpu, onHost := c.Device.(device.Launcher), tensor.View[byte](figuresCopy)
	buffers := device.Buffers{"outputs": c.outputs().Span, expected: c.Sources[expected], figures: c.Sources[figures]}
	if err := gpu.Write(buffers[figures], onHost); err != nil {
		return device.Mismatches{}, err
	}
	found, err := gpu.Tally(buffers, launch.Launch{
		Kernel: kernels.ReferenceCompare(launch.TypeOf(c.DType)), Config: gpu.Facts().StridedEach(count, 1),
		Params: kernels.ReferenceCompareParams{
			Outputs: c.outputs().In("outputs"), PieceElements: c.passElements(), Expected: kernels.At(expected), First: first, Count: count,
			OfValue: c.OfValue, OfNorm: c.OfNorm, Absolute: c.Absolute, Exact: c.Exact, Figures: kernels.At(figures), Mismatches: launch.Mismatches,
		},
	})
	if err != nil {
		return found, err
	}
	err = gpu.Read(onHost, buffers[figures])
	copy(c.figures[:], figuresCopy)
	return found, err
}

func (c *Comparison) compareOnCPU(expected string, first, count int64) (found device.Mismatches, _ error) {
	outputs, each, f := c.outputs(), c.passElements(), &c.figures
	for i, e := range ViewExpected(c.Sources[expected].Bytes())[:count] {
		index := first + int64(i)
		want, allowed := c.of(e, c.DType)
		off := float64(c.DType.Value(outputs.At(index/each).Bytes(), index%each)) - want
		switch miss := math.Abs(off); {
		case math.IsNaN(miss):
			found.Add(index)
		case miss > allowed:
			found.Add(index)
			f[kernels.MostLacking] = max(f[kernels.MostLacking], (miss-allowed)/e.Norm)
		case miss > 0:
			f[kernels.MostUsed] = max(f[kernels.MostUsed], miss/allowed)
		}
		f[kernels.ErrorPower] += off * off
		f[kernels.SignalPower] += want * want
		f[kernels.ErrorAlongSignal] += off * want
	}
	return found, nil
}

// RelativeRMS is RMS(output - reference) / RMS(reference).
func (c *Comparison) RelativeRMS() float64 {
	return math.Sqrt(c.figures[kernels.ErrorPower] / c.figures[kernels.SignalPower])
}

// Gain is the outputs' relative scale error: dot(output - reference, reference) / dot(reference, reference).
func (c *Comparison) Gain() float64 {
	return c.figures[kernels.ErrorAlongSignal] / c.figures[kernels.SignalPower]
}

// Verdict judges all the outputs added so far.
func (c *Comparison) Verdict() (workload.Verdict, error) {
	if c.found.Count == 0 {
		metrics := map[string]float64{"tolerance_used": c.figures[kernels.MostUsed]}
		if c.figures[kernels.SignalPower] > 0 {
			metrics[result.RelativeRMS] = c.RelativeRMS()
		}
		return workload.Verdict{Metrics: metrics}, nil
	}
	each := c.passElements()
	pass, index := c.found.First/each, c.found.First%each
	got, err := device.Download(c.Device, c.outputs().At(pass).Slice(index*c.DType.Size(), c.DType.Size()))
	if err != nil {
		return workload.Verdict{}, err
	}
	want, allowed := c.of(c.firstWrong, c.DType)
	fault := c.found.Describe(each, c.Count, c.DType.Value(got, 0), fmt.Sprintf("%.6g ± %.2g", want, allowed))
	return workload.Verdict{Fault: fault, Pass: pass}, nil
}

// Advice reports the measured error of a failed comparison, and a tolerance directive that would pass, if there is one.
// sumError is the accumulation error that was allowed, as a fraction of the norm.
func (c *Comparison) Advice(sumError float64) string {
	rms := c.RelativeRMS()
	if c.Exact || math.IsNaN(rms) || math.IsInf(rms, 0) {
		return ""
	}
	// The largest error in a few thousand outputs underestimates the largest in a billion.
	const headroom = 3
	needed := headroom * (sumError + c.figures[kernels.MostLacking])
	digit := math.Pow(10, math.Floor(math.Log10(needed)))
	advice := fmt.Sprintf("; its relative RMS error is %.2g", rms)
	if tolerance := math.Ceil(needed/digit) * digit; tolerance < 1 {
		advice += fmt.Sprintf(", and if that is only rounding, as from 16-bit accumulators, `fp4bench tolerance: %.1g` would pass", tolerance)
	}
	return advice
}
