// Package check computes reference GEMMs in float64, and compares outputs with them within a tolerance. Each step runs
// on the device: as a kernel of kernels/reference on a GPU, and as equivalent Go code on the CPU.
package check

import (
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/fp4bench/fp4bench/internal/gpu/device"
	"github.com/fp4bench/fp4bench/internal/gpu/launch"
	"github.com/fp4bench/fp4bench/internal/result"
	"github.com/fp4bench/fp4bench/internal/tensor"
	"github.com/fp4bench/fp4bench/internal/workload"
	"github.com/fp4bench/fp4bench/internal/workload/hard"
	"github.com/fp4bench/fp4bench/kernels"
)

// Tolerance bounds an output's error by OfValue*|Value| + OfNorm*Norm + Absolute + Slack, where Value, Norm and Slack
// are from the output's Expected.
type Tolerance struct {
	OfValue, OfNorm, Absolute float64
	// Exact requires the output to equal the reference rounded to the output's dtype.
	Exact bool
}

// Plus allows both errors.
func (t Tolerance) Plus(more Tolerance) Tolerance {
	return Tolerance{OfValue: t.OfValue + more.OfValue, OfNorm: t.OfNorm + more.OfNorm, Absolute: t.Absolute + more.Absolute}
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
	// Width is the outputs in a row.
	Width int64
	// Noise, if set, adds the tests of size, gain and place.
	Noise *Noise

	residuals residuals
	found     device.Mismatches
	// firstWrong is what the first mismatch should have been.
	firstWrong Expected
	figures    [kernels.FigureCount]float64
}

func (c *Comparison) outputs() device.Pieces { return c.Outputs["output"] }
func (c *Comparison) passElements() int64    { return c.outputs().Size / c.DType.Size() }

// Add compares whole rows of count outputs, starting at index first, with the Expected values in the named source.
func (c *Comparison) Add(source string, first, count int64) error {
	expected := c.Sources[source].Slice(0, count*kernels.ExpectedBytes)
	if c.Data != hard.NonFinite {
		return errors.Join(c.add(expected, first), c.addResiduals(expected, first))
	}
	for start, end := int64(0), int64(0); start < count; start = end + c.Width {
		end = start
		for end < count && !hard.IsNonFinite((first+end)%c.passElements()/c.Width) {
			end += c.Width
		}
		if end == start {
			continue
		}
		if err := c.add(expected.Slice(start*kernels.ExpectedBytes, (end-start)*kernels.ExpectedBytes), first+start); err != nil {
			return err
		}
	}
	return nil
}

func (c *Comparison) add(expected device.Buffer, first int64) error {
	compare := c.compareOnCPU
	if _, onGPU := c.Device.(device.Launcher); onGPU {
		compare = c.compareOnGPU
	}
	found, err := compare(expected, first, expected.Size()/kernels.ExpectedBytes)
	if err != nil {
		return err
	}
	if found.Count > 0 && c.found.Count == 0 {
		data, err := device.Download(c.Device, expected.Slice((found.First-first)*kernels.ExpectedBytes, kernels.ExpectedBytes))
		if err != nil {
			return err
		}
		c.firstWrong = ViewExpected(data)[0]
	}
	c.found.Merge(found)
	return nil
}

func (c *Comparison) compareOnGPU(expected device.Buffer, first, count int64) (device.Mismatches, error) {
	// cgo refuses a pointer into a struct that holds other pointers, so the statistics are transferred through a copy.
	figuresCopy := slices.Clone(c.figures[:])
	gpu, onHost := c.Device.(device.Launcher), tensor.View[byte](figuresCopy)
	buffers := device.Buffers{"outputs": c.outputs().Span, "expected": expected, figures: c.Sources[figures]}
	if err := gpu.Write(buffers[figures], onHost); err != nil {
		return device.Mismatches{}, err
	}
	found, err := gpu.Tally(buffers, launch.Launch{
		Kernel: kernels.ReferenceCompare(launch.TypeOf(c.DType)), Config: gpu.Facts().StridedEach(count, 1),
		Params: kernels.ReferenceCompareParams{
			Outputs: c.outputs().In("outputs"), PieceElements: c.passElements(), Expected: kernels.At("expected"), First: first, Count: count,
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

func (c *Comparison) compareOnCPU(expected device.Buffer, first, count int64) (found device.Mismatches, _ error) {
	outputs, each, f := c.outputs(), c.passElements(), &c.figures
	for i, e := range ViewExpected(expected.Bytes())[:count] {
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
		metrics := map[string]float64{result.ToleranceUsed: c.figures[kernels.MostUsed]}
		if c.figures[kernels.SignalPower] > 0 {
			metrics[result.RelativeRMS] = c.RelativeRMS()
		}
		pooled := c.pool()
		if fault, pass := c.noiseFault(); fault != "" {
			return workload.Verdict{Fault: fault, Pass: pass}, nil
		}
		if pooled != "" {
			return workload.Verdict{Fault: "with its earlier passes, " + pooled, Pooled: true}, nil
		}
		return workload.Verdict{Metrics: metrics, Outputs: c.Count * c.passElements()}, nil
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
