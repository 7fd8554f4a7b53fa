package launch

import (
	"time"

	"github.com/fp4bench/fp4bench/internal/tensor"
	"github.com/fp4bench/fp4bench/kernels"
)

// Mismatches is the operand in which a comparison kernel counts its mismatches.
var Mismatches = kernels.At("mismatches")

// HoldStream spins until the host sets the word, or the limit has passed.
func HoldStream(released kernels.Pointer, limit time.Duration) Launch {
	return Launch{Kernel: kernels.HoldStream, Params: kernels.HoldStreamParams{Released: released, LimitNS: limit.Nanoseconds()}}
}

// Read loads a range and stores nothing, with perThread 16-byte vectors a thread. It skips a last partial vector.
func Read(from kernels.Pointer, bytes, threads, perThread int64) Launch {
	vectors := bytes / kernels.VectorBytes
	return Launch{
		Kernel: kernels.FloorRead(perThread), Config: Covering(vectors, threads, perThread),
		Params: kernels.FloorReadParams{Input: from, Vectors: vectors},
	}
}

// Touch is a Read that is fast at any size.
func Touch(from kernels.Pointer, bytes int64) Launch { return Read(from, bytes, 256, 4) }

// pieceConfig has a thread for each vector of each piece, up to a full GPU.
func pieceConfig(gpu GPU, bytes, pieces int64) Config {
	return gpu.StridedEach(tensor.CeilDiv(bytes, kernels.VectorBytes), pieces)
}

// CopyPieces is a batched memcpy over strided buffers, of bytes each.
func CopyPieces(gpu GPU, to, from kernels.Pieces, bytes, pieces int64) Launch {
	return Launch{Kernel: kernels.CopyPieces, Config: pieceConfig(gpu, bytes, pieces), Params: kernels.CopyPiecesParams{To: to, From: from, Bytes: bytes}}
}

// SetPieces is a batched memset.
func SetPieces(gpu GPU, to kernels.Pieces, value byte, bytes, pieces int64) Launch {
	return Launch{
		Kernel: kernels.SetPieces, Config: pieceConfig(gpu, bytes, pieces),
		Params: kernels.SetPiecesParams{To: to, Bytes: bytes, Value: uint32(value)},
	}
}

// ComparePieces is a batched memcmp, which reports to Mismatches.
func ComparePieces(gpu GPU, a, b kernels.Pieces, bytes, pieces int64) Launch {
	return Launch{
		Kernel: kernels.ComparePieces, Config: pieceConfig(gpu, bytes, pieces),
		Params: kernels.ComparePiecesParams{A: a, B: b, Bytes: bytes, Mismatches: Mismatches},
	}
}
