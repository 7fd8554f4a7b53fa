package quantize

import (
	"fmt"
	"slices"

	"github.com/fp4bench/fp4bench/internal/gpu/device"
)

// chunkElements bounds the host memory that a real tensor of any size takes.
const chunkElements = 1 << 23

// refuseUnfit rejects a real tensor that no block scale can hold. A scheme without scales takes any value, and any other
// gets the tensor's amax.
func (p *problem) refuseUnfit(original device.Buffer) (amax float32, err error) {
	if p.scheme == e2m1 {
		return 0, nil
	}
	if amax, err = p.findAmax(original); err != nil {
		return 0, err
	}
	// Only a tiny tensor takes NVFP4's factors out of f32's range, so no other needs the pass that finds out.
	if p.scheme != nvfp4 || amax > 0x1p-64 {
		return amax, nil
	}
	r := newReference(p.rule, p.input.DType, amax)
	return amax, p.forChunks(original, func(_ int64, data []byte) error {
		codes, scales := make([]byte, len(data)), make([]byte, len(data))
		if lost := r.quantizeAll(data, codes, scales); !lost.meaningless {
			return nil
		}
		return fmt.Errorf("%s is too small for nvfp4: its largest magnitude is %g, so its scales leave f32's range: scale it up, or use --scheme mxfp4",
			describeInput(p.Case), amax)
	})
}

func (p *problem) findAmax(original device.Buffer) (amax float32, err error) {
	dtype := p.input.DType
	err = p.forChunks(original, func(first int64, data []byte) error {
		amax = max(amax, largestIn(dtype, data))
		if isFinite(amax) {
			return nil
		}
		values := make([]float32, int64(len(data))/dtype.Size())
		dtype.Widen(values, data)
		at := slices.IndexFunc(values, func(x float32) bool { return !isFinite(x) })
		return fmt.Errorf("%s has %s at index %d, and %s needs finite values: choose another tensor, or --scheme e2m1",
			describeInput(p.Case), describeNonFinite(values[at]), first+int64(at), p.scheme)
	})
	return amax, err
}

func describeNonFinite(x float32) string {
	if x != x {
		return "NaN"
	}
	return "infinity"
}

// forChunks downloads a tensor a chunk at a time.
func (p *problem) forChunks(original device.Buffer, visit func(first int64, data []byte) error) error {
	size, count := p.input.DType.Size(), p.input.Elements()
	chunk := make([]byte, min(count, chunkElements)*size)
	for first := int64(0); first < count; first += chunkElements {
		bytes := min(chunkElements, count-first) * size
		if err := p.dev.Read(chunk, original.Slice(first*size, bytes)); err != nil {
			return err
		}
		if err := visit(first, chunk[:bytes]); err != nil {
			return err
		}
	}
	return nil
}
