package launch

import (
	"github.com/fp4bench/fp4bench/internal/tensor"
	"github.com/fp4bench/fp4bench/kernels"
)

// ArithmeticBytes is the size of the random values that ComputeBound reads.
const ArithmeticBytes = kernels.ArithmeticRows * kernels.LineBytes

// ReachesTensorRate reports whether ComputeBound uses this GPU's fastest MMA instructions. The portable build and the B200's do
// not, and Turing's tensor cores take no bf16. U8 stands for FP4, whose MMA no build has.
func (g GPU) ReachesTensorRate(dtype tensor.DType) bool {
	if g.Arch == Turing {
		return g.Capability == Turing && dtype != tensor.BF16
	}
	if dtype == tensor.U8 {
		return g.Capability < datacentreBlackwell
	}
	return g.Arch != datacentreBlackwell
}

// ComputeBound is a launch that saturates the tensor cores with that dtype, and its count of floating-point operations.
func ComputeBound(gpu GPU, values kernels.Pointer, dtype tensor.DType) (l Launch, operations float64) {
	const rounds = 512 // about 300 µs on an H100, so that launch overhead is 1%
	l = Launch{
		Kernel: kernels.Arithmetic(TypeOf(dtype)),
		Config: Config{Grid: Dim{X: gpu.SMs}, Block: Warps(kernels.ArithmeticWarps), SharedBytes: kernels.SwizzleBytes + ArithmeticBytes},
		Params: kernels.ArithmeticParams{Values: values, Rounds: rounds},
	}
	perWarp := 2 * kernels.TileColumns * ArithmeticBytes / dtype.Size()
	return l, float64(gpu.SMs * kernels.ArithmeticWarps * rounds * perWarp)
}
