package quantize

import (
	"github.com/fp4bench/fp4bench/internal/quantizer"
	"github.com/fp4bench/fp4bench/kernels"
)

// The values of --recipe: whose quantiser the bytes equal.
const torchao, compressedTensors, modelOpt = quantizer.Torchao, quantizer.CompressedTensors, quantizer.ModelOpt

var recipes = quantizer.Recipes

// rule is a scheme with one of its recipes.
type rule struct {
	scheme scheme
	recipe string
}

// newRule takes no recipe as the default, which is also the only one for e2m1.
func newRule(s scheme, recipe string) rule {
	if recipe == "" || s == e2m1 {
		recipe = torchao
	}
	return rule{s, recipe}
}

// schemeTypes holds how the variants' kernels name each rule.
var schemeTypes = map[rule]kernels.Type{
	{e2m1, torchao}:            kernels.E2M1Scheme,
	{nvfp4, torchao}:           kernels.TorchaoNVFP4Scheme,
	{mxfp4, torchao}:           kernels.TorchaoMXFP4Scheme,
	{nvfp4, compressedTensors}: kernels.CompressedTensorsNVFP4Scheme,
	{mxfp4, compressedTensors}: kernels.CompressedTensorsMXFP4Scheme,
	{nvfp4, modelOpt}:          kernels.ModelOptNVFP4Scheme,
	{mxfp4, modelOpt}:          kernels.ModelOptMXFP4Scheme,
}
