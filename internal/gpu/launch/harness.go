package launch

import (
	"time"

	"github.com/fp4bench/fp4bench/internal/tensor"
	"github.com/fp4bench/fp4bench/kernels"
)

// Tally is the operand that a comparer reports to.
var Tally = kernels.At("tally")

// HoldStream spins until the host sets the word, or the limit has passed.
func HoldStream(released kernels.Pointer, limit time.Duration) Launch {
	return Launch{Kernel: kernels.HoldStream, Params: kernels.HoldStreamParams{Released: released, LimitNS: limit.Nanoseconds()}}
}

// Read only reads a range, less a tail that is shorter than a vector. A thread takes so many vectors.
func Read(from kernels.Pointer, bytes, threads, perThread int64) Launch {
	vectors := bytes / kernels.VectorBytes
	return Launch{
		Kernel: kernels.FloorRead(perThread), Config: Covering(vectors, threads, perThread),
		Params: kernels.FloorReadParams{Input: from, Vectors: vectors},
	}
}

// Touch is a Read that is fast at any size.
func Touch(from kernels.Pointer, bytes int64) Launch { return Read(from, bytes, 256, 4) }

// pieceConfig has a thread for each vector of so many pieces, as far as the GPU holds them.
func pieceConfig(gpu GPU, bytes, pieces int64) Config {
	return gpu.StridedEach(tensor.CeilDiv(bytes, kernels.VectorBytes), pieces)
}

// CopyPieces copies so many pieces of so many bytes.
func CopyPieces(gpu GPU, to, from kernels.Pieces, bytes, pieces int64) Launch {
	return Launch{Kernel: kernels.CopyPieces, Config: pieceConfig(gpu, bytes, pieces), Params: kernels.CopyPiecesParams{To: to, From: from, Bytes: bytes}}
}

// SetPieces fills them with a value.
func SetPieces(gpu GPU, to kernels.Pieces, value byte, bytes, pieces int64) Launch {
	return Launch{
		Kernel: kernels.SetPieces, Config: pieceConfig(gpu, bytes, pieces),
		Params: kernels.SetPiecesParams{To: to, Bytes: bytes, Value: uint32(value)},
	}
}

// ComparePieces is a comparer of them.
func ComparePieces(gpu GPU, a, b kernels.Pieces, bytes, pieces int64) Launch {
	return Launch{
		Kernel: kernels.ComparePieces, Config: pieceConfig(gpu, bytes, pieces),
		Params: kernels.ComparePiecesParams{A: a, B: b, Bytes: bytes, Tally: Tally},
	}
}
