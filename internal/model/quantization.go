package model

import (
	"fmt"
	"slices"
	"strings"
)

// The methods: the libraries whose settings are read, as quant_method spells them.
const (
	GPTQ              = "gptq"
	AWQ               = "awq"
	AutoRound         = "auto-round"
	CompressedTensors = "compressed-tensors"
	MLX               = "mlx"
	modelOpt          = "modelopt"
	BitsAndBytes      = "bitsandbytes"
)

// Quantization tells each layer's format, by the rules of the library that wrote the settings.
type Quantization struct {
	// Method is empty for a model that is not quantised.
	Method string

	config   *Config
	settings object
	rule     rule
	respell  *strings.Replacer
	err      error
}

// Quantization reads the settings.
func (c *Config) Quantization() *Quantization {
	q := &Quantization{Method: methodOf(c.settings), config: c, settings: c.settings, err: c.settingsErr}
	switch q.Method {
	case "":
		q.rule = always(Unquantised)
	case GPTQ, AWQ, AutoRound:
		q.rule = q.integerRule()
	case CompressedTensors:
		q.rule = q.compressedTensorsRule()
	case modelOpt:
		q.rule = q.modelOptRule()
	case MLX:
		q.rule = q.mlxRule()
	case FP8, "fbgemm_fp8":
		q.rule = q.fp8Rule()
	case MXFP4:
		q.rule = except(q.notConverted(), always(MXFP4Format))
	case BitsAndBytes:
		q.rule = except(q.notConverted(), always(q.bitsAndBytesFormat()))
	default:
		q.fail(fmt.Errorf("%s is %.40q, a method whose formats are not known", c.settings.path("quant_method"), q.Method))
	}
	return q
}

// Err is the first fault that was found in the settings, in reading them or in applying them.
func (q *Quantization) Err() error { return q.err }

func (q *Quantization) fail(err error) {
	if q.err == nil {
		q.err = err
	}
}

// FormatOf takes a module's name in the checkpoint.
func (q *Quantization) FormatOf(name string) Format {
	if q.err != nil {
		return Unquantised
	}
	return q.rule(name)
}

// Setting is the first of these fields that the settings have, in lower case, or "".
func (q *Quantization) Setting(names ...string) string {
	return q.settings.word(q.settings.firstOf(names...))
}

// NeedsZeroPoints reports whether all of compressed-tensors' groups are asymmetric.
func (q *Quantization) NeedsZeroPoints() bool {
	groups := q.settings.child("config_groups")
	for name := range groups.fields {
		if groups.child(name).child("weights").word("symmetric") != "false" {
			return false
		}
	}
	return len(groups.fields) > 0
}

// FP8Block is the rows and the columns of the weights that share a scale, where the settings give them.
func (q *Quantization) FP8Block() (rows, columns int64, given bool) {
	return blockOf(q.settings, "weight_block_size")
}

func blockOf(o object, field string) (rows, columns int64, given bool) {
	sides := o.list(field)
	if len(sides) != 2 || !isWhole(sides[0], 1) || !isWhole(sides[1], 1) {
		return 0, 0, false
	}
	return int64(sides[0].(float64)), int64(sides[1].(float64)), true
}

// applyAll gives the layers their formats.
func (q *Quantization) applyAll(linears []Linear) (formatted []Linear) {
	q.respell = q.config.respelling()
	for _, l := range linears {
		formatted = append(formatted, q.apply(l)...)
	}
	return formatted
}

// apply makes one Linear for each format of experts that differ.
func (q *Quantization) apply(l Linear) (formatted []Linear) {
	if l.Role == Router { // settings often forget to say so, because a router is no Linear module
		return []Linear{l}
	}
	stored := q.respell.Replace(l.Name)
	if l.Role != Expert {
		l.Format = q.FormatOf(stored)
		return []Linear{l}
	}
	leaf, experts := leafOf(stored), l.Experts
	module := strings.TrimSuffix(stored, "."+leaf)
	for expert := range experts {
		l.Format, l.Experts = q.FormatOf(fmt.Sprintf("%s.%d.%s", module, expert, leaf)), 1
		if i := slices.IndexFunc(formatted, func(other Linear) bool { return other.Format == l.Format }); i >= 0 {
			formatted[i].Experts++
		} else {
			formatted = append(formatted, l)
		}
	}
	return formatted
}
