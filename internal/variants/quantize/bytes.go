package quantize

import (
	"cmp"
	"math"
	"slices"

	"github.com/fp4bench/fp4bench/internal/gpu/device"
	"github.com/fp4bench/fp4bench/internal/gpu/launch"
	quantizeop "github.com/fp4bench/fp4bench/internal/ops/quantize"
	"github.com/fp4bench/fp4bench/internal/parallel"
	"github.com/fp4bench/fp4bench/internal/quant"
	"github.com/fp4bench/fp4bench/internal/tensor"
)

// The schemes of 8-bit codes, which are formats of --act-quant, and the CPU versions of kernels/quantize/quantize_bytes.cu.

const (
	fp8Block, fp8Token, fp8Tensor = quant.Format(quant.ActFP8Block), quant.Format(quant.ActFP8Token), quant.Format(quant.ActFP8Tensor)
	int8Token, mxfp8              = quant.Format(quant.ActInt8Token), quant.MXFP8
)

var byteSchemes = []quant.Format{fp8Block, fp8Token, fp8Tensor, int8Token, mxfp8}

// byteFormat is ActNone for a scheme of FP4 codes.
func byteFormat(s quant.Format) quant.ActQuant {
	if slices.Contains(byteSchemes, s) {
		return quant.ActQuant(s)
	}
	return quant.ActNone
}

func (p *problem) hasByteCodes() bool { return p.bytes != quant.ActNone }

func (p *problem) bytePlannerFor(gpu launch.GPU) quantizeop.BytePlanner {
	return quantizeop.BytePlanner{Format: p.bytes, DType: p.input.DType, Rows: p.rows(), K: p.k(), Tiles: p.tiles, GPU: gpu}
}

// line is some elements that share no scale with others: a row where the scheme has rows, and else a batch.
type line struct {
	index, first, firstBlock int64
	values                   []float32
}

func (p *problem) lineElements() int64 {
	if scalesByRow(p.scheme) {
		return p.k()
	}
	return batchElements
}

// forLines widens data a line at a time, on all cores.
func (p *problem) forLines(data []byte, visit func(line)) {
	count, length := p.input.Elements(), p.lineElements()
	blocks := p.bytes.Scales("", 1, length).Elements()
	parallel.For(tensor.CeilDiv(count, length), tensor.CeilDiv(device.CPUGrain, length*p.input.DType.Size()), func(start, end int64) {
		scratch := make([]float32, length)
		for i := start; i < end; i++ {
			values := scratch[:min(length, count-i*length)]
			p.input.DType.Widen(values, data[i*length*p.input.DType.Size():])
			visit(line{i, i * length, i * blocks, values})
		}
	})
}

// forBlocks gives each block's index, its first element's, and its values.
func (p *problem) forBlocks(data []byte, visit func(block, first int64, values []float32)) {
	p.forLines(data, func(l line) {
		block, first := l.firstBlock, l.first
		for values := range slices.Chunk(l.values, cmp.Or(int(p.bytes.Block()), len(l.values))) {
			visit(block, first, values)
			block, first = block+1, first+int64(len(values))
		}
	})
}

func (p *problem) naiveBytesOnCPU(b device.Buffers) error {
	input, encode := b["input"].Bytes(), p.byteEncoder(b)
	if p.scheme == fp8Tensor {
		return p.tunedBytesOnCPU(b) // it has only one step
	}
	maxima := floats(b["maxima"])
	p.forBlocks(input, func(block, _ int64, values []float32) { maxima[block] = quant.Largest(values) })
	p.forBlocks(input, func(block, first int64, values []float32) { encode(block, first, values, maxima[block]) })
	return nil
}

func (p *problem) tunedBytesOnCPU(b device.Buffers) error {
	encode := p.byteEncoder(b)
	p.clearPadding(b)
	p.forBlocks(b["input"].Bytes(), func(block, first int64, values []float32) {
		encode(p.scaleIndex(block), first, values, quant.Largest(values))
	})
	return nil
}

// byteEncoder returns the function that writes a block's codes, and its scale at that index.
func (p *problem) byteEncoder(b device.Buffers) func(index, first int64, values []float32, blockMax float32) {
	codes, scales, global, largest := b["codes"].Bytes(), b["scales"], b[globalScale.Name], p.bytes.LargestCode()
	round := signedE4M3
	if p.scheme == int8Token {
		round = nearestInt8
	}
	return func(index, first int64, values []float32, blockMax float32) {
		var divisor float32
		switch p.scheme {
		case fp8Tensor:
			divisor = floats(global)[0]
		case mxfp8:
			exponent := max(math.Float32bits(blockMax)>>23, 8) - 8
			scales.Bytes()[index], divisor = uint8(exponent), max(math.Float32frombits(exponent<<23), 0x1p-127)
		default:
			divisor = max(blockMax/largest, 1e-12)
			floats(scales)[index] = divisor
		}
		own := codes[first:][:len(values)]
		for i, x := range values {
			own[i] = round(x / divisor)
		}
	}
}

func signedE4M3(x float32) uint8 {
	code, _ := nearestE4M3(math.Float32frombits(math.Float32bits(x) &^ signBit))
	return code | signOfCode(x)<<4
}

func nearestInt8(x float32) uint8 {
	return uint8(math.Float32bits(min(max(x, -math.MaxInt8), math.MaxInt8) + 0x1.8p23))
}
