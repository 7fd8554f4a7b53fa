package checkpoint

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/fp4bench/fp4bench/internal/model"
	"github.com/fp4bench/fp4bench/internal/quant"
	"github.com/fp4bench/fp4bench/internal/tensor"
)

const wordBits = 32

var floats = []tensor.DType{tensor.F16, tensor.BF16, tensor.F32}

func shape(extents ...int64) []int64 { return extents }

// words is the number of 32-bit words that hold this many packed codes.
func (d *describer) words(codes int64) int64 { return tensor.CeilDiv(codes*d.Bits, wordBits) }

func (d *describer) chooseLayout() {
	ending, dtype := strings.TrimPrefix(d.codes.Name, d.module), d.codes.DType
	isByte, isWeight := dtype == tensor.U8 || dtype == tensor.I8, ending == ".weight" || ending == "_weight" || ending == ""
	if isWeight && dtype.IsFloat() {
		d.plain()
		return
	}
	d.scales = d.optional(".weight_scale_inv", ".weight_scale", ".scales", ".scale", "_scales", "_scale_inv", "_weight_scale", "_weight_scale_inv")
	switch {
	case ending == ".qweight":
		d.packedByColumn()
	case !d.scales.exists() && d.stated.IsQuantised() && d.c.quantization.Method != model.BitsAndBytes && (isWeight || ending == ".weight_packed"):
		d.fail(errors.New("its scales are missing"))
	case !d.scales.exists():
		d.foreign()
	case ending == ".weight_packed" && dtype == tensor.I32:
		d.packedByRow()
	case isByte && slices.Contains([]tensor.DType{tensor.E4M3, tensor.U8, tensor.E8M0}, d.scales.DType):
		d.fp4()
	case isWeight && dtype == tensor.E4M3:
		d.fp8()
	case isWeight && dtype == tensor.I8:
		d.signedBytes()
	case isWeight && dtype == tensor.U8 && d.stated.Kind == model.Integer:
		d.modelOptIntegers()
	case isWeight && dtype == tensor.U32 && d.c.quantization.Method == model.MLX:
		d.mlx()
	default:
		d.foreign()
	}
}

func (d *describer) foreign() {
	by := ""
	if method := d.c.quantization.Method; method != "" {
		by = fmt.Sprintf(" from %.40s", method)
	}
	d.fail(fmt.Errorf("it is in a format%s that fp4bench does not read: %s is %s %v", by, d.codes.Name[len(d.module):], d.codes.DType, d.codes.Shape))
}

func (d *describer) plain() {
	if d.expertsAreTransposed() || d.c.Config.Type() == "gpt2" && strings.Contains(d.module, ".c_") {
		d.codes = d.codes.swapAxes()
	}
	d.N, d.K, d.DType = d.codes.extent(0), d.codes.extent(1), d.codes.DType
}

// expertsAreTransposed reports whether stacked experts are stored as [K, N] instead of [N, K]. The shapes tell, because
// gate_up_proj has twice as many outputs as down_proj has inputs.
func (d *describer) expertsAreTransposed() bool {
	if d.stack == 0 {
		return false
	}
	siblings := *d
	siblings.module = d.module[:strings.LastIndexByte(d.module, '.')+1]
	siblings.taken = nil
	gateUp := siblings.optional("gate_up_proj", "gate_up_proj.weight", "fc1.weight", "w13_weight", "shared_w13_weight")
	down := siblings.optional("down_proj", "down_proj.weight", "fc2.weight", "w2_weight", "shared_w2_weight")
	d.fail(siblings.err)
	return down.exists() && gateUp.extent(1) == 2*down.extent(0) && gateUp.extent(0) == down.extent(1)
}

// groupFrom infers the group size from an axis's length and its number of groups. The config's size is preferred where
// it fits, as the last group may be short.
func groupFrom(extent, groups, stated int64) int64 {
	switch {
	case stated > 0 && tensor.CeilDiv(extent, stated) == groups:
		return stated
	case groups <= 1 || extent < groups:
		return model.WholeRow
	case extent%groups == 0:
		return extent / groups
	}
	return 1 << tensor.CeilLog2(tensor.CeilDiv(extent, groups))
}

// integers sets an integer format, once K is known, and returns the number of groups that the format implies.
func (d *describer) integers(bits, groups int64) int64 {
	d.Format, d.DType = model.Format{Kind: model.Integer, Bits: bits, Group: groupFrom(d.K, groups, d.stated.Group)}, d.scales.DType
	d.ActOrder = d.stated.ActOrder
	if d.ActOrder && !d.groupIndex.exists() {
		d.fail(contradiction("act-order", "no g_idx"))
	}
	d.expect(d.groupIndex, shape(d.K), tensor.I32)
	return tensor.CeilDiv(d.K, max(d.group(), 1))
}

