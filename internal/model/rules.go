package model

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
)

// rule gives the format of a module, which may be one expert's projection. Each library has its own.
type rule func(name string) Stated

func always(s Stated) rule { return func(string) Stated { return s } }

var unquantised = Stated{Format: Unquantised}

func except(exempt matcher, r rule) rule {
	return func(name string) Stated {
		if exempt(name) {
			return unquantised
		}
		return r(name)
	}
}

// integers reads the bit width and the group size. A per-layer override inherits what it leaves out.
func (q *Quantization) integers(o object, inherited Stated) Stated {
	f := inherited
	f.Kind = Integer
	var err error
	if field := o.firstOf("num_bits", "w_bit", "bits"); o.has(field) || f.Bits == 0 {
		f.Bits, err = o.number(field, 1)
		q.fail(err)
	}
	if field := o.firstOf("q_group_size", "group_size"); o.has(field) {
		f.Group, err = o.number(field, WholeRow)
		q.fail(err)
	}
	if o.has("desc_act") {
		f.ActOrder = o.word("desc_act") == "true" && o.word("static_groups") != "true"
	}
	f.ActOrder = f.ActOrder && f.Group != WholeRow
	f.Symmetry = cmp.Or(symmetryOf(o), f.Symmetry)
	switch kind := o.word("data_type"); {
	case f.Bits >= Unquantised.Bits:
		return unquantised
	case strings.HasPrefix(kind, "mx_fp") && f.Bits == MXFP4Format.Bits: // AutoRound's floats have bits and a group too
		return Stated{Format: MXFP4Format}
	case strings.HasPrefix(kind, "mx_fp") && f.Bits == MXFP8Format.Bits:
		return Stated{Format: MXFP8Format}
	case strings.HasPrefix(kind, "nv_fp"):
		return Stated{Format: NVFP4Format}
	case kind != "" && !strings.HasPrefix(kind, Integer):
		f.Kind = kind
	}
	return f
}

// symmetryOf prefers AWQ's zero_point, because transformers writes GPTQ's default sym beside it.
func symmetryOf(o object) Symmetry {
	if o.has("zero_point") {
		return map[string]Symmetry{"false": Symmetric, "true": Asymmetric}[o.word("zero_point")]
	}
	return map[string]Symmetry{"true": Symmetric, "false": Asymmetric}[o.word(o.firstOf("sym", "symmetric"))]
}

// dynamic reads GPTQModel's overrides, where the first pattern that matches wins, and -: means not quantised.
func (q *Quantization) dynamic(read func(own object) Stated) (overrides []targeted) {
	dynamic := q.quantConfig.child("dynamic")
	for _, key := range dynamic.names() {
		expression, exempt := strings.CutPrefix(strings.TrimPrefix(key, "+:"), "-:")
		stated := unquantised
		if !exempt {
			stated = read(dynamic.child(key))
		}
		overrides = append(overrides, targeted{q.regex(expression), stated})
	}
	return overrides
}

// integerRule is the rule of GPTQ, AWQ and AutoRound.
func (q *Quantization) integerRule() rule {
	read := func(o object, inherited Stated) Stated {
		return q.integers(o, inherited).withActivations(q.integerActivations(o))
	}
	usual := read(q.quantConfig, Stated{})
	overrides := q.dynamic(func(own object) Stated { return read(own, usual) })
	extra, byName := q.quantConfig.child("extra_config"), map[string]Stated{}
	for _, key := range extra.names() {
		byName[key] = read(extra.child(key), usual)
		if strings.ContainsAny(key, regexSigns) {
			overrides = append(overrides, targeted{q.regex(key), byName[key]})
		}
	}
	exempt, parts := q.notConverted(), q.quantConfig.texts("modules_to_not_convert")
	only := q.quantConfig.texts("modules_in_block_to_quantize")
	return func(name string) Stated {
		// An entry in AWQ's lists may match a component in the middle of a module's name.
		within := slices.ContainsFunc(parts, func(part string) bool { return strings.Contains(name, "."+part+".") })
		chosen := len(only) == 0 || slices.ContainsFunc(only, func(ending string) bool { return strings.HasSuffix(name, ending) })
		if exempt(name) || within || !chosen {
			return unquantised
		}
		if format, named := byName[name]; named {
			return format
		}
		return firstMatch(overrides, name, usual)
	}
}

// targeted is a format for the modules that match.
type targeted struct {
	matches matcher
	stated  Stated
}

func firstMatch(targets []targeted, name string, otherwise Stated) Stated {
	for _, t := range targets {
		if t.matches(name) {
			return t.stated
		}
	}
	return otherwise
}

