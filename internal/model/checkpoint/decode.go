package checkpoint

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/fp4bench/fp4bench/internal/model"
	"github.com/fp4bench/fp4bench/internal/quant"
	"github.com/fp4bench/fp4bench/internal/tensor"
	"github.com/fp4bench/fp4bench/internal/tensor/minifloat"
)

// Weights is a layer in the layout of package quant.
type Weights struct {
	quant.Shape
	// Tensors holds the tensors that Shape lists.
	Tensors tensor.Host
	// Order is nil, or says that row k of the weights belongs to input Order[k].
	Order []uint32
	// Divisor is the stored global scale where the library divides by it, and otherwise 0. The global scale in Tensors
	// is a multiplier: the f32 nearest to 1/Divisor.
	Divisor float32
}

// Shape returns a quantised layer's shape and format. It fails for a layout that can be listed but not decoded.
func (l *Layer) Shape() (quant.Shape, error) {
	s := quant.Shape{K: l.K, N: l.N, Format: quant.Format(l.Flag()), Group: l.group(), DType: l.DType}
	switch {
	case l.decode == nil:
		return s, fmt.Errorf("%s is %s (%s), a format whose weights fp4bench does not read", l.Name, l.Flag(), l.unread)
	case l.Kind != model.Integer:
		s.Group = cmp.Or(s.Format.Block(), l.K)
	case !s.Format.IsInteger():
		return s, fmt.Errorf("%s is %s, a format whose weights fp4bench does not read", l.Name, l.Flag())
	case l.DType == tensor.F32:
		return s, fmt.Errorf("%s has F32 scales, and fp4bench reads integer weights only with F16 or BF16 ones", l.Name)
	}
	return s, nil
}

// Read decodes a quantised layer without changing its values. An unquantised layer is quantised to the format, group
// size and dtype of wanted.
func (l *Layer) Read(wanted quant.Shape) (*Weights, error) {
	if !l.IsQuantised() {
		wanted.K, wanted.N = l.K, l.N
		tensors, err := l.quantise(wanted, l.Rows)
		if err != nil {
			return nil, err
		}
		return &Weights{Shape: wanted, Tensors: tensors}, nil
	}
	own, err := l.Shape()
	if err != nil {
		return nil, err
	}
	w := &Weights{Shape: own, Tensors: tensor.Host{}, Order: l.order}
	if err := l.decode(w); err != nil {
		return nil, fmt.Errorf("%s: %w", l.Name, err)
	}
	return w, nil
}

func (l *Layer) quantise(wanted quant.Shape, rows quant.Rows) (tensor.Host, error) {
	tensors, err := wanted.Quantize(rows)
	if err != nil {
		return nil, fmt.Errorf("%s cannot be quantised: %w", l.Name, err)
	}
	return tensors, nil
}

// ReadParts is Read for a fused layer, such as gate_up_proj. Each part has the wanted shape.
func (l *Layer) ReadParts(wanted quant.Shape, parts ...quant.Columns) (hosts []tensor.Host, err error) {
	var whole *Weights
	if l.IsQuantised() {
		whole, err = l.Read(wanted)
		if err != nil {
			return nil, err
		}
	}
	hosts = make([]tensor.Host, len(parts))
	for i, columns := range parts {
		hosts[i], err = l.readPart(wanted, whole, columns)
		if err != nil {
			return nil, err
		}
	}
	return hosts, nil
}

// readPart slices a part out of a quantised layer. A part of an unquantised layer is quantised alone, with its own
// scales.
func (l *Layer) readPart(wanted quant.Shape, whole *Weights, columns quant.Columns) (tensor.Host, error) {
	switch {
	case whole == nil:
		return l.quantise(wanted, l.rowsOf(columns))
	case columns.Count == l.N:
		return whole.Tensors, nil
	}
	tensors, err := whole.Select(whole.Tensors, columns)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", l.Name, err)
	}
	return tensors, nil
}

// rowsOf reads the rows of one part. It also reads the rows in between, as a few long reads beat many short ones.
func (l *Layer) rowsOf(columns quant.Columns) quant.Rows {
	return func(values []float32, first int64) error {
		rows := int64(len(values)) / l.K
		stretch := make([]float32, ((rows-1)*columns.Stride+1)*l.K)
		if err := l.Rows(stretch, columns.At(first)); err != nil {
			return err
		}
		for row := range rows {
			copy(values[row*l.K:][:l.K], stretch[row*columns.Stride*l.K:])
		}
		return nil
	}
}

