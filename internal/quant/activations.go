package quant

import (
	"slices"

	"github.com/fp4bench/fp4bench/internal/tensor"
)

// ActQuant is how a GEMM's activations are quantised, as --act-quant spells it. The zero value is none.
type ActQuant string

// The activation formats.
const (
	ActNone          ActQuant = ""
	ActFP8Block      ActQuant = "fp8-block"
	ActFP8BlockUE8M0 ActQuant = "fp8-block-ue8m0"
	ActFP8Token      ActQuant = "fp8-token"
	ActFP8Tensor     ActQuant = "fp8-tensor"
	ActInt8Token     ActQuant = "int8-token"
	ActNVFP4         ActQuant = "nvfp4"
	ActMXFP4         ActQuant = "mxfp4"
	ActMXFP8         ActQuant = "mxfp8"
)

// noActQuant is ActNone in flags and directives.
const noActQuant = "none"

type actDefinition struct {
	format ActQuant
	// codes is U8 for two E2M1 codes, and scales is U8 for E4M3 or E8M0 bytes.
	codes, scales tensor.DType
	// block is how many values along K share a scale, or 0 for all of a row.
	block          int64
	hasGlobalScale bool
}

// actTable is in the order that help and errors list the formats.
var actTable = []actDefinition{
	{format: ActFP8Block, codes: tensor.E4M3, scales: tensor.F32, block: FP8Block},
	{format: ActFP8BlockUE8M0, codes: tensor.E4M3, scales: tensor.F32, block: FP8Block},
	{format: ActFP8Token, codes: tensor.E4M3, scales: tensor.F32},
	{format: ActFP8Tensor, codes: tensor.E4M3, scales: tensor.F32, hasGlobalScale: true},
	{format: ActInt8Token, codes: tensor.I8, scales: tensor.F32},
	{format: ActNVFP4, codes: tensor.U8, scales: tensor.U8, block: 16, hasGlobalScale: true},
	{format: ActMXFP4, codes: tensor.U8, scales: tensor.U8, block: 32},
	{format: ActMXFP8, codes: tensor.E4M3, scales: tensor.U8, block: 32},
}

func (a ActQuant) definition() actDefinition {
	if i := slices.IndexFunc(actTable, func(d actDefinition) bool { return d.format == a }); i >= 0 {
		return actTable[i]
	}
	return actDefinition{}
}

// ActQuants lists the values of --act-quant, with none first.
func ActQuants() []string {
	names := []string{noActQuant}
	for _, d := range actTable {
		names = append(names, string(d.format))
	}
	return names
}

// ActQuantOf takes one of ActQuants, or the empty parameter of a row without one.
func ActQuantOf(flag string) ActQuant {
	if flag == noActQuant {
		return ActNone
	}
	return ActQuant(flag)
}

// Flag is the inverse of ActQuantOf.
func (a ActQuant) Flag() string {
	if a == ActNone {
		return noActQuant
	}
	return string(a)
}

// Block is how many values along K share a scale, or 0 for all of a row.
func (a ActQuant) Block() int64 { return a.definition().block }

// CodesDType is E4M3, I8, or U8 for two E2M1 codes.
func (a ActQuant) CodesDType() tensor.DType { return a.definition().codes }

// IsFP8Block holds for the formats with an f32 scale for each FP8Block values. They differ only in how it is chosen.
func (a ActQuant) IsFP8Block() bool { return a.Block() == FP8Block }

// IsFP4 holds for the formats of E2M1 codes.
func (a ActQuant) IsFP4() bool { return a.CodesDType() == tensor.U8 }

// HasGlobalScale reports whether the format has a static scale, which is calibrated and so an input.
func (a ActQuant) HasGlobalScale() bool { return a.definition().hasGlobalScale }

// FitsBlocks reports whether K suits the format: FP4 and MXFP8 have no partial block.
func (a ActQuant) FitsBlocks(k int64) bool {
	return a.definition().scales != tensor.U8 || k%a.Block() == 0
}

// Codes is the quantised values of the activations of that name.
func (a ActQuant) Codes(name string, rows, k int64) tensor.Spec {
	if a.IsFP4() {
		k /= 2
	}
	return tensor.New(name+"_codes", a.CodesDType(), rows, k)
}

// Scales has a row's scales. For fp8-tensor, each row's is the static scale.
func (a ActQuant) Scales(name string, rows, k int64) tensor.Spec {
	each := int64(1)
	if a.Block() > 0 {
		each = tensor.CeilDiv(k, a.Block())
	}
	return tensor.New(name+"_scales", a.definition().scales, rows, each)
}

// ActGlobalScale is the static scale of the activations of that name. It multiplies their codes.
func ActGlobalScale(name string) tensor.Spec { return tensor.New(name+"_global_scale", tensor.F32, 1) }
