package model

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/fp4bench/fp4bench/internal/quant"
)

// CheckActivations fails for activations in a format that package quant lacks.
func (f Format) CheckActivations() error {
	if slices.Contains(quant.ActQuants(), f.ActQuant.Flag()) {
		return nil
	}
	return fmt.Errorf("its activations are quantised as %s, which fp4bench does not compute", f.ActQuant)
}

// WithActivations also forgets the symmetry of weights beside 16-bit activations, where no kernel uses it.
func (f Format) WithActivations(a quant.ActQuant) Format {
	f.ActQuant, f.Symmetric = a, f.Symmetric && a != quant.ActNone
	return f
}

// withActivations leaves a 16-bit layer alone, as serving engines quantise activations only for quantised weights.
func (s Stated) withActivations(a quant.ActQuant) Stated {
	if s.IsQuantised() {
		s.ActQuant = a
	}
	return s
}

// wholeTensor is the group of activations with one scale for all their rows.
const wholeTensor = 0

// activationArgs is how a config quantises activations.
type activationArgs struct {
	// element is such as int8 or fp4.
	element string
	// group is how many values along K share a scale, WholeRow or wholeTensor.
	group              int64
	static, asymmetric bool
}

var knownActivations = map[activationArgs]quant.ActQuant{
	{element: "fp8", group: quant.FP8Block}:            quant.ActFP8Block,
	{element: "fp8", group: WholeRow}:                  quant.ActFP8Token,
	{element: "fp8", group: wholeTensor, static: true}: quant.ActFP8Tensor,
	{element: "int8", group: WholeRow}:                 quant.ActInt8Token,
	// Of NVFP4, only the global scale is static.
	{element: "fp4", group: quant.ActNVFP4.Block(), static: true}: quant.ActNVFP4,
	{element: "mxfp4", group: quant.ActMXFP4.Block()}:             quant.ActMXFP4,
	{element: "mxfp8", group: quant.ActMXFP8.Block()}:             quant.ActMXFP8,
}

// format is one of package quant's, or else a description such as "static int8 per tensor".
func (a activationArgs) format() quant.ActQuant {
	if known, is := knownActivations[a]; is {
		return known
	}
	words := []string{"dynamic"}
	if a.static {
		words[0] = "static"
	}
	if a.asymmetric {
		words = append(words, "asymmetric")
	}
	span := cmp.Or(map[int64]string{WholeRow: "per token", wholeTensor: "per tensor"}[a.group], fmt.Sprint("in groups of ", a.group))
	return quant.ActQuant(fmt.Sprintf("%s %.40s %s", strings.Join(words, " "), a.element, span))
}

// count reads a whole number.
func (q *Quantization) count(o object, field string, least int64) int64 {
	n, err := o.number(field, least)
	q.fail(err)
	return n
}

// inputActivations reads that field of a compressed-tensors config group.
func (q *Quantization) inputActivations(o object) quant.ActQuant {
	if len(o.fields) == 0 {
		return quant.ActNone
	}
	bits, strategy := int64(8), o.word("strategy")
	if o.has("num_bits") {
		bits = q.count(o, "num_bits", 1)
	}
	if bits >= Unquantised.Bits {
		return quant.ActNone
	}
	a := activationArgs{
		element: fmt.Sprint(Integer, bits), static: o.word("dynamic") != "true" || strategy == "tensor_group", asymmetric: o.word("symmetric") == "false",
	}
	switch {
	case strategy == "token":
		a.group = WholeRow
	case strategy == "tensor":
	case !slices.Contains([]string{"", "group", "tensor_group"}, strategy):
		return quant.ActQuant(fmt.Sprintf("the strategy %.40q", strategy))
	case o.has("group_size") || strategy != "":
		a.group = q.count(o, "group_size", WholeRow)
	}
	scales := strings.TrimPrefix(o.word("scale_dtype"), "torch.")
	wanted := []string{"", "float32", "bfloat16", "float16"}
	if o.word("type") == "float" {
		a.element = fmt.Sprint("fp", bits)
		if a.group == MXFP4Format.Group && (scales == "" || strings.Contains(scales, "uint8") || strings.Contains(scales, "e8m0")) {
			a.element = "mx" + a.element
			return a.format()
		}
	}
	if a.format() == quant.ActNVFP4 {
		wanted = []string{"", "float8_e4m3fn"}
	}
	if !slices.Contains(wanted, scales) {
		return quant.ActQuant(fmt.Sprintf("%s with scale_dtype %.40s", a.format(), scales))
	}
	return a.format()
}

