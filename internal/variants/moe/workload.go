// Package moe is the workload of a whole expert layer: each token goes through the FFNs that were chosen for it, and their
// results are summed. kernels/moe/kernels.cuh defines the terms.
package moe

import (
	"errors"
	"fmt"
	"slices"

	"github.com/fp4bench/fp4bench/internal/quant"
	"github.com/fp4bench/fp4bench/internal/workload"
	"github.com/fp4bench/fp4bench/internal/workload/count"
	"github.com/fp4bench/fp4bench/internal/workload/source"
	"github.com/fp4bench/fp4bench/internal/workload/sweep"
)

const name = "moe"

var (
	// fixedFormats have no group size to choose.
	fixedFormats = slices.Concat([]string{string(quant.MXFP4), string(quant.NVFP4)}, quant.WeightFormats(quant.Format.IsFP8), []string{string(quant.Unquantised)})
	formats      = append([]string{string(quant.Int4), string(quant.Int8)}, fixedFormats...)
	dtypes       = []string{"bf16", "f16"}
	shapeFlags   = []string{"experts", "top-k", "hidden", "inter"}
)

var flags = slices.Concat([]sweep.Flag{
	{Name: "tokens", Usage: "`counts` of tokens", Default: "1"},
	{Name: "experts", Usage: "`counts` of experts", Default: "128", CPUDefault: "16"},
	{Name: "top-k", Usage: "`counts` of experts per token", Default: "8", CPUDefault: "2"},
	{Name: "hidden", Usage: "model `widths`", Default: "2048", CPUDefault: "512"},
	{Name: "inter", Usage: "inner `widths` of an expert", Default: "768", CPUDefault: "256"},
	{Name: "weights", Usage: "weight `formats`", Choices: formats},
	{Name: "group-size", Usage: "`counts` of integer weights to a scale, where -1 is all of K", Choices: quant.GroupSizes},
	{Name: "dtype", Usage: "`types` of the activations and the output", Choices: dtypes},
	source.ActOrderFlag,
	source.SymmetricFlag,
	source.ActQuantFlag,
}, gluFlags, []sweep.Flag{routingFlag, ranksFlag}, sweep.ModelFlags, source.LayerFlags)

// Workload is the expert layer.
var Workload = &workload.Workload{
	Name:    name,
	Summary: "Run a whole layer of experts",
	Example: `  fp4bench moe --tokens 1,16,256 --experts 128 --top-k 8 --inter 768
  fp4bench moe --weights mxfp4 --activation gpt-oss --hidden 2880 --inter 2880
  fp4bench moe --weights fp8 --act-quant none,fp8-block --tokens 2048
  fp4bench moe --model Qwen3-30B-A3B --tokens 1,8,64 --routing skewed
  fp4bench moe --checkpoint gpt-oss-20b --layer model.layers.0.mlp.experts`,
	Flags:    flags,
	Suite:    []map[string]string{{}},
	GPUSuite: []map[string]string{{"tokens": "16"}},
	Variants: []workload.Variant{
		workload.Define("looped", "launches for each chosen expert, which the host knows beforehand", loopedPlans),
		workload.Define("sorted", "a sort by expert, two grouped GEMMs, an activation and a sum", sortedPlans),
		workload.Define("tuned", "the activation fused, and for few tokens no sort and a fused sum", tunedPlans),
	},
	BatchFlag: "tokens",
	Cases:     source.SymmetricNeedsIntegers(expand),
	EdgeCases: edgeCases,
	Search:    search,
	Open:      open,
}

func expand(v sweep.Values) ([]sweep.Case, error) {
	if err := source.CheckIntegerFlags(v); err != nil {
		return nil, err
	}
	if v.Given("activation") || !v.Given("model") && !source.IsLayerGiven(v) {
		if err := checkGLUFlags(v); err != nil {
			return nil, err
		}
	}
	if source.IsLayerGiven(v) && v.Given(ranksFlag.Name) {
		return nil, errors.New("--checkpoint runs a whole layer: leave out --ep, or take the shapes from --model")
	}
	if source.IsLayerGiven(v) {
		return checkpointCases(v)
	}
	if v.Given("model") || v.Given("top-k") {
		return modelUse.Expand(v)
	}
	topK, err := defaultTopK(v)
	if err != nil {
		return nil, err
	}
	return modelUse.Expand(v.With(map[string]string{"top-k": fmt.Sprint(topK)}))
}

// defaultTopK is a routing file's own. Otherwise it suits the fewest experts of the sweep.
func defaultTopK(v sweep.Values) (int64, error) {
	if path := v.Text(routingFlag.Name); routingFlag.NamesFile(path) {
		r, err := readRecording(path)
		return r.topK, err
	}
	experts, err := count.ParseList(v.Text("experts"))
	if err != nil {
		return 0, fmt.Errorf("--experts: %w", err)
	}
	return min(v.Int("top-k"), slices.Min(experts)), nil
}

// unchecked leaves a routing file unread, as a model's layer may yet bring the sizes that suit it.
func unchecked(v sweep.Values) ([]sweep.Case, error) {
	var axes []sweep.Axis
	for _, size := range append([]string{ranksFlag.Name, "tokens"}, shapeFlags...) {
		axes = append(axes, v.Counts(size, count.ParseList))
	}
	axes = append(axes, source.FormatAxis(v), v.Choices("dtype"), v.Choices("activation"), floatAxis(v, limitFlag), floatAxis(v, alphaFlag))
	return sweep.Combine(append(axes, routingAxis(v), source.ActQuantAxis(v))...)
}

func cases(v sweep.Values) ([]sweep.Case, error) {
	all, err := unchecked(v)
	if err != nil {
		return nil, err
	}
	for _, c := range all {
		if err := shapeOf(c).validate(); err != nil {
			return nil, err
		}
	}
	if all, err = onOneRank(all); err != nil {
		return nil, err
	}
	for _, c := range all { // a rank may have more rows than the layer has tokens
		if err := shapeOf(c).validate(); err != nil {
			return nil, fmt.Errorf("on one rank of --ep: %w", err)
		}
	}
	all = withoutDefaultGLU(all)
	return all, checkRecording(all)
}
