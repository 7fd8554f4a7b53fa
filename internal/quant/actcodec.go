package quant

import (
	"math"

	"github.com/fp4bench/fp4bench/internal/parallel"
	"github.com/fp4bench/fp4bench/internal/tensor"
	"github.com/fp4bench/fp4bench/internal/tensor/minifloat"
)

// Is8Bit holds for the formats of E4M3 or INT8 codes.
func (a ActQuant) Is8Bit() bool { return a != ActNone && !a.IsFP4() }

// LargestCode is the value at which the codes saturate.
func (a ActQuant) LargestCode() float32 {
	switch {
	case a.IsFP4():
		return MaxE2M1
	case a == ActInt8Token:
		return math.MaxInt8
	}
	return minifloat.MaxE4M3
}

// StaticRange is the largest magnitude that a static scale holds. It is infinite for a format without one.
func (a ActQuant) StaticRange(globalScale float32) float32 {
	switch a {
	case ActFP8Tensor:
		return globalScale * minifloat.MaxE4M3
	case ActNVFP4:
		return globalScale * minifloat.MaxE4M3 * MaxE2M1
	}
	return float32(math.Inf(1))
}

// ActCodec is the CPU's quantiser of rows of K activations.
type ActCodec struct {
	Format ActQuant
	K      int64
	// GlobalScale is 1 for a format without one.
	GlobalScale float32
}

// Codec reads any static scale of the activations of that name from host.
func (a ActQuant) Codec(host tensor.Host, name string, k int64) ActCodec {
	c := ActCodec{a, k, 1}
	if a.HasGlobalScale() {
		c.GlobalScale = tensor.F32.Value(host[ActGlobalScale(name).Name], 0)
	}
	return c
}

// eachBlock gives the index of each block's scale, and of its values from first to end.
func (c ActCodec) eachBlock(values int, visit func(scale, first, end int64)) {
	block := c.K
	if c.Format.Block() > 0 {
		block = c.Format.Block()
	}
	blocks := tensor.CeilDiv(c.K, block)
	parallel.For(int64(values)/c.K, tensor.CeilDiv(syntheticGrain, c.K), func(start, end int64) {
		for row := start; row < end; row++ {
			for b := range blocks {
				visit(row*blocks+b, row*c.K+b*block, row*c.K+min((b+1)*block, c.K))
			}
		}
	})
}

// Quantise writes the Codes and Scales of whole rows.
func (c ActCodec) Quantise(codes, scales []byte, values []float32) {
	c.eachBlock(len(values), func(i, first, end int64) {
		block := values[first:end]
		var amax float32
		for _, x := range block {
			if x = max(x, -x); x > amax { // false for NaN
				amax = x
			}
		}
		if c.Format.IsFP4() {
			scales[i] = c.encodeFP4(codes[first/2:], block, amax)
			return
		}
		scale := c.scale(amax)
		switch c.Format {
		case ActMXFP8:
			scales[i] = MXFP8Scale(amax)
			EncodeFP8(codes[first:], block, minifloat.DecodeE8M0(scales[i]))
			return
		case ActInt8Token:
			for k, x := range block {
				codes[first+int64(k)] = byte(int8(min(max(math.RoundToEven(float64(x/scale)), -math.MaxInt8), math.MaxInt8)))
			}
		default:
			EncodeFP8(codes[first:], block, scale)
		}
		tensor.F32.SetValue(scales, i, scale)
	})
}

// scale is a block's, in the formats that store an f32.
func (c ActCodec) scale(amax float32) float32 {
	scale := max(amax/c.Format.LargestCode(), 1e-12)
	switch c.Format {
	case ActFP8Tensor:
		return c.GlobalScale
	case ActFP8BlockUE8M0:
		const mantissa = 1<<23 - 1
		return math.Float32frombits((math.Float32bits(scale) + mantissa) &^ mantissa)
	}
	return scale
}

func (c ActCodec) encodeFP4(pairs []byte, block []float32, amax float32) (scale byte) {
	recipe := FP4{Global: c.GlobalScale, DType: tensor.F32, format: MXFP4, recipe: Torchao}
	if c.Format == ActNVFP4 {
		recipe.format = NVFP4
	}
	var codes [32]uint8
	own := recipe.Scale(amax)
	recipe.Encode(codes[:], block, own)
	for i := range len(block) / 2 {
		pairs[i] = codes[2*i] | codes[2*i+1]<<4
	}
	return own.Code
}

// Dequantise fills whole rows with code * scale.
func (c ActCodec) Dequantise(values []float32, codes, scales []byte) {
	codesDType := c.Format.CodesDType()
	c.eachBlock(len(values), func(i, first, end int64) {
		var scale float32
		switch c.Format {
		case ActNVFP4:
			scale = minifloat.DecodeE4M3(scales[i]) * c.GlobalScale
		case ActMXFP4, ActMXFP8:
			scale = minifloat.DecodeE8M0(scales[i])
		default:
			scale = tensor.F32.Value(scales, i)
		}
		for k := first; k < end; k++ {
			switch codesDType {
			case tensor.E4M3:
				values[k] = scale * minifloat.DecodeE4M3(codes[k])
			case tensor.I8:
				values[k] = scale * float32(int8(codes[k]))
			default:
				values[k] = scale * minifloat.DecodeE2M1(codes[k/2]>>(k%2*4)&15)
			}
		}
	})
}

// Round replaces whole rows by what their codes stand for. ActNone leaves them alone.
func (c ActCodec) Round(values []float32) {
	if c.Format == ActNone {
		return
	}
	rows := int64(len(values)) / c.K
	codes, scales := make([]byte, c.Format.Codes("", rows, c.K).Bytes()), make([]byte, c.Format.Scales("", rows, c.K).Bytes())
	c.Quantise(codes, scales, values)
	c.Dequantise(values, codes, scales)
}
