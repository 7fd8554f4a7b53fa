package checkpoint

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/fp4bench/fp4bench/internal/model"
	"github.com/fp4bench/fp4bench/internal/tensor"
)

// inspect reads the small tensors whose values, and not only headers, define the layer: weight_shape, g_idx, and the
// zero points of a float format.
func (l *Layer) inspect() error {
	if l.trueShape.exists() {
		if err := l.takeTrueShape(); err != nil {
			return err
		}
	}
	if l.zeros.exists() && l.Kind != model.Integer {
		data, err := l.zeros.read()
		if err != nil {
			return err
		}
		if slices.ContainsFunc(data, func(b byte) bool { return b != 0 }) {
			return errors.New("its weight_zero_point is not 0, and fp4bench applies zero points only to integers")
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

// takeTrueShape takes K from weight_shape, as the last packed word of a row may be padded.
func (l *Layer) takeTrueShape() error {
	data, err := l.trueShape.read()
	if err != nil {
		return err
	}
	size := l.trueShape.DType.Size()
	n, k := int64(tensor.View[uint32](data)[0]), int64(tensor.View[uint32](data[size:])[0])
	fits := k == l.K
	if l.codes.DType == tensor.I32 {
		fits = tensor.CeilDiv(k*l.Bits, wordBits) == l.codes.extent(1) && tensor.CeilDiv(k, l.group()) == l.scales.extent(1)
	}
	if n != l.N || !fits {
		return contradiction(fmt.Sprintf("%s, which makes the layer %dx%d", l.Describe(), l.K, l.N), fmt.Sprintf("a weight_shape of %dx%d", k, n))
	}
	l.K = k
	return nil
}

// group is the group size, with WholeRow resolved to K.
func (l *Layer) group() int64 {
	if l.Group == model.WholeRow {
		return l.K
	}
	return l.Group
}

// orderByGroup returns the permutation that sorts the inputs by g_idx, or nil if they are sorted already.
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
