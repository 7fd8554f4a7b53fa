// Package quant is the one home of the number formats: their tensors, quantisers and dequantisers, and the types that
// decode them in kernels/weights. To add a format, give it an entry in the table here, a codec, and tests.
package quant

import (
	"slices"

	"github.com/fp4bench/fp4bench/internal/tensor"
	"github.com/fp4bench/fp4bench/kernels"
)

// Format is spelled as --weights and --scheme spell it.
type Format string

// The formats.
const (
	Int2  Format = "int2"
	Int4  Format = "int4"
	Int8  Format = "int8"
	NVFP4 Format = "nvfp4"
	MXFP4 Format = "mxfp4"
	// FP8 is E4M3 with an F32 scale for each FP8Block by FP8Block.
	FP8 Format = "fp8"
	// FP8Channel is E4M3 with an F32 scale for each column, and MXFP8 with an E8M0 scale for each 32 along K.
	FP8Channel Format = "fp8-channel"
	MXFP8      Format = "mxfp8"
	// Unquantised is 16-bit weights, in the activations' dtype.
	Unquantised Format = "16bit"
	// E2M1 is FP4 codes with no scale. It is not a weight format.
	E2M1 Format = "e2m1"
)

// FP8Block is the side of a block of FP8 weights.
const FP8Block = kernels.FP8Block

type definition struct {
	format Format
	bits   int64
	// block is how many weights along K share a scale, or 0 where --group-size or K sets that.
	block          int64
	hasGlobalScale bool
	codec          codec
}

// table is in the order that help and errors list the formats.
var table = []definition{
	{format: Int4, bits: 4, codec: integerCodec{}},
	{format: Int2, bits: 2, codec: integerCodec{}},
	{format: Int8, bits: 8, codec: integerCodec{}},
	{format: NVFP4, bits: 4, block: 16, hasGlobalScale: true, codec: fp4Codec{nvfp4Scales{}}},
	{format: MXFP4, bits: 4, block: 32, codec: fp4Codec{mxfp4Scales{}}},
	{format: FP8, bits: 8, block: FP8Block, codec: fp8Codec{blockScales{}}},
	{format: FP8Channel, bits: 8, codec: fp8Codec{channelScales{}}},
	{format: MXFP8, bits: 8, block: 32, codec: fp8Codec{mxfp8Scales{}}},
	{format: Unquantised, bits: 16, codec: unquantisedCodec{}},
	{format: E2M1, bits: 4},
}

// codec is all that depends on a weight format's tensors.
type codec interface {
	// tensors lists the codes, and then any scales, and any zero points or global scale.
	tensors(Shape) []tensor.Spec
	// encoder quantises bands of BandRows rows into the host's tensors. amax is the whole matrix's.
	encoder(s Shape, host tensor.Host, amax float32) (func(first int64, band []float32), error)
	// decoder fills in the levels and scales of a column, for the CPU variants.
	decoder(Shape, tensor.Host) func(*Column)
	// referenceColumn dequantises in f64, and shares no code with decoder.
	referenceColumn(s Shape, host tensor.Host, n int64, column []float64)
	// synthesise turns random bits in the codes into plausible weights.
	synthesise(s Shape, host tensor.Host, streamOf func(tensorName string) Random)
	setOddScale(s Shape, host tensor.Host, i int64, odd oddScale)
	makeScalesSubnormal(Shape, tensor.Host)
	selectColumns(Shape, tensor.Host, Columns) (tensor.Host, error)
	kernel(Shape) Kernel
}

// definition returns the zero value for an unknown format.
func (f Format) definition() *definition {
	for i := range table {
		if table[i].format == f {
			return &table[i]
		}
	}
	return &definition{}
}

// WeightFormats lists the quantised weight formats that pass every filter, as flags spell them.
func WeightFormats(filters ...func(Format) bool) (names []string) {
	for _, d := range table {
		if d.codec != nil && d.format != Unquantised && !slices.ContainsFunc(filters, func(passes func(Format) bool) bool { return !passes(d.format) }) {
			names = append(names, string(d.format))
		}
	}
	return names
}

// Bits is the width of a code.
func (f Format) Bits() int64 { return f.definition().bits }

// Block is how many weights along K share a scale, or 0 if the format does not fix that.
func (f Format) Block() int64 { return f.definition().block }

// HasGlobalScale reports whether the format has the tensor GlobalScale.
func (f Format) HasGlobalScale() bool { return f.definition().hasGlobalScale }

// IsFP4 holds for the block-scaled formats of E2M1 codes.
func (f Format) IsFP4() bool {
	_, is := f.definition().codec.(fp4Codec)
	return is
}

// IsFP8 holds for the formats of E4M3 codes.
func (f Format) IsFP8() bool {
	_, is := f.definition().codec.(fp8Codec)
	return is
}

// HasByteScales holds for the formats with a byte of scale for each short block.
func (f Format) HasByteScales() bool { return f.IsFP4() || f == MXFP8 }

// IsInteger holds for the formats with a group size and zero points.
func (f Format) IsInteger() bool { return f.definition().codec == integerCodec{} }
