package device

import (
	"errors"
	"fmt"
	"io"
	"unsafe"

	"github.com/fp4bench/fp4bench/internal/gpu/cuda"
	"github.com/fp4bench/fp4bench/kernels"
)

// Buffer is a range of device memory.
type Buffer struct {
	size    int64
	pointer cuda.Pointer // on a GPU
	host    []byte       // on the CPU
}

// Size is the buffer's length in bytes.
func (b Buffer) Size() int64 { return b.size }

// Bytes is the memory of a CPU buffer.
func (b Buffer) Bytes() []byte { return b.host }

// Pointer is the address of a GPU buffer.
func (b Buffer) Pointer() cuda.Pointer { return b.pointer }

// Address is the buffer's raw address on either device, to pass to code outside Go.
func (b Buffer) Address() uint64 {
	if b.host != nil {
		return uint64(uintptr(unsafe.Pointer(unsafe.SliceData(b.host))))
	}
	return uint64(b.pointer)
}

// Slice is a view of part of the buffer. Like slicing in Go, it panics outside the bounds.
func (b Buffer) Slice(offset, size int64) Buffer {
	if offset < 0 || size < 0 || offset+size > b.size {
		panic("device: slice out of range")
	}
	if b.host != nil {
		return Buffer{size: size, host: b.host[offset : offset+size : offset+size]}
	}
	return Buffer{size: size, pointer: b.pointer + cuda.Pointer(offset)}
}

// BufferAt describes GPU memory that this package did not allocate.
func BufferAt(pointer cuda.Pointer, size int64) Buffer { return Buffer{size: size, pointer: pointer} }

// Buffers holds device memory by operand name.
type Buffers map[string]Buffer

// From is the memory from a pointer to the end of its operand.
func (b Buffers) From(p kernels.Pointer) Buffer {
	operand := b[p.Operand]
	return operand.Slice(p.Offset, operand.size-p.Offset)
}

// Address resolves a launch's pointer.
func (b Buffers) Address(p kernels.Pointer) (uint64, error) {
	operand, found := b[p.Operand]
	switch {
	case !found:
		return 0, fmt.Errorf("there is no operand %q", p.Operand)
	case p.Offset < 0 || p.Offset > operand.size:
		return 0, fmt.Errorf("byte %d is outside %s, which has %d", p.Offset, p.Operand, operand.size)
	}
	return uint64(operand.pointer) + uint64(p.Offset), nil
}

// Download copies a buffer to the host.
func Download(dev Device, src Buffer) ([]byte, error) {
	data := make([]byte, src.size)
	return data, dev.Read(data, src)
}

// WithScratch allocates a buffer, calls use, and frees the buffer.
func WithScratch(dev Device, bytes int64, use func(Buffer) error) (err error) {
	scratch, err := dev.Alloc(bytes)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, dev.Free(scratch)) }()
	return use(scratch)
}

// chunkBytes bounds the host memory that a transfer of any size takes.
const chunkBytes = 16 << 20

// WriteFrom fills a buffer from a stream.
func WriteFrom(dev Device, dst Buffer, src io.Reader) error {
	chunk := make([]byte, min(dst.size, chunkBytes))
	for offset := int64(0); offset < dst.size; offset += chunkBytes {
		size := min(chunkBytes, dst.size-offset)
		if _, err := io.ReadFull(src, chunk[:size]); err != nil {
			return err
		}
		if err := dev.Write(dst.Slice(offset, size), chunk[:size]); err != nil {
			return err
		}
	}
	return nil
}

// NewReader streams a buffer's content.
func NewReader(dev Device, src Buffer) io.Reader { return &reader{dev, src} }

type reader struct {
	dev    Device
	unread Buffer
}

func (r *reader) Read(p []byte) (int, error) {
	if r.unread.size == 0 {
		return 0, io.EOF
	}
	size := min(int64(len(p)), r.unread.size)
	err := r.dev.Read(p[:size], r.unread.Slice(0, size))
	r.unread = r.unread.Slice(size, r.unread.size-size)
	return int(size), err
}
