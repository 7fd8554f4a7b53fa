package launch_test

import (
	"bytes"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/fp4bench/fp4bench/internal/gpu/device"
	"github.com/fp4bench/fp4bench/internal/gpu/launch"
	"github.com/fp4bench/fp4bench/internal/model/checkpoint"
	"github.com/fp4bench/fp4bench/internal/model/safetensors"
	"github.com/fp4bench/fp4bench/internal/ops/gemm"
	"github.com/fp4bench/fp4bench/internal/ops/pack"
	"github.com/fp4bench/fp4bench/internal/ops/rescale"
	"github.com/fp4bench/fp4bench/internal/quant"
	"github.com/fp4bench/fp4bench/internal/quant/loss"
	"github.com/fp4bench/fp4bench/internal/run/accuracy"
	"github.com/fp4bench/fp4bench/internal/tensor"
	"github.com/fp4bench/fp4bench/internal/testutil/benchtest"
	"github.com/fp4bench/fp4bench/internal/variants/registry"
	"github.com/fp4bench/fp4bench/internal/workload"
	"github.com/fp4bench/fp4bench/internal/workload/sweep"
	"github.com/fp4bench/fp4bench/internal/workload/synth"
	"github.com/fp4bench/fp4bench/kernels"
)

// walkFlags reach every branch of each workload's planners, and the limits of its sizes.
func walkFlags() map[string][]map[string]string {
	const dtypes, formats, groups = "f16,bf16", "int2,int4,int8,nvfp4,mxfp4,fp8", "32,64,128,256,-1"
	flags := map[string][]map[string]string{
		"cast":     {{"size": "1,2^20,2^34", "dtype": "bf16,f16,f32"}},
		"quantize": {{"size": "32,2^20,2^34", "dtype": "bf16,f16,f32", "scheme": "nvfp4,mxfp4,e2m1", "amax": "given,compute", "recipe": "torchao,compressed-tensors,modelopt"}},
		"ffn":      {{"m": "1,8,9,17,33,16384", "hidden": "128,5120,2^18", "inter": "128,17408,2^18", "stage": "gate-up,full"}},
		"gemv":     {{"shape": "160x1,4096x8192,1024x30000,2^20x2^20", "batch": "1,9,17,16384", "weights": formats, "group-size": groups, "dtype": dtypes}},
	}
	flags["quantize"] = append(flags["quantize"], map[string]string{
		"size": "32,2^34", "k": "32", "dtype": "bf16,f16,f32", "scheme": "nvfp4,mxfp4", "amax": "given,compute", "recipe": "torchao,compressed-tensors,modelopt", "scale-layout": "swizzled",
	}, map[string]string{
		"size": "2^15,2^34", "k": "32,2^14,2^15", "dtype": "bf16,f16,f32", "scheme": "fp8-block,fp8-token,fp8-tensor,int8-token,mxfp8", "scale-layout": "row-major,swizzled",
	})
	flags["gemv"] = append(flags["gemv"], map[string]string{"shape": "77x19,2^20x8", "batch": "1,16384", "act-order": "yes"})
	flags["gemv"] = append(flags["gemv"], map[string]string{
		"shape": "160x1,2^20x4096", "batch": "1,16384", "act-quant": strings.Join(quant.ActQuants(), ","), "stage": "full,gemm", "dtype": dtypes,
	})
	flags["gemv"] = append(flags["gemv"], map[string]string{"shape": "160x1,2^20x2^20", "batch": "1,9,16384", "weights": "fp8-channel,mxfp8"})
	flags["moe"] = []map[string]string{
		{"tokens": "1,3,16", "experts": "4", "top-k": "2", "hidden": "64,2^17", "inter": "32,2^17", "weights": "int4,int8,nvfp4,mxfp4,fp8,16bit", "group-size": groups, "dtype": dtypes},
		{"tokens": "40,80,140,400", "experts": "4", "top-k": "2", "weights": "int4,int8,nvfp4,mxfp4,fp8,fp8-channel,mxfp8,16bit", "group-size": "32,64,128", "dtype": dtypes},
		{"tokens": "1,16384", "experts": "4096", "top-k": "64", "hidden": "77", "inter": "19", "activation": "gpt-oss"},
		{"tokens": "1,400", "experts": "4", "top-k": "2", "hidden": "256", "inter": "128", "weights": "int4,fp8", "dtype": dtypes, "act-quant": strings.Join(quant.ActQuants(), ",")},
		{
			"tokens": "400,16384", "experts": "4", "top-k": "2", "hidden": "128,2^14", "inter": "32,2^17", "weights": "int4,mxfp4,fp8,fp8-channel", "dtype": dtypes,
			"act-quant": "fp8-token,fp8-tensor,int8-token",
		},
		{"tokens": "1,16384", "experts": "4", "top-k": "2", "hidden": "77,2^17", "inter": "19,2^17", "activation": "relu2", "act-order": "yes"},
		{"experts": "4096", "top-k": "1024", "hidden": "32", "inter": "32"},
	}
	random := rand.New(rand.NewPCG(1, 2))
	upTo := func(limit int64) int64 { return 1 + random.Int64N(limit)>>random.IntN(12) }
	for range 30 {
		flags["gemv"] = append(flags["gemv"], map[string]string{
			"k": fmt.Sprint(32 * upTo(1<<15)), "n": fmt.Sprint(upTo(1 << 20)), "batch": fmt.Sprint(upTo(1024)), "weights": formats, "group-size": groups,
		})
	}
	return flags
}

