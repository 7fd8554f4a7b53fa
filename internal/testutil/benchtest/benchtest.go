// Package benchtest helps tests drive the real pipeline on every device that the machine has.
package benchtest

import (
	"bytes"
	"errors"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/fp4bench/fp4bench/internal/gpu/cuda"
	"github.com/fp4bench/fp4bench/internal/gpu/device"
	"github.com/fp4bench/fp4bench/internal/model/safetensors"
	"github.com/fp4bench/fp4bench/internal/result"
	"github.com/fp4bench/fp4bench/internal/run/bench"
	"github.com/fp4bench/fp4bench/internal/tensor"
	"github.com/fp4bench/fp4bench/internal/workload"
	"github.com/fp4bench/fp4bench/internal/workload/hard"
	"github.com/fp4bench/fp4bench/internal/workload/sweep"
)

// RequireGPU names the environment variable that makes a missing GPU a failure rather than a skip.
const RequireGPU = "FP4BENCH_TEST_REQUIRE_GPU"

// Full reports whether to run the slow tests, and every case of those that otherwise take a sample. CI does.
func Full() bool { return os.Getenv("FP4BENCH_TEST_FULL") != "" }

// Must fails the test on an error.
func Must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// GPU opens GPU 0 for this test's goroutine, or skips the test.
func GPU(t testing.TB) *device.GPU {
	t.Helper()
	gpu, err := device.OpenGPU(0)
	if errors.Is(err, cuda.ErrNoGPU) && os.Getenv(RequireGPU) == "" {
		t.Skip(err)
	}
	Must(t, err)
	t.Cleanup(func() { Must(t, gpu.Close()) })
	return gpu
}

// OnEachDevice runs a test on the CPU and on the GPU, and fails it if it leaks device memory.
// The test must not start subtests, which run on other goroutines.
func OnEachDevice(t *testing.T, test func(t *testing.T, dev device.Device)) {
	t.Helper()
	leakFree := func(t *testing.T, dev device.Device) {
		before := dev.Meter().Held()
		test(t, dev)
		if leaked := dev.Meter().Held() - before; leaked != 0 {
			t.Errorf("leaked %d bytes", leaked)
		}
	}
	t.Run("cpu", func(t *testing.T) { leakFree(t, device.NewCPU()) })
	t.Run("gpu", func(t *testing.T) { leakFree(t, GPU(t)) })
}

// Quick is the shortest timed run: no warm-up, and two rounds of two samples.
func Quick() bench.Options {
	return bench.Options{Settings: result.Settings{
		Timing: result.KernelTiming, Cache: result.ColdCache, Warmup: new(0), Runs: new(4), Rounds: 2,
	}}
}

// Case builds a case from alternating flag names and values, with the CPU's defaults for the rest.
func Case(t *testing.T, w *workload.Workload, flags ...string) sweep.Case {
	t.Helper()
	given := map[string]string{}
	for pair := range slices.Chunk(flags, 2) {
		given[pair[0]] = pair[1]
	}
	cases, err := w.Expand(given, true)
	Must(t, err)
	return cases[0]
}

// Request asks for the named variants, or the default ones, on one case.
func Request(t *testing.T, w *workload.Workload, c sweep.Case, names ...string) bench.Request {
	t.Helper()
	selected, err := w.Select(names)
	Must(t, err)
	return bench.Request{Workload: w, Case: c, Variants: workload.ForCase(c, selected, names)}
}

// Run returns the rows of the requests.
func Run(t *testing.T, dev device.Device, options bench.Options, requests ...bench.Request) []result.Row {
	t.Helper()
	file, err := bench.Run(t.Context(), dev, requests, options)
	Must(t, err)
	return file.Results
}

// sampledCases is a prime stride, so that it meets every value of a short axis.
const sampledCases = 7