// packedByColumn is GPTQ's and AWQ's layout, with scales of [groups, N]. Only GPTQ packs its codes along K.
func (d *describer) packedByColumn() {
	quantization := d.c.quantization
	version := quantization.Setting("checkpoint_format", "format", "version", "packing_format", "backend")
	if other := quantization.Setting("format"); strings.HasPrefix(version, model.GPTQ) && strings.HasPrefix(other, model.GPTQ) && other != version {
		d.fail(fmt.Errorf("the config's checkpoint_format is %.40s, but its format is %.40s, and the zero points depend on which", version, other))
	}
	if slices.ContainsFunc([]string{"gemv", "marlin", "bitblas", "llm-awq"}, func(other string) bool { return strings.Contains(version, other) }) {
		d.fail(fmt.Errorf("it is packed for %.40s, a layout that fp4bench does not read", version))
	}
	if !slices.Contains([]string{model.GPTQ, model.AWQ, model.AutoRound, model.MLX}, quantization.Method) {
		d.fail(errors.New("it is packed by GPTQ or AWQ, and no quantization_config of theirs says how"))
	}
	d.scales, d.zeros, d.groupIndex = d.required(".scales"), d.required(".qzeros"), d.optional(".g_idx")
	d.N = d.scales.extent(1)
	bits := d.stated.Bits
	if tensor.CeilDiv(d.N*bits, wordBits) != d.zeros.extent(1) || !d.stated.IsQuantised() {
		bits = max(d.zeros.extent(1)*wordBits/max(d.N, 1), 1)
	}
	method, codesShape := model.GPTQ, func() []int64 { return shape(d.words(d.K), d.N) }
	d.K = d.codes.extent(0) * wordBits / bits
	if d.codes.extent(1) != d.N {
		method, codesShape = model.AWQ, func() []int64 { return shape(d.K, d.words(d.N)) }
		d.K = d.codes.extent(0)
	}
	if (quantization.Method == model.GPTQ || quantization.Method == model.AWQ) && quantization.Method != method {
		d.fail(contradiction(quantization.Method, "the shapes of "+method))
	}
	groups := d.integers(bits, d.scales.extent(0))
	d.expect(d.codes, codesShape(), tensor.I32)
	d.expect(d.scales, shape(groups, d.N), floats...)
	d.expect(d.zeros, shape(groups, d.words(d.N)), tensor.I32)
	isV1 := version == "" || version == "gptq"
	if quantization.Method == model.AutoRound {
		isV1 = strings.Contains(version, "auto_gptq")
	}
	switch {
	case method == model.AWQ && bits == 4:
		d.decode = d.decodeAWQ
	case method == model.AWQ:
		d.unread = "AWQ"
	case version == "gptq_v2":
		d.decode = d.gptqDecoder(zerosAsStored)
	case isV1 && quantization.IsByGPTQModel():
		d.decode = d.gptqDecoder(zerosLessOneByWord)
	case isV1:
		d.decode = d.gptqDecoder(zerosLessOne)
	default:
		d.unread = fmt.Sprintf("%s's %.40q", quantization.Method, version)
	}
}

// packedByRow is compressed-tensors' pack-quantized layout. The headers give only K * bits, so the bit width comes from
// the config.
func (d *describer) packedByRow() {
	if d.stated.Kind != model.Integer {
		d.fail(contradiction(d.stated.Describe(), "packed integers"))
		return
	}
	d.zeros, d.groupIndex = d.optional(".weight_zero_point"), d.optional(".weight_g_idx")
	d.N, d.K = d.codes.extent(0), d.codes.extent(1)*wordBits/d.stated.Bits
	groups := d.integers(d.stated.Bits, d.scales.extent(1))
	d.rowScalesAndZeros(groups)
	d.decode = d.decodePackedRows
}

// signedBytes is compressed-tensors' layout for unpacked integers: one code per I8, whatever the bit width.
func (d *describer) signedBytes() {
	d.zeros, d.groupIndex = d.optional(".weight_zero_point"), d.optional(".weight_g_idx")
	d.N, d.K = d.codes.extent(0), d.codes.extent(1)
	groups := d.integers(min(d.stated.Bits, 8), d.scales.extent(1))
	if d.scales.Elements() == 1 && d.N > 1 {
		d.unread = "one scale for the whole layer"
		return
	}
	d.rowScalesAndZeros(groups)
	d.decode = d.decodeSignedBytes
}

func (d *describer) rowScalesAndZeros(groups int64) {
	if groups == 1 && len(d.scales.Shape) == 1 {
		d.scales.Shape = shape(d.scales.Shape[0], 1)
	}
	d.expect(d.scales, shape(d.N, groups), floats...)
	if d.zeros.DType == tensor.I8 {
		d.expect(d.zeros, shape(d.N, groups), tensor.I8)
	} else {
		d.expect(d.zeros, shape(d.words(d.N), groups), tensor.I32)
	}
	if !d.zeros.exists() && d.stated.Symmetry == model.Asymmetric {
		d.fail(contradiction("asymmetric", "no weight_zero_point"))
	}
}

// modelOptIntegers is W4A16_AWQ, which packs two rows to a byte.
func (d *describer) modelOptIntegers() {
	d.N, d.K, d.unread = 2*d.codes.extent(0), d.codes.extent(1), "ModelOpt"
	d.expect(d.scales, shape(d.N, d.integers(4, d.scales.extent(1))), floats...)
}

