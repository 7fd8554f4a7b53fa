package device

import (
	"bytes"
	"fmt"

	"github.com/fp4bench/fp4bench/internal/gpu/launch"
	"github.com/fp4bench/fp4bench/kernels"
)

// Pieces are equal ranges of memory at a fixed stride, such as one tensor of each pass of a sample.
type Pieces struct {
	// Span runs from the start of the first piece to the end of the last.
	Span                Buffer
	Size, Stride, Count int64
}

// Pieces lays out ranges within the buffer, the first at an offset.
func (b Buffer) Pieces(offset, size, stride, count int64) Pieces {
	return Pieces{b.Slice(offset, (count-1)*stride+size), size, stride, count}
}

// Split cuts the buffer into equal pieces with no gaps.
func (b Buffer) Split(count int64) Pieces { return b.Pieces(0, b.size/count, b.size/count, count) }

// Repeated views the buffer as count pieces with stride 0, to copy from or to compare with.
func (b Buffer) Repeated(count int64) Pieces { return b.Pieces(0, b.size, 0, count) }

// At is one piece.
func (p Pieces) At(i int64) Buffer { return p.Span.Slice(i*p.Stride, p.Size) }

// In describes the pieces to a kernel, given the name of the operand that Span is bound to.
func (p Pieces) In(operand string) kernels.Pieces {
	return kernels.Pieces{First: kernels.At(operand), Stride: p.Stride}
}

// CopyEach copies piece to piece.
func CopyEach(dev Device, dst, src Pieces) error {
	if gpu, onGPU := dev.(Launcher); onGPU && dst.Count > 1 {
		return gpu.Launch(Buffers{"to": dst.Span, "from": src.Span}, launch.CopyPieces(gpu.Facts(), dst.In("to"), src.In("from"), dst.Size, dst.Count))
	}
	for i := range dst.Count {
		if err := dev.Copy(dst.At(i), src.At(i)); err != nil {
			return err
		}
	}
	return nil
}

// SetEach fills every piece with a value.
func SetEach(dev Device, dst Pieces, value byte) error {
	if gpu, onGPU := dev.(Launcher); onGPU && dst.Count > 1 {
		return gpu.Launch(Buffers{"to": dst.Span}, launch.SetPieces(gpu.Facts(), dst.In("to"), value, dst.Size, dst.Count))
	}
	for i := range dst.Count {
		if err := dev.Set(dst.At(i), value); err != nil {
			return err
		}
	}
	return nil
}

// CompareEach finds the bytes that differ, piece by piece. Indices count bytes as if the pieces were concatenated.
func CompareEach(dev Device, a, b Pieces) (all Mismatches, err error) {
	if gpu, onGPU := dev.(Launcher); onGPU {
		return gpu.Tally(Buffers{"a": a.Span, "b": b.Span}, launch.ComparePieces(gpu.Facts(), a.In("a"), b.In("b"), a.Size, a.Count))
	}
	for piece := range a.Count {
		x, y := a.At(piece).host, b.At(piece).host
		if !bytes.Equal(x, y) {
			found := FindMismatches(a.Size, func(i int64) bool { return x[i] != y[i] })
			all.Merge(Mismatches{found.Count, piece*a.Size + found.First})
		}
	}
	return all, nil
}

// Pair is pieces to check, and the pieces that they should equal.
type Pair struct{ Got, Want Pieces }

// AnyDiffer reports whether any pair differs in any byte. On a GPU it synchronises once for all the pairs.
func AnyDiffer(dev Device, pairs []Pair) (bool, error) {
	if gpu, onGPU := dev.(Launcher); onGPU {
		buffers, comparers := Buffers{}, make([]launch.Launch, len(pairs))
		for i, p := range pairs {
			got, want := fmt.Sprint("got ", i), fmt.Sprint("want ", i)
			buffers[got], buffers[want] = p.Got.Span, p.Want.Span
			comparers[i] = launch.ComparePieces(gpu.Facts(), p.Got.In(got), p.Want.In(want), p.Got.Size, p.Got.Count)
		}
		found, err := gpu.Tally(buffers, comparers...)
		return found.Count > 0, err
	}
	for _, p := range pairs {
		found, err := CompareEach(dev, p.Got, p.Want)
		if err != nil || found.Count > 0 {
			return found.Count > 0, err
		}
	}
	return false, nil
}

// Compare finds the bytes that differ between two buffers of one size.
func Compare(dev Device, a, b Buffer) (Mismatches, error) {
	return CompareEach(dev, a.Split(1), b.Split(1))
}