func buffersOf(specs []tensor.Spec, operands []workload.Operand) device.Buffers {
	buffers := device.Buffers{}
	for _, spec := range specs {
		buffers[spec.Name] = device.BufferAt(256, spec.Bytes())
	}
	for _, operand := range operands {
		buffers[operand.Name] = device.BufferAt(256, operand.Bytes)
	}
	return buffers
}

// walkCase prepares and runs every plan of a case.
func walkCase(gpu *fakeGPU, w *workload.Workload, c sweep.Case) error {
	problem, err := w.Open(c, gpu, 0)
	if err != nil {
		return err
	}
	plans := problem.Floor()
	if p, multiplies := problem.(workload.WithComputeBound); multiplies && p.ComputeBound().Plan != nil {
		plans = append(plans, *p.ComputeBound().Plan)
	}
	for _, variant := range w.Variants {
		more, err := variant.Plans(problem, c, gpu.Info())
		if _, skipped := errors.AsType[workload.Unsupported](err); err != nil && !skipped {
			return err
		}
		plans = append(plans, more...)
	}
	for _, plan := range plans {
		if err := walkPlan(problem, plan); err != nil {
			return err
		}
	}
	// Grids have the same limits on every GPU, so one shows that the longest sample keeps them.
	if gpu.facts.SMs == gpus["T4"].SMs {
		return walkHarness(problem, 256)
	}
	return walkHarness(problem, 2)
}

func walkPlan(problem workload.Problem, plan workload.Plan) error {
	for _, operand := range plan.Operands {
		if operand.Prepare == nil {
			continue
		}
		operand.Name = operand.Source
		if err := operand.Prepare(buffersOf(problem.Inputs(), []workload.Operand{operand})); err != nil {
			return err
		}
	}
	return plan.Run(buffersOf(nil, plan.Operands))
}

// walkHarness makes the launches that belong to no plan.
func walkHarness(problem workload.Problem, passes int64) error {
	sources, outputs := buffersOf(slices.Concat(problem.Inputs(), problem.Kept(passes)), nil), map[string]device.Pieces{}
	for _, spec := range problem.Activations() {
		sources[spec.Name] = device.BufferAt(256, passes*spec.Bytes())
	}
	for _, spec := range problem.Outputs() {
		outputs[spec.Name] = device.BufferAt(256, passes*spec.Bytes()).Split(passes)
	}
	if problem.BytesMoved() > 1<<22 {
		return nil // no sample has so many passes of a large case
	}
	if err := problem.Draw(sources, synth.Passes{Count: passes}); err != nil {
		return err
	}
	_, err := problem.UserCheck(workload.Claims{})(workload.Passes{Count: passes, Sources: sources, Outputs: outputs})
	return err
}

// walkDevice makes the launches that belong to no problem.
func walkDevice(gpu *fakeGPU) error {
	b := device.BufferAt(256, 1<<30)
	return errors.Join(
		device.CopyEach(gpu, b.Split(256), b.Split(256)), device.SetEach(gpu, b.Split(256), 0),
		synth.New(0, "").FillShuffled(gpu, b, b, tensor.F16, synth.OnlyFirst), synth.New(0, "").FillShuffled(gpu, b, b, tensor.F32, synth.OnlyFirst),
		gpu.Launch(device.Buffers{"word": b}, launch.HoldStream(kernels.At("word"), time.Second)),
	)
}

// walkAroundCuBLASLt stands in for the variants dense and cublaslt, which have no plans without cuBLASLt.
func walkAroundCuBLASLt(gpu *fakeGPU) error {
	for _, dtype := range []tensor.DType{tensor.F16, tensor.BF16} {
		at := kernels.At("any")
		largest := rescale.Problem{DType: dtype, Rows: 16384, N: 1 << 20, Accumulators: at, RowScales: at, ColumnScales: at, Output: at}
		if err := gpu.Launch(device.Buffers{"any": device.BufferAt(256, 1<<36)}, largest.Launch(gpu.facts)); err != nil {
			return err
		}
	}
	for _, format := range quant.WeightFormats() {
		for _, dtype := range []tensor.DType{tensor.F16, tensor.BF16} {
			s := quant.Scheme{Weights: quant.Format(format), Group: 128, Activations: dtype}.Shape(4096, 8192)
			if err := gpu.Launch(buffersOf(s.Tensors(), nil), pack.Dequantise(s, gpu.facts, kernels.At("scales"))); err != nil {
				return err
			}
		}
	}
	return nil
}

