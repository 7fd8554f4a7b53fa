package safetensors

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"encoding/json"
	"io"
	"slices"

	"github.com/fp4bench/fp4bench/internal/tensor"
)

// Tensor is a tensor to write, with a reader of its bytes.
type Tensor struct {
	tensor.Spec
	Data io.Reader
}

// Write streams the tensors to w as one file.
func Write(w io.Writer, tensors []Tensor) error {
	// The format allows no gaps, so only widest-first order keeps every tensor aligned.
	tensors = slices.SortedStableFunc(slices.Values(tensors), func(a, b Tensor) int {
		return cmp.Compare(b.DType.Size(), a.DType.Size())
	})
	entries := map[string]entry{}
	var offset int64
	for _, t := range tensors {
		entries[t.Name] = entry{t.DType, append([]int64{}, t.Shape...), []int64{offset, offset + t.Bytes()}}
		offset += t.Bytes()
	}
	header, err := json.Marshal(entries)
	if err != nil {
		return err
	}
	header = append(header, bytes.Repeat([]byte(" "), tensor.RoundUp(len(header), lengthBytes)-len(header))...)
	if _, err := w.Write(append(binary.LittleEndian.AppendUint64(nil, uint64(len(header))), header...)); err != nil {
		return err
	}
	for _, t := range tensors {
		if _, err := io.CopyN(w, t.Data, t.Bytes()); err != nil {
			return err
		}
	}
	return nil
}