// VerifyEdgeCases is `fp4bench verify` for one workload. On a GPU, tuned must also give the same bits on every run: the edge
// cases reach each tiling and each split, which the planners choose only for large shapes.
func VerifyEdgeCases(t *testing.T, w *workload.Workload) {
	t.Helper()
	OnEachDevice(t, func(t *testing.T, dev device.Device) {
		for n, c := range w.EdgeCases(false) {
			if dev.Info().Kind != result.CUDA && !Full() && n%sampledCases != 0 {
				continue
			}
			request := Request(t, w, c)
			for i, v := range request.Variants {
				// verify itself repeats the passes of FirstRow.
				if v.Name == "tuned" && dev.Info().Kind == result.CUDA && c.Text("data") != hard.FirstRow {
					request.Variants[i] = Tamper(v, SameBits(dev, gpuRuns))
				}
			}
			for i, row := range Run(t, dev, bench.Options{Verify: true}, request) {
				mustRun := i == 0 && c.Text("data") == "" || row.Variant == "tuned"
				if row.Broken() || mustRun && row.Status != result.OK {
					t.Errorf("%s: %s is %s: %s", row.Case, row.Variant, row.Status, row.Reason)
				}
			}
		}
	})
}

// Tamper is the variant with its plans changed, to plant a fault.
func Tamper(v workload.Variant, change func(*workload.Plan)) workload.Variant {
	plansOf := v.Plans
	v.Plans = func(p workload.Problem, c sweep.Case, dev result.Device) ([]workload.Plan, error) {
		plans, err := plansOf(p, c, dev)
		for i := range plans {
			change(&plans[i])
		}
		return plans, err
	}
	return v
}

// After makes a change for Tamper that runs more work at the end of every pass.
func After(more func(device.Buffers) error) func(*workload.Plan) {
	return func(plan *workload.Plan) {
		run := plan.Run
		plan.Run = func(b device.Buffers) error { return errors.Join(run(b), more(b)) }
	}
}

const gpuRuns = 10

// SameBits makes a change for Tamper that runs every pass many times, and fails it if an output ever differs.
// It keeps the outputs on the device until the last run, as synchronising is slow on a shared GPU.
func SameBits(dev device.Device, runs int64) func(*workload.Plan) {
	return func(plan *workload.Plan) {
		run := plan.Run
		plan.Run = func(b device.Buffers) error {
			var outputs []device.Buffer
			var runBytes int64
			for _, o := range plan.Operands {
				if o.Role == workload.Output || o.Role == workload.InPlace {
					outputs, runBytes = append(outputs, b[o.Name]), runBytes+b[o.Name].Size()
				}
			}
			return device.WithScratch(dev, runs*runBytes, func(kept device.Buffer) error {
				for at := int64(0); at < kept.Size(); {
					if err := run(b); err != nil {
						return err
					}
					for _, output := range outputs {
						if err := dev.Copy(kept.Slice(at, output.Size()), output); err != nil {
							return err
						}
						at += output.Size()
					}
				}
				all, err := device.Download(dev, kept)
				if err == nil && !bytes.Equal(all[runBytes:], all[:(runs-1)*runBytes]) {
					return errors.New("an output differs between two runs")
				}
				return err
			})
		}
	}
}

// CheckTunedIsRightAndSteady verifies every configuration of tuned on the cases, each run many times.
func CheckTunedIsRightAndSteady(t *testing.T, dev device.Device, w *workload.Workload, cases []sweep.Case) {
	t.Helper()
	runs := int64(gpuRuns)
	if dev.Info().Kind == result.CPU {
		runs = 2
	}
	for _, c := range cases {
		request := Request(t, w, c, "tuned")
		request.Variants[0] = Tamper(request.Variants[0], SameBits(dev, runs))
		if row := Run(t, dev, bench.Options{Verify: true}, request)[0]; row.Status != result.OK {
			t.Errorf("%s is %s: %s", c, row.Status, row.Reason)
		}
	}
}

