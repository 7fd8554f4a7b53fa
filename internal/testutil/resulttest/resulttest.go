// Package resulttest makes result files with known contents, to test and to measure what reads them.
package resulttest

import (
	"slices"
	"strconv"

	"github.com/fp4bench/fp4bench/internal/result"
	"github.com/fp4bench/fp4bench/internal/result/stats"
)

// File is a complete run on a made-up GPU, with only the required fields.
func File(rows ...result.Row) *result.File {
	return &result.File{
		Schema: result.Schema, Complete: true, Tool: result.Tool{Version: "v1"},
		Settings: result.Settings{Timing: result.KernelTiming, Cache: result.ColdCache},
		Device:   result.Device{Kind: result.CUDA, Name: "Example GPU"},
		Results:  rows,
	}
}

// Row is a row that is right, with one sample in each of the given rounds.
func Row(size int, variant string, rounds ...float64) result.Row {
	text := strconv.Itoa(size)
	return result.Row{
		Workload: "demo", Case: "size=" + text, Params: map[string]string{"size": text}, Variant: variant, Status: result.OK,
		Timing:     result.Timing{MedianNS: stats.Median(rounds), MeanNS: stats.Mean(rounds), SamplesNS: rounds, RoundsNS: rounds},
		BytesMoved: int64(size), PeakBytes: int64(size),
	}
}

// Slowed is a copy of the file in which one row takes factor times as long.
func Slowed(f *result.File, index int, factor float64) *result.File {
	slowed := *f
	slowed.Results = slices.Clone(f.Results)
	t := &slowed.Results[index].Timing
	t.MedianNS, t.MeanNS = factor*t.MedianNS, factor*t.MeanNS
	for _, times := range []*[]float64{&t.SamplesNS, &t.RoundsNS} {
		*times = slices.Clone(*times)
		for i := range *times {
			(*times)[i] *= factor
		}
	}
	return &slowed
}
