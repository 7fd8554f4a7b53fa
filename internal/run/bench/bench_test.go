package bench_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"unsafe"

	"github.com/fp4bench/fp4bench/internal/gpu/cuda"
	"github.com/fp4bench/fp4bench/internal/gpu/device"
	"github.com/fp4bench/fp4bench/internal/result"
	"github.com/fp4bench/fp4bench/internal/run/bench"
	"github.com/fp4bench/fp4bench/internal/testutil/benchtest"
	"github.com/fp4bench/fp4bench/internal/variants/cast"
	"github.com/fp4bench/fp4bench/internal/workload"
	"github.com/fp4bench/fp4bench/internal/workload/sweep"
)

const size = 40_000

func castRequest(t *testing.T, elements int64, names ...string) bench.Request {
	return benchtest.Request(t, cast.Workload, sweep.NewCase(sweep.P("size", elements), sweep.P("dtype", "bf16")), names...)
}

// tampered is direct with a change, beside an honest tuned.
func tampered(t *testing.T, change func(*workload.Plan)) bench.Request {
	request := castRequest(t, size, "direct", "tuned")
	request.Variants[0] = benchtest.Tamper(request.Variants[0], change)
	return request
}

// goesWrongLate passes the first check and spoils the timed passes.
func goesWrongLate(dev device.Device) func(*workload.Plan) {
	passes := 0
	return benchtest.After(func(b device.Buffers) error {
		passes++
		if passes <= 10 {
			return nil
		}
		return dev.Set(b["output"].Slice(0, 1), 1)
	})
}

// strayWrite writes two bytes at an offset that Slice would refuse.
func strayWrite(dev device.Device, b device.Buffer, offset int64) error {
	if gpu, ok := dev.(*device.GPU); ok {
		return gpu.Set(device.BufferAt(b.Pointer()+cuda.Pointer(offset), 2), 0)
	}
	*(*uint16)(unsafe.Add(unsafe.Pointer(&b.Bytes()[0]), offset)) = 0
	return nil
}

func TestEveryModeTimesAndMeasures(t *testing.T) {
	benchtest.OnEachDevice(t, func(t *testing.T, dev device.Device) {
		for _, timing := range []string{result.KernelTiming, result.EndToEndTiming} {
			for _, cache := range []string{result.ColdCache, result.WarmCache} {
				options := benchtest.Quick()
				options.Timing, options.Cache, options.Runs, options.Rounds = timing, cache, new(7), 3
				rows := benchtest.Run(t, dev, options, castRequest(t, size, "direct", "tuned"))
				for i, peak := range []int64{4 * size, 2 * size} {
					row := rows[i]
					if row.Status != result.OK || len(row.SamplesNS) != 7 || len(row.RoundsNS) != 3 || row.FloorNS <= 0 ||
						row.PeakBytes != peak || row.BytesMoved != 4*size || row.Speedup != rows[0].MedianNS/row.MedianNS {
						t.Errorf("%s, %s: %+v", timing, cache, row)
					}
					if timing == result.EndToEndTiming && !strings.HasPrefix(row.FloorConfig, "rewrite") {
						t.Errorf("the floor %q allocates more than tuned", row.FloorConfig)
					}
				}
			}
		}
	})
}

func TestEachRoundHasItsTensorsElsewhere(t *testing.T) {
	benchtest.OnEachDevice(t, func(t *testing.T, dev device.Device) {
		places := func(rounds int) int {
			seen := map[uint64]bool{}
			options := benchtest.Quick()
			options.Cache, options.Runs, options.Rounds = result.WarmCache, new(6), rounds
			request := castRequest(t, 1<<25, "direct") // so large that a sample is one pass
			if dev.Info().Kind == result.CPU {
				request = castRequest(t, 1<<19, "direct")
			}
			request.Variants[0] = benchtest.Tamper(request.Variants[0], benchtest.After(func(b device.Buffers) error {
				seen[b["output"].Address()] = true
				return nil
			}))
			benchtest.Run(t, dev, options, request)
			return len(seen)
		}
		if few, more := places(1), places(6); more != few+5 {
			t.Errorf("one round has %d places, and six have %d", few, more)
		}
	})
}