// Misreading makes a change for Tamper in which the variant sees an altered copy of one input, as a kernel that
// misreads it would. It waits for the device, so it is only for runs that time nothing.
func Misreading(dev device.Device, input string, alter func([]byte)) func(*workload.Plan) {
	wrap := func(work func(device.Buffers) error) func(device.Buffers) error {
		return func(b device.Buffers) error {
			if _, reads := b[input]; !reads {
				return work(b)
			}
			data, err := device.Download(dev, b[input])
			if err != nil {
				return err
			}
			alter(data)
			return device.WithScratch(dev, int64(len(data)), func(altered device.Buffer) error {
				if err := dev.Write(altered, data); err != nil {
					return err
				}
				b = maps.Clone(b)
				b[input] = altered
				return work(b)
			})
		}
	}
	return func(plan *workload.Plan) {
		plan.Run, plan.Operands = wrap(plan.Run), slices.Clone(plan.Operands)
		for i, o := range plan.Operands {
			if o.Prepare != nil {
				plan.Operands[i].Prepare = wrap(o.Prepare)
			}
		}
	}
}

// GoKernel is the workload.UserKernel of a test's kernel that is written in Go.
type GoKernel struct{}

// Files implements workload.UserKernel.
func (GoKernel) Files() []string { return nil }

// NeedsGPU implements workload.UserKernel.
func (GoKernel) NeedsGPU() bool { return false }

// NeedsPython implements workload.UserKernel.
func (GoKernel) NeedsPython() bool { return false }

// UserKernel stands in for a user's kernel on the CPU. It has the problem's tensors as operands, and is checked
// as such a kernel is. change gives it its Run. names are the tensors that it asks for, where that matters.
func UserKernel(claims workload.Claims, change func(*workload.Plan), names ...string) workload.Variant {
	return workload.Variant{Name: "mine", UserKernel: GoKernel{}, Plans: func(p workload.Problem, _ sweep.Case, _ result.Device) ([]workload.Plan, error) {
		if adapter, adapts := p.(workload.WithUserPlans); adapts {
			own, err := adapter.ForUserKernel(workload.UserNeeds{Claims: claims, Names: func(name string) bool { return slices.Contains(names, name) }})
			if err != nil {
				return nil, err
			}
			p = own
		}
		plan := workload.Plan{Operands: workload.Reads(p.Inputs()...), Claims: claims, Check: p.UserCheck(claims)}
		for _, output := range p.Outputs() {
			plan.Operands = append(plan.Operands, workload.Writes(output))
		}
		change(&plan)
		if own, adapts := p.(workload.UserProblem); adapts {
			plan = own.Adapt(plan)
		}
		return []workload.Plan{plan}, nil
	}}
}

// RunUserKernel gives the row of a Go kernel that stands in for a user's.
func RunUserKernel(t *testing.T, w *workload.Workload, c sweep.Case, options bench.Options, claims workload.Claims, kernel func(tensor.Host),
	names ...string,
) result.Row {
	t.Helper()
	v := UserKernel(claims, func(plan *workload.Plan) { plan.Run = device.OnCPU(kernel) }, names...)
	return Run(t, device.NewCPU(), options, bench.Request{Workload: w, Case: c, Variants: []workload.Variant{v}})[0]
}

// Dump runs one variant and returns its row and its tensors by name.
func Dump(t *testing.T, dev device.Device, w *workload.Workload, c sweep.Case, variant string) (result.Row, map[string][]byte) {
	t.Helper()
	dir := t.TempDir()
	rows := Run(t, dev, bench.Options{Verify: true, DumpDir: dir}, Request(t, w, c, variant))
	return rows[0], ReadTensors(t, bench.DumpPath(dir, variant))
}

// ReadTensors loads a whole safetensors file.
func ReadTensors(t *testing.T, path string) map[string][]byte {
	t.Helper()
	file, err := safetensors.Open(path)
	Must(t, err)
	defer func() { Must(t, file.Close()) }()
	tensors := map[string][]byte{}
	for _, name := range file.Names() {
		_, data, err := file.Tensor(name)
		Must(t, err)
		tensors[name], err = io.ReadAll(data)
		Must(t, err)
	}
	return tensors
}

// WriteTensors saves a safetensors file that lasts as long as the test.
func WriteTensors(t *testing.T, tensors ...safetensors.Tensor) string {
	t.Helper()
	var content bytes.Buffer
	Must(t, safetensors.Write(&content, tensors))
	path := filepath.Join(t.TempDir(), "tensors.safetensors")
	Must(t, os.WriteFile(path, content.Bytes(), 0o600))
	return path
}
