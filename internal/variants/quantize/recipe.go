package quantize

import (
	"github.com/fp4bench/fp4bench/internal/quant"
)

// The values of --recipe: whose quantiser the bytes equal.
const torchao, compressedTensors, modelOpt = quant.Torchao, quant.CompressedTensors, quant.ModelOpt

var recipes = quant.Recipes

// rule is a scheme with one of its recipes.
type rule struct {
	scheme quant.Format
	recipe string
}

// newRule takes no recipe as the default, which is also the only one for e2m1.
func newRule(s quant.Format, recipe string) rule {
	if recipe == "" || s == e2m1 {
		recipe = torchao
	}
	return rule{s, recipe}
}