// walkGated makes the launches that only fp4bench.torch asks for.
func walkGated(gpu *fakeGPU) error {
	for _, dtype := range []tensor.DType{tensor.F16, tensor.BF16} {
		layout := pack.Of(quant.Scheme{Weights: quant.Int8, Group: 128, Activations: dtype}.Shape(4096, 28672))
		for _, r := range (gemm.Problem{Layout: layout, Rows: 96, Gated: true, Chained: true}).Ranges(gpu.facts) {
			buffers := device.Buffers{}
			for _, name := range []string{gemm.Input, gemm.Output, pack.Packed} {
				buffers[name] = device.BufferAt(256, layout.Bytes())
			}
			for _, w := range r.Workspaces {
				buffers[w.Name] = device.BufferAt(256, w.Bytes)
			}
			if err := gpu.Launch(buffers, r.Launches...); err != nil {
				return err
			}
		}
	}
	return nil
}

func walkAccuracy(t *testing.T, gpu device.Device) error {
	var layers []safetensors.Tensor
	for i, dtype := range []tensor.DType{tensor.BF16, tensor.F16, tensor.F32} {
		spec := tensor.New(fmt.Sprintf("layers.%d.up_proj.weight", i), dtype, 128, 128)
		layers = append(layers, safetensors.Tensor{Spec: spec, Data: bytes.NewReader(make([]byte, spec.Bytes()))})
	}
	return checkpoint.Use(benchtest.WriteTensors(t, layers...), func(c *checkpoint.Checkpoint) error {
		_, err := accuracy.Measure(t.Context(), gpu, c, []loss.Scheme{{Format: quant.FP8}}, func(float64, string) {})
		return err
	})
}

func walk(t *testing.T, facts launch.GPU) []launch.Launch {
	gpu := &fakeGPU{facts: facts}
	for _, w := range registry.Workloads {
		all := slices.DeleteFunc(w.EdgeCases(false), func(c sweep.Case) bool { return !slices.Contains(c.Params, workload.EveryTiling) })
		for _, flags := range walkFlags()[w.Name] {
			cases, err := w.Expand(flags, false)
			benchtest.Must(t, err)
			all = append(all, cases...)
		}
		for _, c := range all {
			if err := walkCase(gpu, w, c); err != nil {
				t.Fatalf("%s %s: %v", w.Name, c, err)
			}
		}
	}
	benchtest.Must(t, walkAroundCuBLASLt(gpu))
	benchtest.Must(t, walkDevice(gpu))
	benchtest.Must(t, walkGated(gpu))
	benchtest.Must(t, walkAccuracy(t, gpu))
	return gpu.launches
}

func TestEveryLaunchSuitsTheManifestAndEveryKernelIsLaunched(t *testing.T) {
	launched := map[kernels.Kernel]bool{}
	for name, facts := range gpus {
		if name != "H100" && !benchtest.Full() {
			continue
		}
		t.Run(name, func(t *testing.T) {
			launches := walk(t, facts)
			for _, l := range launches {
				launched[l.Kernel] = true
			}
			if name == "H100" {
				checkRacecheckReaches(t, facts, launches)
			}
		})
	}
	if !benchtest.Full() {
		return // some kernels are only for other GPUs
	}
	for _, module := range kernels.Modules() {
		for name := range module.Kernels {
			if !launched[kernels.Kernel(name)] {
				t.Errorf("no planner launches %s", name)
			}
		}
	}
}

func TestWavesAreWhatTheDriverCounts(t *testing.T) {
	gpu := benchtest.GPU(t)
	facts := gpu.Facts()
	if facts.Arch == launch.Turing && facts.Capability != launch.Turing {
		t.Skip("the manifest cannot know the portable build's registers")
	}
	for _, l := range walk(t, facts) {
		function, err := gpu.Function(l.Kernel)
		benchtest.Must(t, err)
		blocks, err := function.BlocksPerSM(l.Config)
		benchtest.Must(t, err)
		if got := facts.Wave(l); got != blocks*facts.SMs {
			t.Fatalf("%s with %+v: a wave of %d, and the driver says %d", l.Kernel, l.Config, got, blocks*facts.SMs)
		}
	}
}