func TestPlantedFaultsAreCaughtAndCostOneRow(t *testing.T) {
	benchtest.OnEachDevice(t, func(t *testing.T, dev device.Device) {
		for reason, change := range map[string]func(*workload.Plan){
			"at byte 80000 of output": benchtest.After(func(b device.Buffers) error { return strayWrite(dev, b["output"], 2*size) }),
			"at byte -2 of output":    benchtest.After(func(b device.Buffers) error { return strayWrite(dev, b["output"], -2) }),
			"changed its input":       benchtest.After(func(b device.Buffers) error { return dev.Set(b["input"].Slice(9, 1), 0xff) }),
			"index 0: got NaN":        func(p *workload.Plan) { p.Run = func(device.Buffers) error { return nil } },
			"no such launch":          benchtest.After(func(device.Buffers) error { return errors.New("no such launch") }),
			"in timed pass":           goesWrongLate(dev),
		} {
			rows := benchtest.Run(t, dev, benchtest.Quick(), tampered(t, change))
			if !rows[0].Broken() || !strings.Contains(rows[0].Reason, reason) || rows[0].Speedup != 0 {
				t.Errorf("want %q, got %s: %s", reason, rows[0].Status, rows[0].Reason)
			}
			if rows[1].Status != result.OK || !rows[1].Timed() || rows[1].Speedup != 0 {
				t.Errorf("beside a baseline with %q, tuned is %+v", reason, rows[1])
			}
		}
	})
}

func TestEveryPassGetsNewInputAndAPoisonedOutput(t *testing.T) {
	for _, cache := range []string{result.ColdCache, result.WarmCache} {
		seen, repeats := map[string]bool{}, 0
		request := castRequest(t, size, "direct", "tuned")
		for i, input := range []string{"input", "output"} { // tuned is in place
			request.Variants[i] = benchtest.Tamper(request.Variants[i], func(p *workload.Plan) {
				run := p.Run
				p.Run = func(b device.Buffers) error {
					if seen[string(b[input].Bytes())] {
						repeats++
					}
					seen[string(b[input].Bytes())] = true
					if input == "input" && len(seen) < 100 && bytes.Count(b["output"].Bytes(), []byte{0xff}) != 2*size {
						return errors.New("the output is not poison")
					}
					return run(b)
				}
			})
		}
		options := benchtest.Quick()
		options.Cache, options.Runs = cache, new(12)
		rows := benchtest.Run(t, device.NewCPU(), options, request)
		// Only the first, untimed pass of each variant has the same input.
		if rows[0].Status != result.OK || rows[1].Status != result.OK || repeats != 1 || len(seen) < 2*12*rows[0].PassesPerSample {
			t.Errorf("%s: %d inputs, %d repeats: %s%s", cache, len(seen), repeats, rows[0].Reason, rows[1].Reason)
		}
	}
}

func TestADumpHasTheFirstInputOrThatOfTheWrongPass(t *testing.T) {
	dev := device.NewCPU()
	_, first := benchtest.Dump(t, dev, cast.Workload, castRequest(t, size).Case, "direct")
	options := benchtest.Quick()
	options.DumpDir = t.TempDir()
	benchtest.Run(t, dev, options, tampered(t, goesWrongLate(dev)))
	wrong, right := benchtest.ReadTensors(t, bench.DumpPath(options.DumpDir, "direct")), benchtest.ReadTensors(t, bench.DumpPath(options.DumpDir, "tuned"))
	if !bytes.Equal(right["input"], first["input"]) || bytes.Equal(wrong["input"], first["input"]) || wrong["output"][0] != 1 {
		t.Error("the dumps are of other passes")
	}
}

func TestVariantsTakeTurnsInAShiftingOrder(t *testing.T) {
	var order []string
	options := benchtest.Quick()
	options.Runs, options.Rounds = new(3), 3
	options.Progress = func(done float64, doing string) {
		if done > 0 {
			order = append(order, strings.TrimPrefix(doing, "cast "))
		}
	}
	benchtest.Run(t, device.NewCPU(), options, castRequest(t, 100, "direct", "tuned"))
	if got, want := strings.Join(order, " "), "direct tuned floor tuned floor direct floor direct tuned"; got != want {
		t.Errorf("got %s", got)
	}
}

func TestStretchedRoundsKeepTheirCountAndTheirChecks(t *testing.T) {
	benchtest.OnEachDevice(t, func(t *testing.T, dev device.Device) {
		options, turns := benchtest.Quick(), 0
		options.Runs, options.LeastSpanNS = nil, 2e8
		options.Progress = func(done float64, doing string) {
			if done > 0 && doing == "cast tuned" {
				turns++
			}
		}
		rows := benchtest.Run(t, dev, options, tampered(t, goesWrongLate(dev)))
		if !strings.Contains(rows[0].Reason, "in timed pass") {
			t.Errorf("the late fault gave %q", rows[0].Reason)
		}
		if row := rows[1]; len(row.RoundsNS) != 2 || turns%2 != 0 || len(row.SamplesNS) < turns {
			t.Errorf("%d turns gave %d rounds of %d samples", turns, len(row.RoundsNS), len(row.SamplesNS))
		}

		options.Runs = new(4)
		if row := benchtest.Run(t, dev, options, castRequest(t, size, "tuned"))[0]; len(row.SamplesNS) != 4 {
			t.Errorf("4 runs gave %d samples", len(row.SamplesNS))
		}
	})
}

