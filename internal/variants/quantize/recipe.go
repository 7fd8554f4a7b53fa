package quantize

import (
	"github.com/fp4bench/fp4bench/internal/quant"
)

// The values of --recipe: the library whose quantiser the bytes must match.
const torchao, compressedTensors, modelOpt = quant.Torchao, quant.CompressedTensors, quant.ModelOpt

var recipes = quant.Recipes

// rule is a scheme with one of its recipes.
type rule struct {
	scheme quant.Format
	recipe string
}

// newRule takes no recipe as the default, which is also the only one for e2m1 and the 8-bit schemes.
func newRule(s quant.Format, recipe string) rule {
	if recipe == "" || !s.IsFP4() {
		recipe = torchao
	}
	return rule{s, recipe}
}
