package checkpoint

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/fp4bench/fp4bench/internal/model"
	"github.com/fp4bench/fp4bench/internal/tensor"
)

// maxExtent keeps a layer's sizes, and their sums over a model, inside an int64.
const maxExtent = 1 << 21

// Layer is one matrix with K inputs and N outputs, as its tensors' headers describe it.
type Layer struct {
	Name string
	K, N int64
	model.Format
	// DType is that of weights that are not quantised, or of integer weights' scales.
	DType tensor.DType

	// stack is how many experts share its tensors, or 0.
	stack int64
	// Most layouts have only some of these.
	codes, scales, zeros, groupIndex, globalScale, trueShape, bias stored

	// decode gives the tensors of package weights. Where it is nil, unread names the layout.
	decode func(*Weights) error
	unread string
	// order lists the inputs group by group, where that is not their own order.
	order []uint32
}

// stored is a tensor in a file, or one expert's part of it.
type stored struct {
	tensor.Spec
	data *io.SectionReader
	// transposed says that the file has its two axes the other way round. read undoes that, and readAt does not.
	transposed bool
}

// turned swaps a matrix's axes, and leaves any other tensor as it is.
func (s stored) turned() stored {
	if len(s.Shape) == 2 {
		s.Shape, s.transposed = []int64{s.Shape[1], s.Shape[0]}, true
	}
	return s
}

func (s stored) exists() bool { return s.data != nil }

// extent is 0 for an axis that it lacks.
func (s stored) extent(axis int) int64 {
	if axis >= len(s.Shape) {
		return 0
	}
	return s.Shape[axis]
}

func (s stored) read() ([]byte, error) {
	data := make([]byte, s.data.Size())
	if err := s.readAt(data, 0); err != nil || !s.transposed {
		return data, err
	}
	switch rows, columns := s.extent(1), s.extent(0); s.DType.Size() {
	case 4:
		return tensor.View[byte](transposed(tensor.View[uint32](data), rows, columns)), nil
	case 2:
		return tensor.View[byte](transposed(tensor.View[uint16](data), rows, columns)), nil
	default:
		return transposed(data, rows, columns), nil
	}
}

func (s stored) readAt(data []byte, offset int64) error {
	if _, err := io.ReadFull(io.NewSectionReader(s.data, offset, int64(len(data))), data); err != nil {
		return fmt.Errorf("cannot read the tensor %q: %w", s.Name, err)
	}
	return nil
}

// errNotLinear is a module such as a norm or a convolution.
var errNotLinear = errors.New("it is not a linear layer")

// describer works out one layer's layout from its tensors' headers. It keeps the first error.
type describer struct {
	*Layer
	c      *Checkpoint
	module string
	expert int64
	// stated is the format that the config gives the layer.
	stated model.Format
	err    error
}

func (d *describer) fail(err error) {
	if d.err == nil {
		d.err = err
	}
}

// describe takes one expert of a module that is a stack of them.
func (c *Checkpoint) describe(module string, expert int64) (*Layer, error) {
	d := describer{Layer: &Layer{Name: module, Format: model.Unquantised}, c: c, module: module, expert: expert}
	d.findCodes()
	if d.err == nil {
		d.stated = c.settings.FormatOf(d.Name)
		d.chooseLayout()
		d.bias = d.optional(".bias", "_bias")
	}
	if d.IsQuantised() && c.settings.Err() != nil {
		return nil, fmt.Errorf("%s: %w", c.Config.Path, c.settings.Err())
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
		rank-- // K is two axes there
	}
	switch {
	case d.err != nil || rank == 2:
		if d.expert > 0 {
			d.fail(errors.New("it is not a stack of experts"))
		}
	case rank != 3 || model.NewLinear(d.module, 0, 0).Role != model.Expert:
		d.fail(fmt.Errorf("%w: its shape is %v", errNotLinear, d.codes.Shape))
	case d.expert >= d.codes.Shape[0] || d.codes.Shape[0] > maxExtent:
		d.fail(fmt.Errorf("it has %d experts, numbered from 0, and no expert %d can be read", d.codes.Shape[0], d.expert))
	default:
		at := strings.LastIndexByte(d.module, '.') + 1
		d.stack, d.Name = d.codes.Shape[0], fmt.Sprintf("%s%d.%s", d.module[:at], d.expert, d.module[at:])
		d.codes = d.optional(endings...)
	}
}

// optional is the first of the module's tensors with one of these endings, if there is one.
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

// expect holds a tensor, if it is there, to a shape and some types.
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
	said, found := d.stated, d.Format
	said.ActOrder, said.Group = found.ActOrder, cmp.Or(said.Group, found.Group)
	if said != found {
		d.fail(contradiction(said.Describe(), found.Describe()))
	}
	if method := d.c.settings.Method; (method == model.GPTQ || method == model.AWQ) && !strings.HasSuffix(d.codes.Name, ".qweight") {
		d.fail(contradiction(method, "no qweight"))
	}
}

// inspect reads the small tensors that tell what headers cannot.
func (l *Layer) inspect() error {
	if l.trueShape.exists() {
		if err := l.takeTrueShape(); err != nil {
			return err
		}
	}
	if !l.groupIndex.exists() {
		return nil
	}
	data, err := l.groupIndex.read()
	if err != nil {
		return err
	}
	l.order, err = orderByGroup(tensor.View[uint32](data), l.group())
	l.ActOrder = l.order != nil
	return err
}

// takeTrueShape corrects K, which the last word of a row need not fill.
func (l *Layer) takeTrueShape() error {
	data, err := l.trueShape.read()
	if err != nil {
		return err
	}
	size := l.trueShape.DType.Size()
	n, k := int64(tensor.View[uint32](data)[0]), int64(tensor.View[uint32](data[size:])[0])
	if n != l.N || tensor.CeilDiv(k*l.Bits, 32) != l.codes.extent(1) || tensor.CeilDiv(k, l.group()) != l.scales.extent(1) {
		return contradiction(fmt.Sprintf("%s, which makes the layer %dx%d", l.Describe(), l.K, l.N), fmt.Sprintf("a weight_shape of %dx%d", k, n))
	}
	l.K = k
	return nil
}

// group is the weights to a scale, as a count.
func (l *Layer) group() int64 {
	if l.Group == model.WholeRow {
		return l.K
	}
	return l.Group
}

// orderByGroup sorts the inputs by their groups. It is nil if they are in that order already.
func orderByGroup(groupOf []uint32, group int64) ([]uint32, error) {
	const unset = 1<<32 - 1 // compressed-tensors' -1
	if !slices.ContainsFunc(groupOf, func(g uint32) bool { return g != unset }) {
		return nil, nil
	}
	order := make([]uint32, len(groupOf))
	for k := range order {
		order[k] = uint32(k)
	}
	slices.SortStableFunc(order, func(a, b uint32) int { return cmp.Compare(groupOf[a], groupOf[b]) })
	for place, k := range order {
		if int64(groupOf[k]) != int64(place)/group {
			return nil, fmt.Errorf("its g_idx does not give each group %d inputs", group)
		}
	}
	if slices.IsSorted(order) {
		return nil, nil
	}
	return order, nil
}
