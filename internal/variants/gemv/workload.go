// Package gemv is the workload that multiplies rows of activations by quantised weights.
package gemv

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/fp4bench/fp4bench/internal/quant"
	"github.com/fp4bench/fp4bench/internal/result"
	"github.com/fp4bench/fp4bench/internal/workload"
	"github.com/fp4bench/fp4bench/internal/workload/count"
	"github.com/fp4bench/fp4bench/internal/workload/source"
	"github.com/fp4bench/fp4bench/internal/workload/sweep"
)

const (
	maxExtent = 1 << 20 // of K and N; a vocabulary is about a quarter of it
	maxBatch  = 16_384

	// unquantised is the value of --weights that only the variant dense can run.
	unquantised, dense = "16bit", "dense"
)

var (
	dtypes         = []string{"f16", "bf16"}
	integerWeights = quant.WeightFormats(quant.Format.IsInteger)
	fp4Weights     = quant.WeightFormats(quant.Format.IsFP4)
	fp8Weights     = quant.WeightFormats(quant.Format.IsFP8)

	quantisedWeights = quant.WeightFormats()
	allWeights       = append(slices.Clip(quantisedWeights), unquantised)
)

var flags = slices.Concat([]sweep.Flag{
	{Name: "k", Usage: "`counts` of inputs to each column", Default: "8192", CPUDefault: "1024"},
	{Name: "n", Usage: "`counts` of output columns", Default: "8192", CPUDefault: "1024"},
	{Name: "shape", Usage: "`shapes` as KxN, such as 4096x14336, in place of --k and --n"},
	{Name: "batch", Usage: "`counts` of activation rows", Default: "1"},
	{Name: "weights", Usage: "weight `formats`", Choices: allWeights},
	{Name: "group-size", Usage: "`counts` of integer weights to a scale, where -1 is all of K", Choices: quant.GroupSizes},
	{Name: "dtype", Usage: "`types` of the activations and the output", Choices: dtypes},
	source.ActOrderFlag,
	source.SymmetricFlag,
	source.ActQuantFlag,
	stageFlag,
}, sweep.ModelFlags, source.LayerFlags)

// Workload is the GEMV.
var Workload = &workload.Workload{
	Name:    "gemv",
	Summary: "Multiply rows of activations by quantised weights",
	Example: `  fp4bench gemv
  fp4bench gemv --shape 4096x4096,8192x28672 --batch 1,16
  fp4bench gemv --weights int2,int8 --group-size 64 --dtype bf16
  fp4bench gemv --weights nvfp4,mxfp4 --batch 1..16 --variant dense,tuned
  fp4bench gemv --weights fp8 --act-quant none,fp8-block --batch 1,256
  fp4bench gemv --model Llama-3.1-8B/config.json --weights int4 --tp 2
  fp4bench gemv --checkpoint Llama-3.1-8B-AWQ --layer model.layers.0.mlp.up_proj`,
	Flags:    flags,
	Suite:    []map[string]string{{"weights": "int4,nvfp4"}},
	GPUSuite: []map[string]string{{"shape": "4096x14336", "batch": "1,16", "dtype": "bf16"}},
	Variants: []workload.Variant{
		workload.Define("atomic", "tiles of K and N, added into the output with atomics", onPlainRows(atomicPlans)).With(result.SixteenBitSums),
		workload.Define(dense, "cuBLASLt on the dequantised 16-bit weights", onPlainRows(densePlans)).OnCuBLASLt(),
		workload.Define("cublaslt", "cuBLASLt's FP8 or INT8 GEMM, in cases with --act-quant", cublasLtPlans).OnCuBLASLt().OnlyFor(hasActQuant),
		workload.Define("tuned", "repacked weights on tensor cores; the same bits on every run", tunedPlans),
	},
	BatchFlag:    "batch",
	ScaleLayouts: quant.ScaleLayouts,
	Cases:        source.SymmetricNeedsIntegers(expand),
	EdgeCases:    edgeCases,
	Search:       search,
	Open:         open,
}

func expand(v sweep.Values) ([]sweep.Case, error) {
	if err := source.CheckIntegerFlags(v); err != nil {
		return nil, err
	}
	casesOf := ModelUse.Expand
	if source.IsLayerGiven(v) {
		casesOf = checkpointCases
	}
	all, err := casesOf(v)
	if err != nil {
		return nil, err
	}
	return all, checkStage(v, all)
}

func cases(v sweep.Values) ([]sweep.Case, error) {
	extents := []sweep.Axis{v.Counts("k", count.ParseList), v.Counts("n", count.ParseList)}
	if v.Given("shape") {
		if v.Given("k") || v.Given("n") {
			return nil, errors.New("--shape takes the place of --k and --n: give one or the other")
		}
		extents = []sweep.Axis{shapes(v.Text("shape"))}
	}
	all, err := sweep.Combine(append(extents, v.Counts("batch", count.ParseList), source.FormatAxis(v), v.Choices("dtype"), activationFormats(v))...)
	for _, c := range all {
		if err := shapeOf(c).validate(); err != nil {
			return nil, err
		}
	}
	return all, err
}

func shapes(list string) sweep.Axis {
	var axis sweep.Axis
	for item := range strings.SplitSeq(list, ",") {
		kText, nText, paired := strings.Cut(strings.NewReplacer("X", "x", "×", "x").Replace(item), "x")
		if !paired {
			return sweep.Axis{Err: fmt.Errorf("--shape: %q is not KxN, like 4096x14336", item)}
		}
		k, err := count.Parse(kText)
		if err != nil {
			return sweep.Axis{Err: fmt.Errorf("--shape: %w", err)}
		}
		n, err := count.Parse(nText)
		if err != nil {
			return sweep.Axis{Err: fmt.Errorf("--shape: %w", err)}
		}
		point := []sweep.Param{sweep.P("k", k), sweep.P("n", n)}
		if !slices.ContainsFunc(axis.Points, func(p []sweep.Param) bool { return slices.Equal(p, point) }) {
			axis.Points = append(axis.Points, point)
		}
	}
	return axis
}