// compressedTensorsRule resolves targets by precedence: an exact name, then a regular expression, then the class
// Linear.
func (q *Quantization) compressedTensorsRule() rule {
	groups := q.quantConfig.child("config_groups")
	if len(groups.fields) == 0 && !q.quantConfig.has("kv_cache_scheme") && len(q.quantConfig.child("sparsity_config").fields) == 0 {
		q.fail(groups.missing("group_0"))
	}
	byTarget := map[string]Stated{}
	for _, name := range groups.names() {
		group := groups.child(name)
		if group.fields == nil {
			q.fail(groups.wrong(name, "an object with targets and weights"))
		}
		targets := group.texts("targets")
		if !group.has("targets") {
			targets = []string{"Linear"}
		}
		for _, target := range targets {
			byTarget[target] = q.scheme(group.child("weights")).withActivations(q.inputActivations(group.child("input_activations")))
		}
	}
	var patterns []targeted
	for _, target := range sortedKeys(byTarget) {
		if expression, isPattern := strings.CutPrefix(target, "re:"); isPattern {
			patterns = append(patterns, targeted{q.regex(expression), byTarget[target]})
		}
	}
	return except(q.ignored(), func(name string) Stated {
		if format, named := byTarget[name]; named {
			return format
		}
		return firstMatch(patterns, name, cmp.Or(byTarget["Linear"], unquantised))
	})
}

// scheme reads the weights field of a compressed-tensors config group. A group without one quantises only activations.
func (q *Quantization) scheme(weights object) Stated {
	if weights.fields == nil {
		return unquantised
	}
	f := q.integers(weights, Stated{})
	if !f.IsQuantised() {
		return f
	}
	if strategy := weights.word("strategy"); strategy == "channel" || strategy == "tensor" {
		f.Group = WholeRow
	}
	if rows, columns, given := blockOf(weights, "block_structure"); given {
		f.BlockRows, f.Group = rows, columns
	}
	if weights.word("type") != "float" {
		f.ActOrder = f.Group != WholeRow && slices.Contains([]string{"group", "dynamic", "true"}, weights.word("actorder"))
		return f
	}
	for _, known := range []Format{NVFP4Format, MXFP4Format, MXFP8Format} {
		if known.Bits == f.Bits && known.Group == f.Group {
			return Stated{Format: known}
		}
	}
	if f.Bits == ChannelFP8Format.Bits && weights.word("strategy") == "channel" {
		return Stated{Format: ChannelFP8Format}
	}
	f.Kind = fmt.Sprint("fp", f.Bits)
	return f
}

// modelOptRule reads one quant_algo for the model, or one for each module.
func (q *Quantization) modelOptRule() rule {
	exempt := q.globs(q.quantConfig.texts("exclude_modules", "ignore"))
	switch {
	case q.quantConfig.word("quant_algo") == "mixed_precision", !q.quantConfig.has("quant_algo") && q.quantConfig.has("quantized_layers"):
		return q.mixedPrecisionRule(exempt)
	case !q.quantConfig.has("quant_algo") && q.quantConfig.has("config_groups"):
		return except(exempt, q.compressedTensorsRule())
	}
	return except(exempt, always(q.algorithm(q.quantConfig)))
}

// mixedPrecisionRule reads quantized_layers. An unlisted module keeps the base model's format, which may be block FP8.
func (q *Quantization) mixedPrecisionRule(exempt matcher) rule {
	before := always(unquantised)
	if q.quantConfig.word("quant_method") == FP8 && q.quantConfig.has("weight_block_size") {
		before = q.fp8Rule()
	}
	listed, byName := q.quantConfig.child("quantized_layers"), map[string]Stated{}
	if listed.fields == nil {
		q.fail(q.quantConfig.missing("quantized_layers"))
	}
	for _, name := range sortedKeys(listed.fields) {
		byName[name] = q.algorithm(listed.child(name))
	}
	return func(name string) Stated {
		for module := range lineage(name) {
			if format, named := byName[module]; named && !exempt(name) {
				return format
			}
		}
		return before(name)
	}
}

func (q *Quantization) algorithm(o object) Stated {
	return q.algorithmWeights(o).withActivations(modelOptActivations[o.word("quant_algo")])
}