// Rows is the quant.Rows of a layer that is not quantised.
func (l *Layer) Rows(values []float32, first int64) error {
	size, rows := l.DType.Size(), int64(len(values))/l.K
	if l.codes.transposed {
		data, column := make([]byte, rows*size), make([]float32, rows)
		for k := range l.K {
			if err := l.codes.readAt(data, (k*l.N+first)*size); err != nil {
				return err
			}
			l.DType.Widen(column, data)
			for row, x := range column {
				values[int64(row)*l.K+k] = x
			}
		}
		return nil
	}
	const chunk = 1 << 15 // values, which stay in a core's cache until they are widened
	data, at := make([]byte, min(chunk, rows*l.K)*size), first*l.K*size
	for part := range slices.Chunk(values, chunk) {
		if err := l.codes.readAt(data[:int64(len(part))*size], at); err != nil {
			return err
		}
		l.DType.Widen(part, data)
		at += int64(len(part)) * size
	}
	return nil
}

// Bias is nil for a layer without one.
func (l *Layer) Bias() ([]float32, error) {
	if !l.bias.exists() {
		return nil, nil
	}
	if !l.bias.DType.IsFloat() || l.bias.Elements() != l.N {
		return nil, fmt.Errorf("%s has %d outputs, and a bias of %s %v", l.Name, l.N, l.bias.DType, l.bias.Shape)
	}
	return l.bias.readFloats()
}

var (
	errNotFinite       = errors.New("its scales or its codes hold NaN or infinity")
	errZeroGlobalScale = errors.New("its global scale is 0")
)

func isFinite(values ...float32) bool { return quant.Largest(values) <= math.MaxFloat32 }

func (l *Layer) decodeFP4(w *Weights) (err error) {
	w.Tensors["codes"], err = l.codes.read()
	if err != nil {
		return err
	}
	scales, err := l.scales.read()
	if err != nil {
		return err
	}
	w.Tensors["scales"] = scales
	if w.Format == quant.MXFP4 {
		if slices.Contains(scales, math.MaxUint8) {
			return errNotFinite
		}
		return nil
	}
	global, err := l.globalScale.readFloats()
	if err != nil {
		return err
	}
	if global[0] == 0 {
		return errZeroGlobalScale
	}
	if strings.HasSuffix(l.globalScale.Name, "global_scale") { // compressed-tensors' name
		w.Divisor, global[0] = global[0], 1/global[0]
	}
	w.Tensors[quant.GlobalScale.Name] = tensor.View[byte](global)
	if !isFinite(global[0], w.Divisor) || slices.ContainsFunc(scales, minifloat.IsNaNE4M3) {
		return errNotFinite
	}
	return nil
}

func (l *Layer) decodeMXFP8(w *Weights) error {
	codes, err := l.codes.read()
	if err != nil {
		return err
	}
	scales, err := l.scales.read()
	if err != nil {
		return err
	}
	w.Tensors["codes"], w.Tensors["scales"] = codes, scales
	if slices.Contains(scales, math.MaxUint8) || slices.ContainsFunc(codes, minifloat.IsNaNE4M3) {
		return errNotFinite
	}
	return nil
}

// fp8Decoder expands the stored scales to one per 128x128 block, or per row. Each stored scale covers blockRows
// outputs, and the stored scale matrix has the given number of columns.
func (l *Layer) fp8Decoder(blockRows, columns int64) func(*Weights) error {
	if blockRows == model.WholeRow {
		blockRows = l.N
	}
	return func(w *Weights) error {
		codes, err := l.codes.read()
		if err != nil {
			return err
		}
		own, err := l.scales.readFloats()
		if err != nil {
			return err
		}
		if len(own) == 1 && own[0] == 0 && l.Group == model.WholeRow {
			return errZeroGlobalScale
		}
		if !isFinite(own...) {
			return errNotFinite
		}
		for i := 0; l.stated.InverseScales && i < len(own); i++ {
			own[i] = 1 / own[i]
		}
		scales := make([]float32, w.Shape.Tensors()[1].Elements())
		height := cmp.Or(w.Format.Block(), 1)
		for i := range int64(len(scales)) {
			n, k := i/w.Groups()*height, i%w.Groups()*w.Group
			scales[i] = own[n/blockRows*columns+k/l.group()]
		}
		w.Tensors["codes"], w.Tensors["scales"] = codes, tensor.View[byte](scales)
		if !isFinite(scales...) || slices.ContainsFunc(codes, minifloat.IsNaNE4M3) {
			return errNotFinite
		}
		return nil
	}
}