func (d *describer) mlx() {
	d.Format, d.unread, d.zeros = d.stated.Format, "MLX", d.optional(".biases")
	d.N, d.K = d.codes.extent(0), d.codes.extent(1)*wordBits/d.Bits
	if !d.IsQuantised() || d.Group < 1 || d.K != d.Group*d.scales.extent(1) {
		d.fail(contradiction(d.stated.Describe(), fmt.Sprintf("%d words and %d scales in a row", d.codes.extent(1), d.scales.extent(1))))
	}
}

// fp4 is two codes to a byte along K, in every library. The type of the scales tells NVFP4 from MXFP4.
func (d *describer) fp4() {
	// Codes and scales share the axis of N.
	if d.stack > 0 && d.codes.extent(0) != d.scales.extent(0) && d.codes.extent(1) == d.scales.extent(1) {
		d.codes, d.scales = d.codes.swapAxes(), d.scales.swapAxes()
	}
	d.N, d.Format, d.decode = d.codes.extent(0), model.MXFP4Format, d.decodeFP4
	d.K, d.zeros = 2*d.codes.Elements()/max(d.N, 1), d.optional(".weight_zero_point")
	if d.scales.DType == tensor.E4M3 {
		d.Format, d.globalScale = model.NVFP4Format, d.optional(".weight_global_scale", ".weight_scale_2", "_weight_scale_2")
		switch {
		case d.stack > 0 && d.globalScale.exists() && d.globalScale.Elements() == 2:
			d.decode, d.unread = nil, "one global scale for gate, and another for up"
		case d.globalScale.DType != tensor.F32 || d.globalScale.Elements() != 1:
			d.fail(errors.New("NVFP4 needs one F32 in weight_global_scale or weight_scale_2"))
		}
	}
	d.expect(d.scales, shape(d.N, d.K/d.Group), d.scales.DType)
	if d.K%d.Group != 0 {
		d.fail(fmt.Errorf("its K, %d, is not a multiple of the block of %s", d.K, d.Kind))
	}
}

// fp8 has a scale for each block, for each row or each 32 of a row, or for the whole layer.
func (d *describer) fp8() {
	if s := d.scales; len(s.Shape) == 4 && s.extent(1) == 1 && s.extent(3) == 1 { // as ModelOpt broadcasts them
		d.scales.Shape = shape(s.extent(0), s.extent(2))
	}
	if d.stated.InverseScales && !strings.HasSuffix(d.scales.Name, "scale_inv") {
		d.fail(contradiction("inverse scales", "no weight_scale_inv"))
	}
	d.zeros = d.optional(".weight_zero_point")
	if d.expertsAreTransposed() {
		d.codes, d.scales = d.codes.swapAxes(), d.scales.swapAxes()
	}
	d.N, d.K = d.codes.extent(0), d.codes.extent(1)
	rows, columns := max(d.scales.extent(0), 1), max(d.scales.extent(1), 1)
	d.Format = model.Format{Kind: model.FP8, Bits: 8, Group: groupFrom(d.K, columns, d.stated.Group)}
	isMX := !d.scales.DType.IsFloat() && rows == d.N && d.K == columns*model.MXFP8Format.Group
	switch {
	case d.stated.Kind == model.MXFP8, isMX && !d.stated.IsQuantised():
		d.Kind, d.Group = model.MXFP8, groupFrom(d.K, columns, model.MXFP8Format.Group)
	case d.Group == model.WholeRow && rows == d.N && (rows > 1 || d.stated.Kind == model.ChannelFP8Format.Kind):
		d.Format = model.ChannelFP8Format
	}
	if d.scales.Elements() != rows*columns || !slices.Contains([]tensor.DType{tensor.F32, tensor.BF16, tensor.F16, tensor.U8, tensor.E8M0}, d.scales.DType) {
		d.expect(d.scales, shape(rows, columns), tensor.F32)
	}
	if stated := d.stated.BlockRows; stated > 0 && tensor.CeilDiv(d.N, stated) != rows {
		d.fail(contradiction(fmt.Sprintf("blocks of %d rows", stated), fmt.Sprintf("%d scales for %d rows", rows, d.N)))
	}
	// Each stored scale must cover whole 128x128 blocks, which are what the kernels scale by.
	covers := func(extent, scales, block int64) bool {
		return scales == 1 || block%quant.FP8Block == 0 && tensor.CeilDiv(extent, block) == scales
	}
	blockRows := groupFrom(d.N, rows, cmp.Or(d.stated.BlockRows, quant.FP8Block))
	switch {
	case d.Kind == model.MXFP8 && isMX:
		d.decode = d.decodeMXFP8
	case d.Format == model.ChannelFP8Format:
		d.decode = d.fp8Decoder(1, 1)
	case d.Kind == model.FP8 && covers(d.N, rows, blockRows) && covers(d.K, columns, d.Group):
		d.decode = d.fp8Decoder(blockRows, columns)
	default:
		d.unread = fmt.Sprintf("%d by %d %s scales", rows, columns, d.scales.DType)
	}
}