func TestNoEndToEndSampleComesJustAfterAnotherVariant(t *testing.T) {
	passes := map[string]int{}
	request := castRequest(t, 100, "direct", "tuned")
	var turn string
	for i, variant := range request.Variants {
		request.Variants[i] = benchtest.Tamper(variant, benchtest.After(func(device.Buffers) error {
			passes[turn]++
			return nil
		}))
	}
	options := benchtest.Quick()
	options.Timing, options.Runs, options.Rounds = result.EndToEndTiming, new(2), 2
	options.Progress = func(done float64, doing string) { turn = fmt.Sprintf("%s at %.2f", doing, done) }
	row := benchtest.Run(t, device.NewCPU(), options, request)[0]
	if got := passes["cast direct at 0.33"]; got < 3 || len(row.SamplesNS) != 2 {
		t.Errorf("a turn of one sample had %d passes, and the row has %d samples", got, len(row.SamplesNS))
	}
}

func TestWhatAPassAllocatesCountsTowardItsPeak(t *testing.T) {
	dev := device.NewCPU()
	request := tampered(t, benchtest.After(func(device.Buffers) error {
		return device.WithScratch(dev, 1000, func(device.Buffer) error { return nil })
	}))
	if row := benchtest.Run(t, dev, bench.Options{Verify: true}, request)[0]; row.PeakBytes != 4*size+1000 {
		t.Errorf("peak is %d", row.PeakBytes)
	}
}

func TestAProfileIsOnePass(t *testing.T) {
	passes, options := 0, benchtest.Quick()
	options.Profile = true
	rows := benchtest.Run(t, device.NewCPU(), options, tampered(t, benchtest.After(func(device.Buffers) error { passes++; return nil })))
	if passes != 1 || rows[0].Timed() || rows[0].Status != result.OK {
		t.Errorf("%d passes gave %+v", passes, rows[0])
	}
}

func TestRefusalsComeBeforeAnyAllocation(t *testing.T) {
	unable := castRequest(t, size, "direct", "tuned")
	unable.Variants[1].Plans = func(workload.Problem, sweep.Case, result.Device) ([]workload.Plan, error) {
		return nil, workload.Unsupported("no such unit")
	}
	benchtest.OnEachDevice(t, func(t *testing.T, dev device.Device) {
		options := benchtest.Quick()
		if row := benchtest.Run(t, dev, options, unable)[1]; row.Status != result.Skipped || row.Reason != "no such unit" {
			t.Errorf("got %+v", row)
		}
		options.Required = []string{"tuned"}
		for cause, requests := range map[string][]bench.Request{
			"is free":      {castRequest(t, size), castRequest(t, 1<<44)},
			"no such unit": {unable},
		} {
			peak, err := dev.Meter().Peak(func() error {
				_, err := bench.Run(t.Context(), dev, requests, options)
				return err
			})
			if _, ok := errors.AsType[device.Error](err); !ok || !strings.Contains(err.Error(), cause) || peak != 0 {
				t.Errorf("got %v after allocating %d bytes", err, peak)
			}
		}
	})
}

func TestAFullGPUIsNotTheVariantsFault(t *testing.T) {
	request := tampered(t, benchtest.After(func(device.Buffers) error { return cuda.ErrOutOfMemory }))
	file, err := bench.Run(t.Context(), device.NewCPU(), []bench.Request{request}, benchtest.Quick())
	if _, devices := errors.AsType[device.Error](err); !devices || file != nil {
		t.Errorf("got %v and %+v", err, file)
	}
}

func TestAnInterruptKeepsFinishedRows(t *testing.T) {
	benchtest.OnEachDevice(t, func(t *testing.T, dev device.Device) {
		ctx, cancel := context.WithCancel(t.Context())
		options := benchtest.Quick()
		options.Progress = func(done float64, _ string) {
			if done > 0.5 {
				cancel()
			}
		}
		file, err := bench.Run(ctx, dev, []bench.Request{castRequest(t, 100, "tuned"), castRequest(t, 200, "tuned")}, options)
		if !errors.Is(err, context.Canceled) || file.Complete || len(file.Results) != 1 || !file.Results[0].Timed() {
			t.Errorf("got %+v, %v", file, err)
		}
	})
}
