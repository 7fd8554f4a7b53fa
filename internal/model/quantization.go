package model

import (
	"fmt"
	"slices"
	"strings"
	"time"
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
	fbgemmFP8         = "fbgemm_fp8"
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
	// patternTime is how long its regular expressions have taken so far.
	patternTime time.Duration
}

// Symmetry is what a config says of a layer's zero points.
type Symmetry int

// A config may leave it Unstated.
const (
	Unstated Symmetry = iota
	Symmetric
	Asymmetric
)

// Stated is what a config says of one layer's weights.
type Stated struct {
	Format
	Symmetry Symmetry
	// BlockRows is the outputs that share an FP8 scale, or 0 if the config does not give it.
	BlockRows int64
	// InverseScales says that FP8 codes are divided by their scales.
	InverseScales bool
}

// Quantization reads the settings.
func (c *Config) Quantization() *Quantization {
	q := &Quantization{Method: methodOf(c.settings), config: c, settings: c.settings, err: c.settingsErr}
	switch q.Method {
	case "":
		q.rule = always(unquantised)
	case GPTQ, AWQ, AutoRound:
		q.rule = q.integerRule()
	case CompressedTensors:
		q.rule = q.compressedTensorsRule()
	case modelOpt:
		q.rule = q.modelOptRule()
	case MLX:
		q.rule = q.mlxRule()
	case FP8, fbgemmFP8:
		q.rule = q.fp8Rule()
	case MXFP4:
		q.rule = except(q.notConverted(), always(Stated{Format: MXFP4Format}))
	case BitsAndBytes:
		q.rule = except(q.notConverted(), always(Stated{Format: q.bitsAndBytesFormat()}))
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

// Unapplied names the first field that may change the model's output, and that fp4bench does not apply. The layers'
// shapes and formats are known despite it, and their values are not.
func (q *Quantization) Unapplied() error {
	s := schemas[q.Method]
	for _, source := range q.config.settingsSources {
		if q.Method == MLX {
			s = mlxSchema(source)
		}
		if err := s.validate(source); err != nil {
			return err
		}
	}
	return nil
}

// Of takes a module's name in the checkpoint.
func (q *Quantization) Of(name string) Stated {
	if q.err != nil {
		return unquantised
	}
	return q.rule(name)
}

// FormatOf is the format that Of states.
func (q *Quantization) FormatOf(name string) Format { return q.Of(name).Format }

// Setting is the first of these fields that the settings have, in lower case, or "".
func (q *Quantization) Setting(names ...string) string {
	return q.settings.word(q.settings.firstOf(names...))
}

// IsByGPTQModel reports whether that library wrote the checkpoint, alone or under Optimum.
func (q *Quantization) IsByGPTQModel() bool {
	isGPTQModel := func(writer string) bool { return strings.HasPrefix(strings.ToLower(writer), "gptqmodel") }
	return slices.ContainsFunc(q.config.settingsSources, func(source object) bool {
		return slices.ContainsFunc(source.child("meta").texts("quantizer"), isGPTQModel)
	})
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
