// Package safetensors reads and writes the safetensors format: a little-endian 64-bit header length,
// a JSON header, then the tensors' bytes.
package safetensors

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"slices"

	"github.com/fp4bench/fp4bench/internal/tensor"
)

const (
	// MaxHeaderBytes is the format's own limit.
	MaxHeaderBytes = 100_000_000

	lengthBytes = 8
	metadataKey = "__metadata__"
	lfsMagic    = "version https://git-lfs"
)

type entry struct {
	DType   tensor.DType `json:"dtype"`
	Shape   []int64      `json:"shape"`
	Offsets []int64      `json:"data_offsets"`
}

// File is an open file of which only the header has been read.
type File struct {
	io.Closer
	data    *io.SectionReader
	entries map[string]entry
}

// Open reads the header of the file at path.
func Open(path string) (*File, error) {
	info, err := os.Stat(path)
	if err != nil {
		return nil, err
	}
	if !info.Mode().IsRegular() {
		return nil, fmt.Errorf("%s is not a regular file: name one .safetensors file", path)
	}
	source, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	file, err := readHeader(source, info.Size())
	if err != nil {
		return nil, errors.Join(fmt.Errorf("%s: %w", path, err), source.Close())
	}
	file.Closer = source
	return file, nil
}

func readHeader(source io.ReaderAt, size int64) (*File, error) {
	start := make([]byte, min(size, 64))
	if _, err := io.ReadFull(io.NewSectionReader(source, 0, size), start); err != nil {
		return nil, err
	}
	if size == 0 {
		return nil, errors.New("the file is empty")
	}
	if size < lengthBytes {
		return nil, fmt.Errorf("the file is truncated: %d bytes cannot hold a header", size)
	}
	length := binary.LittleEndian.Uint64(start)
	if length > MaxHeaderBytes {
		return nil, foreignFile(start, length)
	}
	dataStart := lengthBytes + int64(length)
	if dataStart > size {
		return nil, fmt.Errorf("the file is truncated: its header length is %d, but it has %d bytes", length, size)
	}
	header := make([]byte, length)
	if _, err := io.ReadFull(io.NewSectionReader(source, lengthBytes, int64(length)), header); err != nil {
		return nil, err
	}
	entries, err := parseHeader(header)
	if err != nil {
		return nil, fmt.Errorf("not a safetensors file: its header is not a JSON object (%w)", err)
	}
	delete(entries, metadataKey)
	return &File{data: io.NewSectionReader(source, dataStart, size-dataStart), entries: entries}, nil
}

// parseHeader leaves an entry that it cannot decode empty, so that the other tensors stay readable.
func parseHeader(header []byte) (entries map[string]entry, err error) {
	if json.Unmarshal(header, &entries) == nil {
		return entries, nil
	}
	var each map[string]json.RawMessage
	if err := json.Unmarshal(header, &each); err != nil {
		return nil, err
	}
	for name, raw := range each {
		if json.Unmarshal(raw, new(entry)) != nil {
			entries[name] = entry{}
		}
	}
	return entries, nil
}

// foreignFile recognises the files most often mistaken for safetensors, and says what to do.
func foreignFile(start []byte, length uint64) error {
	for _, known := range []struct{ magic, cause string }{
		{lfsMagic, "this is a Git LFS pointer, not the weights: run `git lfs pull`"},
		{"PK\x03\x04", "this is a zip archive, such as a PyTorch checkpoint: convert it to safetensors"},
		{"GGUF", "this is a GGUF file: convert it to safetensors"},
	} {
		if bytes.HasPrefix(start, []byte(known.magic)) {
			return errors.New(known.cause)
		}
	}
	return fmt.Errorf("not a safetensors file: its header length is %d, and the format allows %d", length, MaxHeaderBytes)
}

// Names lists the tensors in alphabetical order.
func (f *File) Names() []string { return slices.Sorted(maps.Keys(f.entries)) }

// Tensor describes one tensor and returns a reader of its bytes alone.
func (f *File) Tensor(name string) (tensor.Spec, *io.SectionReader, error) {
	e, found := f.entries[name]
	if !found {
		return tensor.Spec{}, nil, fmt.Errorf("no tensor is named %q", name)
	}
	negative := func(n int64) bool { return n < 0 }
	if len(e.Offsets) != 2 || e.Offsets[0] < 0 || e.Offsets[1] < e.Offsets[0] ||
		e.DType == "" || slices.ContainsFunc(e.Shape, negative) {
		return tensor.Spec{}, nil, fmt.Errorf("the header's entry for tensor %q is malformed", name)
	}
	spec, begin, end := tensor.New(name, e.DType, e.Shape...), e.Offsets[0], e.Offsets[1]
	if end > f.data.Size() {
		return spec, nil, fmt.Errorf("the file is truncated: tensor %q ends %d bytes past its end", name, end-f.data.Size())
	}
	if spec.DType.Size() > 0 && spec.Bytes() != end-begin {
		return spec, nil, fmt.Errorf("tensor %q has %d bytes, which does not match %s %v", name, end-begin, spec.DType, spec.Shape)
	}
	return spec, io.NewSectionReader(f.data, begin, end-begin), nil
}
