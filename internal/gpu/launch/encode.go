package launch

import (
	"encoding/binary"
	"fmt"
	"reflect"

	"github.com/fp4bench/fp4bench/kernels"
	"github.com/fp4bench/fp4bench/kernels/manifest"
)

// Argument is a launch's parameters as its kernel reads them, with gaps for what depends on an operand's address.
type Argument struct {
	Bytes    []byte                   `json:"bytes"`
	Pointers []Gap[kernels.Pointer]   `json:"pointers"`
	Maps     []Gap[kernels.TensorMap] `json:"maps"`
}

// Gap is a pointer or tensor map in an Argument, whose bytes stay zero until the address is known.
type Gap[T any] struct {
	At    int64  `json:"at"`
	Field string `json:"field"`
	Value T      `json:"value"`
}

// Argument lays out the parameters by the manifest.
func (l Launch) Argument() (Argument, error) {
	entry, err := l.Kernel.Find()
	if err != nil {
		return Argument{}, err
	}
	params := reflect.ValueOf(l.Params)
	if !params.IsValid() || params.Type().Name() != entry.Params {
		return Argument{}, fmt.Errorf("%s takes %s, not %T", l.Kernel, entry.Params, l.Params)
	}
	a := Argument{Bytes: make([]byte, entry.Module.Structs[entry.Params].Size)}
	err = a.writeStruct(entry.Module.Structs, 0, params)
	return a, err
}

// writeStruct relies on the Go struct having been generated from the manifest's, field for field.
func (a *Argument) writeStruct(structs map[string]manifest.Struct, start int64, value reflect.Value) error {
	for i, field := range structs[value.Type().Name()].Fields {
		at := start + field.Offset
		var err error
		switch own := value.Field(i).Interface().(type) {
		case kernels.Pointer:
			if own != kernels.Null {
				a.Pointers = append(a.Pointers, Gap[kernels.Pointer]{at, field.Name, own})
			}
		case kernels.TensorMap:
			a.Maps = append(a.Maps, Gap[kernels.TensorMap]{at, field.Name, own})
		default:
			if _, isStruct := structs[field.Type]; isStruct {
				err = a.writeStruct(structs, at, value.Field(i))
			} else {
				_, err = binary.Encode(a.Bytes[at:][:field.Size], binary.LittleEndian, own)
			}
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// MapEncoder encodes the TMA descriptor of a matrix at that address.
type MapEncoder func(m kernels.TensorMap, address uint64) ([]byte, error)

// Encode is the launch's Argument with its gaps filled.
func (l Launch) Encode(addressOf func(kernels.Pointer) (uint64, error), encodeMap MapEncoder) ([]byte, error) {
	a, err := l.Argument()
	if err != nil {
		return nil, err
	}
	for _, gap := range a.Pointers {
		address, err := addressOf(gap.Value)
		if err != nil {
			return nil, fmt.Errorf("%s: %s: %w", l.Kernel, gap.Field, err)
		}
		binary.LittleEndian.PutUint64(a.Bytes[gap.At:], address)
	}
	for _, gap := range a.Maps {
		encoded, err := encodeWithin(gap.Value, addressOf, encodeMap)
		if err != nil {
			return nil, fmt.Errorf("%s: %s: %w", l.Kernel, gap.Field, err)
		}
		copy(a.Bytes[gap.At:], encoded)
	}
	return a.Bytes, nil
}

// encodeWithin refuses a matrix that ends outside its operand.
func encodeWithin(m kernels.TensorMap, addressOf func(kernels.Pointer) (uint64, error), encodeMap MapEncoder) ([]byte, error) {
	if _, err := addressOf(m.Start.Plus(m.Rows * m.RowBytes)); err != nil {
		return nil, err
	}
	address, err := addressOf(m.Start)
	if err != nil {
		return nil, err
	}
	return encodeMap(m, address)
}