// autoRoundActivations reads the act_ fields of a layer's override, or else of the config. Those that both leave out follow
// the weights' fields.
func (q *Quantization) autoRoundActivations(own object) quant.ActQuant {
	find := func(names ...string) (object, string) {
		for _, name := range names {
			for _, holder := range []object{own, q.quantConfig} {
				if holder.has(name) {
					return holder, name
				}
			}
		}
		return own, names[0]
	}
	word := func(names ...string) string { return object.word(find(names...)) }
	if word("act_bits") == "" {
		return quant.ActNone
	}
	holder, field := find("act_bits")
	bits := q.count(holder, field, 1)
	if bits >= Unquantised.Bits {
		return quant.ActNone
	}
	holder, field = find("act_group_size", "group_size")
	a := activationArgs{group: q.count(holder, field, WholeRow), static: word("act_dynamic") == "false", asymmetric: word("act_sym", "sym") == "false"}
	switch kind := cmp.Or(word("act_data_type", "data_type"), Integer); {
	case strings.HasPrefix(kind, "mx_fp"):
		a.element = fmt.Sprint("mxfp", bits)
	case strings.HasPrefix(kind, "nv_fp"):
		a.element, a.static = fmt.Sprint("fp", bits), strings.Contains(kind, "static_gs")
	case strings.HasPrefix(kind, Integer):
		a.element = fmt.Sprint(Integer, bits)
	case slices.Contains([]string{"fp", "float", "fp8", "fp8_sym"}, kind):
		a.element = fmt.Sprint("fp", bits)
	default:
		a.element = kind
	}
	return a.format()
}

// integerActivations is for GPTQ, AWQ and AutoRound.
func (q *Quantization) integerActivations(own object) quant.ActQuant {
	if !isEmpty(q.quantConfig.fields["activation"]) {
		return quant.ActQuant(q.quantConfig.path("activation") + " says")
	}
	return q.autoRoundActivations(own)
}

// fp8Activations is for the methods fp8 and fbgemm_fp8. Dynamic scales span the weights' blocks along K, or else a token.
func (q *Quantization) fp8Activations(weights Stated) quant.ActQuant {
	scheme := q.quantConfig.word("activation_scheme")
	switch {
	case q.quantConfig.has("act_bits"), scheme == "" && weights.InverseScales: // AutoRound and GPTQModel
		return q.integerActivations(q.quantConfig)
	case scheme == "static":
		return quant.ActFP8Tensor
	case scheme == "none":
		return quant.ActNone
	case scheme != "dynamic" && scheme != "":
		return quant.ActQuant(fmt.Sprintf("the activation_scheme %.40q", scheme))
	}
	format := activationArgs{element: "fp8", group: weights.Group}.format()
	switch ue8m0 := q.quantConfig.word("scale_fmt") == "ue8m0"; {
	// Our quantiser caps no scale. fbgemm_fp8 has a cap even where its config states none.
	case q.quantConfig.has("activation_scale_ub"), q.Method == fbgemmFP8:
		return format + " with activation_scale_ub"
	case ue8m0 && format == quant.ActFP8Block:
		return quant.ActFP8BlockUE8M0
	case ue8m0:
		return format + " with scale_fmt ue8m0"
	}
	return format
}

// modelOptActivations is by quant_algo. The others quantise only the weights.
var modelOptActivations = map[string]quant.ActQuant{
	"fp8": quant.ActFP8Tensor, "fp8_per_channel_per_token": quant.ActFP8Token, "fp8_block_scales": quant.ActFP8Block,
	"w4a8_awq": quant.ActFP8Tensor, "w4a8_nvfp4_fp8": quant.ActFP8Tensor, "w4a8_mxfp4_fp8": quant.ActFP8Tensor,
	"nvfp4": quant.ActNVFP4, "nvfp4_awq": quant.ActNVFP4, "nvfp4_svd": quant.ActNVFP4, "mxfp4": quant.ActMXFP4, "mxfp8": quant.ActMXFP8,
	"w8a8_sq_per_channel": activationArgs{element: "int8", group: wholeTensor, static: true}.format(),
}
