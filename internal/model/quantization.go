package model

import (
	"fmt"
	"slices"
	"strings"
	"time"
)

// The supported quantisation methods, as quant_method spells them.
const (
	GPTQ              = "gptq"
	AWQ               = "awq"
	AutoRound         = "auto-round"
	CompressedTensors = "compressed-tensors"
	MLX               = "mlx"
	ModelOpt          = "modelopt"
	BitsAndBytes      = "bitsandbytes"
	fbgemmFP8         = "fbgemm_fp8"
)

// Quantization gives each layer's format, by the rules of the library that wrote the quantization config.
type Quantization struct {
	// Method is empty for a model that is not quantised.
	Method string

	config      *Config
	quantConfig object
	rule        rule
	respell     *strings.Replacer
	err         error
	// patternTime is the time spent so far on matching the config's regular expressions.
	patternTime time.Duration
}

// Symmetry is what a config says of a layer's zero points.
type Symmetry int

// The values of Symmetry.
const (
	Unstated Symmetry = iota
	Symmetric
	Asymmetric
)

// Stated is what a config says of one layer.
type Stated struct {
	Format
	Symmetry Symmetry
	// BlockRows is the number of outputs that share an FP8 scale, or 0 if the config does not give it.
	BlockRows int64
	// InverseScales says that FP8 codes are divided by their scales.
	InverseScales bool
}

// Quantization parses the quantization config.
func (c *Config) Quantization() *Quantization {
	q := &Quantization{Method: methodOf(c.quantConfig), config: c, quantConfig: c.quantConfig, err: c.quantConfigErr}
	switch q.Method {
	case "":
		q.rule = always(unquantised)
	case GPTQ, AWQ, AutoRound:
		q.rule = q.integerRule()
	case CompressedTensors:
		q.rule = q.compressedTensorsRule()
	case ModelOpt:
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
		q.fail(fmt.Errorf("%s is %.40q, a method whose formats are not known", c.quantConfig.path("quant_method"), q.Method))
	}
	return q
}

// coversNoLayer reports whether the config has no scheme for any layer, as when only the KV cache is quantised.
func (q *Quantization) coversNoLayer() bool {
	return (q.Method == CompressedTensors || q.Method == ModelOpt) && q.quantConfig.word("quant_algo") == "" &&
		len(q.quantConfig.child("config_groups").fields)+len(q.quantConfig.child("quantized_layers").fields) == 0
}

// Err is the first error from reading or applying the quantization config.
func (q *Quantization) Err() error { return q.err }

func (q *Quantization) fail(err error) {
	if q.err == nil {
		q.err = err
	}
}

// Unapplied names the first field that may change the model's output, and that fp4bench does not apply. With such a
// field the layers' shapes and formats are still known, but their weights cannot be read.
func (q *Quantization) Unapplied() error {
	s := schemas[q.Method]
	for _, source := range q.config.quantConfigSources {
		if q.Method == MLX {
			s = mlxSchema(source)
		}
		if err := s.validate(source); err != nil {
			return err
		}
	}
	return nil
}

// Of returns what the config states for a module, given the module's name in the checkpoint.
func (q *Quantization) Of(name string) Stated {
	if q.err != nil {
		return unquantised
	}
	return q.rule(name)
}

// FormatOf is the format that Of states.
func (q *Quantization) FormatOf(name string) Format {
	s := q.Of(name)
	s.Symmetric = s.Kind == Integer && s.Symmetry == Symmetric
	return s.Format
}

// Setting is the lower-case value of the first of these fields that the quantization config has, or "".
func (q *Quantization) Setting(names ...string) string {
	return q.quantConfig.word(q.quantConfig.firstOf(names...))
}

// IsByGPTQModel reports whether GPTQModel wrote the checkpoint, directly or through Optimum.
func (q *Quantization) IsByGPTQModel() bool {
	isGPTQModel := func(writer string) bool { return strings.HasPrefix(strings.ToLower(writer), "gptqmodel") }
	return slices.ContainsFunc(q.config.quantConfigSources, func(source object) bool {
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

// apply sets a layer's format. Experts that differ in format become one Linear per format.
func (q *Quantization) apply(l Linear) (formatted []Linear) {
	if l.Role == Router { // configs often do not exclude a router, because it is not an nn.Linear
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
