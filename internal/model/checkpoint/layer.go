package checkpoint

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/fp4bench/fp4bench/internal/model"
	"github.com/fp4bench/fp4bench/internal/quant"
	"github.com/fp4bench/fp4bench/internal/tensor"
)

// maxExtent keeps a layer's sizes, and their sums over a model, inside an int64.
const maxExtent = 1 << 21

// Layer is one matrix with K inputs and N outputs, as its tensors' headers describe it.
type Layer struct {
	Name string
	K, N int64
	model.Format
	// DType is the dtype of unquantised weights, or of the scales of integer weights.
	DType tensor.DType
	// LacksInputScale says that ActQuant is none only because the layer has no static scale for the config's format.
	LacksInputScale bool

	// stack is the number of experts stacked in the layer's tensors, or 0.
	stack int64
	// Most layouts have only some of these.
	codes, scales, zeros, groupIndex, globalScale, trueShape, bias, inputScale, inputZeros stored

	// decode converts the tensors to the layout of package quant. If decode is nil, unread names the unsupported
	// layout.
	decode func(*Weights) error
	unread string
	// unapplied names an unsupported tensor or config field that may change the layer's output. If it is set, the
	// weights are not read.
	unapplied error
	// stated is what the config says of the layer.
	stated model.Stated
	// tensorNames lists every tensor under the module's name, applied or not.
	tensorNames []string
	// order is the act-order permutation, which sorts the inputs by group. It is nil if they are sorted already.
	order []uint32
}

// Order is nil, or says that row k of the weights, as they are read, belongs to input Order[k].
func (l *Layer) Order() []uint32 { return l.order }

// IsSymmetric reports whether every zero point must be half the range. Reading the layer holds stored ones to that.
func (l *Layer) IsSymmetric() bool {
	return l.Kind == model.Integer && (l.stated.Symmetry == model.Symmetric || !l.zeros.exists())
}

// errNotLinear marks a module such as a norm or a convolution.
var errNotLinear = errors.New("it is not a linear layer")

// describer works out one layer's layout from its tensors' headers. It keeps the first error.
type describer struct {
	*Layer
	c      *Checkpoint
	module string
	expert int64
	// taken lists the tensors that the layout applies.
	taken []string
	err   error
}

func (d *describer) fail(err error) {
	if d.err == nil {
		d.err = err
	}
}

// describe works out a module's layout from the headers. For stacked experts, expert selects one.
func (c *Checkpoint) describe(module string, expert int64) (*Layer, error) {
	d := describer{Layer: &Layer{Name: module, Format: model.Unquantised}, c: c, module: module, expert: expert}
	d.findCodes()
	if d.err == nil {
		d.stated = c.quantization.Of(d.Name)
		d.chooseLayout()
		d.bias, d.trueShape = d.optional(".bias", "_bias"), d.optional(".weight_shape")
		d.expect(d.trueShape, shape(2), tensor.I64, tensor.I32)
		d.findActivations()
		d.accountForTensors()
	}
	if d.IsQuantised() && c.quantization.Err() != nil {
		return nil, fmt.Errorf("%s: %w", c.Config.Path, c.quantization.Err())
	}
	if min(d.K, d.N) < 1 || max(d.K, d.N) > maxExtent {
		d.fail(fmt.Errorf("its shape is %dx%d, and each side must be from 1 to %d", d.K, d.N, maxExtent))
	}
	d.compareWithConfig()
	if d.err != nil {
		return nil, c.errorIn(d.Name, d.err)
	}
	return d.Layer, nil
}

// findCodes finds the main tensor, and from its rank whether the module is a stack of experts.
func (d *describer) findCodes() {
	endings := append(slices.Clip(mainEndings), "")
	d.codes = d.optional(endings...)
	rank := len(d.codes.Shape)
	if strings.HasSuffix(d.codes.Name, "blocks") {
		rank-- // K spans two axes: the blocks, and the bytes of a block
	}
	switch {
	case d.err != nil || rank == 2:
		if d.expert > 0 {
			d.fail(errors.New("it is not a stack of experts"))
		}
	case rank != 3 || !slices.Contains([]model.Role{model.Expert, model.Shared}, model.NewLinear(d.module, 0, 0).Role):
		d.fail(fmt.Errorf("%w: its shape is %v", errNotLinear, d.codes.Shape))
	case d.expert >= d.codes.Shape[0] || d.codes.Shape[0] > maxExtent:
		d.fail(fmt.Errorf("it has %d experts, numbered from 0, and no expert %d can be read", d.codes.Shape[0], d.expert))
	default:
		d.stack, d.Name = d.codes.Shape[0], nameInStack(d.module, d.expert)
		d.codes = d.optional(endings...)
	}
}

// nameInStack turns experts.down_proj into experts.3.down_proj.
func nameInStack(module string, expert int64) string {
	at := strings.LastIndexByte(module, '.') + 1
	return fmt.Sprintf("%s%d.%s", module[:at], expert, module[at:])
}

// optional returns the first of the module's tensors with one of these suffixes, if any. A stacked tensor is sliced to
// the one expert.
func (d *describer) optional(endings ...string) stored {
	for _, ending := range endings {
		if !d.c.tensors.Has(d.module + ending) {
			continue
		}
		spec, data, err := d.c.tensors.Tensor(d.module + ending)
		if err != nil {
			d.fail(err)
			return stored{}
		}
		d.taken = append(d.taken, spec.Name)
		if d.stack > 0 && len(spec.Shape) > 0 && spec.Shape[0] == d.stack {
			each := data.Size() / d.stack
			spec.Shape, data = spec.Shape[1:], io.NewSectionReader(data, d.expert*each, each)
		}
		return stored{Spec: spec, data: data}
	}
	return stored{}
}

func (d *describer) required(ending string) stored {
	s := d.optional(ending)
	if !s.exists() {
		d.fail(fmt.Errorf("its tensor %s is missing", strings.TrimLeft(ending, "._")))
	}
	return s
}

// expect checks a tensor's shape and dtype, if the tensor exists.
func (d *describer) expect(s stored, shape []int64, dtypes ...tensor.DType) {
	if s.exists() && (!slices.Equal(s.Shape, shape) || !slices.Contains(dtypes, s.DType)) {
		d.fail(fmt.Errorf("its tensor %s is %s %v, where the rest of the layer needs %s %v",
			strings.TrimLeft(strings.TrimPrefix(s.Name, d.module), "._"), s.DType, s.Shape, dtypes[0], shape))
	}
}

func (d *describer) compareWithConfig() {
	if !d.IsQuantised() || !d.stated.IsQuantised() {
		return // a config need not list each layer that was left in 16 bits
	}
	said, found := d.stated.Format, d.Format
	// Whether FP8 has a scale for each row or one for all, the tensors tell.
	hasRowScales := func(f model.Format) bool { return quant.Format(f.Kind).IsFP8() && f.Group == model.WholeRow }
	sameKind := said.Kind == found.Kind || hasRowScales(said) && hasRowScales(found)
	if !sameKind || said.Bits != found.Bits || cmp.Or(said.Group, found.Group) != found.Group {
		d.fail(contradiction(said.Describe(), found.Describe()))
	}
	if method := d.c.quantization.Method; (method == model.GPTQ || method == model.AWQ) && !strings.HasSuffix(d.codes.Name, ".qweight") {
		d.fail(contradiction(method, "no qweight"))
	}
}

// GroupFlag is the layer's value of --group-size, or "" for a format that is not an integer one.
func (l *Layer) GroupFlag() string {
	if l.Kind != model.Integer {
		return ""
	}
	return quant.GroupFlag(l.Group, l.K)
}
