package model

import (
	"cmp"
	"fmt"

	"github.com/fp4bench/fp4bench/internal/quant"
)

// The values of Format.Kind that the code tests for. Any other kind takes its name from package quant, or else from the
// config.
const (
	Integer = "int"
	NVFP4   = string(quant.NVFP4)
	MXFP4   = string(quant.MXFP4)
	FP8     = string(quant.FP8)
	MXFP8   = string(quant.MXFP8)
)

// WholeRow is the Group of weights with one scale for all of K.
const WholeRow = -1

// UsualGroup is the default group size of integer weights.
const UsualGroup = 128

// Format is what a config or a header says of a layer's weights and activations. It also covers formats that package quant lacks.
type Format struct {
	// Kind is empty for weights that are not quantised.
	Kind string `json:"format,omitempty"`
	Bits int64  `json:"bits"`
	// Group is the number of weights along K that share a scale, or 0 if the config does not give it.
	Group int64 `json:"group_size,omitempty"`
	// ActOrder says that a group's weights are scattered along K.
	ActOrder bool `json:"act_order,omitempty"`
	// ActQuant is one of package quant's formats, or else a description that CheckActivations refuses.
	ActQuant quant.ActQuant `json:"act_quant,omitempty"`
	// Symmetric says that every zero point of integer weights is half their range.
	Symmetric bool `json:"symmetric,omitempty"`
}

// The formats whose name determines every field.
var (
	Unquantised      = Format{Bits: 16}
	NVFP4Format      = fixedFormat(quant.NVFP4)
	MXFP4Format      = fixedFormat(quant.MXFP4)
	BlockFP8Format   = fixedFormat(quant.FP8)
	ChannelFP8Format = fixedFormat(quant.FP8Channel)
	MXFP8Format      = fixedFormat(quant.MXFP8)
)

func fixedFormat(f quant.Format) Format {
	return Format{Kind: string(f), Bits: f.Bits(), Group: cmp.Or(f.Block(), WholeRow)}
}

// IsQuantised is false for Unquantised.
func (f Format) IsQuantised() bool { return f.Kind != "" }

// HasWholeBlocks holds for FP4 and MXFP8, whose K must be a multiple of Group.
func (f Format) HasWholeBlocks() bool { return quant.Format(f.Kind).HasByteScales() }

// Flag is the format as --weights would spell it.
func (f Format) Flag() string {
	switch f.Kind {
	case "":
		return "16bit"
	case Integer:
		return fmt.Sprint(Integer, f.Bits)
	}
	return f.Kind
}

// WithWeights applies a valid value of --weights to the format. Integer weights keep their group size. The activations'
// format goes with the weights', and so is kept only if that is.
func (f Format) WithWeights(flag string) Format {
	own := f
	f = f.withWeightsAlone(flag)
	if f.Flag() != own.Flag() {
		return f.WithActivations(quant.ActNone)
	}
	f.ActQuant = own.ActQuant
	return f
}

func (f Format) withWeightsAlone(flag string) Format {
	switch chosen := quant.Format(flag); {
	case flag == Unquantised.Flag():
		return Unquantised
	case !chosen.IsInteger():
		return fixedFormat(chosen)
	case f.Kind != Integer:
		return Format{Kind: Integer, Bits: chosen.Bits(), Group: UsualGroup}
	default:
		f.Bits = chosen.Bits()
		return f
	}
}

// Describe is for messages, such as "int4 in groups of 128".
func (f Format) Describe() string {
	switch {
	case !f.IsQuantised():
		return "16 bits"
	case f.Kind != Integer || f.Group == 0:
		return f.Flag()
	case f.Group == WholeRow:
		return f.Flag() + " in one group"
	}
	return fmt.Sprintf("%s in groups of %d", f.Flag(), f.Group)
}

// Label is for tables, such as "int4/128 × fp8-token".
func (f Format) Label() string {
	text := f.Flag()
	if f.Kind == Integer && f.Group > 0 {
		text += fmt.Sprint("/", f.Group)
	}
	if f.ActOrder {
		text += " act-order"
	}
	if f.ActQuant != quant.ActNone {
		text += " × " + string(f.ActQuant)
	}
	return text
}