// algorithmWeights has integers that are always symmetric.
func (q *Quantization) algorithmWeights(o object) Stated {
	switch name := o.word("quant_algo"); {
	case name == "": // only the KV cache is quantised
		return unquantised
	case strings.Contains(name, NVFP4):
		return Stated{Format: NVFP4Format}
	case strings.Contains(name, MXFP4):
		return Stated{Format: MXFP4Format}
	case name == MXFP8:
		return Stated{Format: MXFP8Format}
	case strings.HasPrefix(name, "fp8_pb"), name == "fp8_block_scales":
		side := q.integers(o, Stated{Format: BlockFP8Format}).Group
		return Stated{Format: Format{Kind: FP8, Bits: 8, Group: side}, BlockRows: side}
	case name == "fp8_per_channel_per_token":
		return Stated{Format: ChannelFP8Format}
	case strings.HasPrefix(name, FP8):
		return Stated{Format: Format{Kind: FP8, Bits: 8, Group: WholeRow}}
	case strings.HasPrefix(name, "w8a"):
		return Stated{Format: Format{Kind: Integer, Bits: 8, Group: WholeRow}, Symmetry: Symmetric}
	case strings.HasPrefix(name, "w4a"), name == "int4_awq":
		inGroup := q.integers(o.child("config_groups").child("group_0").child("weights"), Stated{Format: Format{Bits: 4, Group: 128}, Symmetry: Symmetric})
		return q.integers(o, inGroup)
	}
	q.fail(fmt.Errorf("%s is %.40q, a format that is not known", o.path("quant_algo"), o.word("quant_algo")))
	return unquantised
}

// mlxRule looks for a per-layer entry, where false means not quantised.
func (q *Quantization) mlxRule() rule {
	read := func(o object) Stated {
		for _, known := range []Format{NVFP4Format, MXFP4Format, MXFP8Format} {
			if known.Kind == o.word("mode") {
				return Stated{Format: known}
			}
		}
		if o.has("mode") && o.word("mode") != "affine" {
			q.fail(o.wrong("mode", "affine, mxfp4, nvfp4 or mxfp8"))
		}
		return q.integers(o, Stated{})
	}
	// MLX stores a layer's experts as one module, under names of its own for each family.
	type projection struct {
		layer int64
		part  string
	}
	usual, expertKeys := read(q.quantConfig), map[projection]string{}
	for _, key := range sortedKeys(q.quantConfig.fields) {
		if l := NewLinear(key, 0, 0); l.Role == Expert && !IsOutsideDecoder(key) {
			expertKeys[projection{l.Layer, l.part.name}] = key
		}
	}
	return func(name string) Stated {
		keys := []string{name}
		if l := NewLinear(name, 0, 0); l.Role == Expert {
			keys = append(keys, expertKeys[projection{l.Layer, l.part.name}])
		}
		for _, key := range keys {
			if own := q.quantConfig.child(key); own.fields != nil {
				return read(own)
			}
			if q.quantConfig.word(key) == "false" {
				return unquantised
			}
		}
		return usual
	}
}

// fp8Rule also reads DeepSeek V4's expert_dtype, which may be outside the quantization config.
func (q *Quantization) fp8Rule() rule {
	usual := Stated{Format: Format{Kind: FP8, Bits: 8, Group: WholeRow}}
	if rows, columns, given := blockOf(q.quantConfig, "weight_block_size"); given {
		usual.BlockRows, usual.Group = rows, columns
	} else if q.Method == fbgemmFP8 || q.quantConfig.word("weight_scale_method") == "row" {
		usual.Format = ChannelFP8Format
	}
	// Only GPTQModel writes these fields, and it always divides by the scale. In other libraries weight_scale_inv
	// multiplies.
	usual.InverseScales = q.quantConfig.has("weight_scale_semantics") || q.quantConfig.has("weight_scale_method")
	usual.ActQuant = q.fp8Activations(usual)
	overrides := q.dynamic(func(object) Stated { return usual })
	kept := q.config.family().keptFromFP8
	fp4Experts := cmp.Or(q.quantConfig.word("expert_dtype"), q.config.text.word("expert_dtype")) == "fp4"
	return except(q.notConverted(), func(name string) Stated {
		switch {
		case slices.ContainsFunc(kept, func(ending string) bool { return strings.HasSuffix(name, ending) }):
			return unquantised
		case fp4Experts && strings.Contains(name, ".experts."):
			return Stated{Format: MXFP4Format}.withActivations(usual.ActQuant)
		}
		return firstMatch(overrides, name, usual)
	})
}

func (q *Quantization) bitsAndBytesFormat() Format {
	if q.Setting("load_in_8bit", "_load_in_8bit") == "true" {
		return Format{Kind: "llm.int8", Bits: 8, Group: WholeRow}
	}
	return Format{Kind: cmp.Or(q.Setting("bnb_4bit_quant_type"), "fp4"), Bits: 4, Group: 64}
}
