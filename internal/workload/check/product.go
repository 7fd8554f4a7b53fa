package check

import (
	"math"
	"unsafe"

	"github.com/fp4bench/fp4bench/internal/gpu/device"
	"github.com/fp4bench/fp4bench/internal/gpu/launch"
	"github.com/fp4bench/fp4bench/internal/parallel"
	"github.com/fp4bench/fp4bench/internal/quant"
	"github.com/fp4bench/fp4bench/internal/tensor"
	"github.com/fp4bench/fp4bench/kernels"
)

// The tensors that a problem keeps for its reference. Rows and Products hold a chunk of the rows at a time.
const (
	// Rows holds activations as float64.
	Rows = "reference rows"
	// Products holds an Expected for each element of the product of Rows and the weights.
	Products = "reference products"

	figures = "reference figures"
)

// Expected is what one output should be, as in kernels/reference/params.cuh.
type Expected struct {
	// Norm is the L2 norm of the dot product's terms. Rounding error grows with Norm, however much the terms cancel.
	Value, Norm float64
	// Slack is extra error allowed for this output, on top of the comparison's tolerance.
	Slack float64
}

// ViewExpected reads host memory as Expected values.
func ViewExpected(data []byte) []Expected {
	return unsafe.Slice((*Expected)(unsafe.Pointer(unsafe.SliceData(data))), len(data)/kernels.ExpectedBytes)
}

// Scratch describes a buffer of the given number of values, each of size bytes.
func Scratch(name string, values, size int64) tensor.Spec {
	return tensor.New(name, tensor.U8, values, size)
}

// ChunkRows is the number of rows per chunk, chosen to keep the reference's memory small beside the problem's.
func ChunkRows(rows, widest int64) int64 {
	const chunkValues = 1 << 22
	return min(rows, max(chunkValues/widest/kernels.ReferenceTile, 1)*kernels.ReferenceTile)
}

// Kept describes the reference's buffers, for chunks of the given number of rows and weights of up to k by n.
func Kept(rows, k, n int64) []tensor.Spec {
	return []tensor.Spec{Scratch(Rows, rows*k, 8), Scratch(Products, rows*n, kernels.ExpectedBytes), Scratch(figures, kernels.FigureCount, 8)}
}

// Weights describes a weight matrix among a problem's sources, for both the GPU and the CPU reference.
type Weights struct {
	kernels.ReferenceWeights
	// Column dequantises column n.
	Column func(sources tensor.Host, n int64, column []float64)
}

// Widen converts count 16-bit activations to float64, into Rows.
func Widen(dev device.Device, sources device.Buffers, from kernels.Pointer, dtype tensor.DType, count int64) error {
	if gpu, onGPU := dev.(device.Launcher); onGPU {
		return gpu.Launch(sources, launch.Launch{
			Kernel: kernels.ReferenceWiden(launch.TypeOf(dtype)), Config: gpu.Facts().StridedEach(count, 1),
			Params: kernels.ReferenceWidenParams{From: from, To: kernels.At(Rows), Count: count},
		})
	}
	data, rows := sources.From(from).Bytes(), tensor.View[float64](sources[Rows].Bytes())
	for i := range count {
		rows[i] = float64(dtype.Value(data, i))
	}
	return nil
}

// Multiply multiplies the first rows rows of Rows by the weights, into Products.
func Multiply(dev device.Device, sources device.Buffers, w Weights, rows int64) error {
	if gpu, onGPU := dev.(device.Launcher); onGPU {
		return multiplyOnGPU(gpu, sources, w.ReferenceWeights, rows)
	}
	k, n := int64(w.K), int64(w.N)
	host := sources.OnHost()
	a, products := tensor.View[float64](host[Rows]), ViewExpected(host[Products])
	parallel.For(n, 1, func(start, end int64) {
		column := make([]float64, k)
		for at := start; at < end; at++ {
			w.Column(host, at, column)
			for row := range rows {
				products[row*n+at] = dot(a[row*k:][:k], column)
			}
		}
	})
	return nil
}

func multiplyOnGPU(gpu device.Launcher, sources device.Buffers, w kernels.ReferenceWeights, rows int64) error {
	count := rows * int64(w.N)
	if err := gpu.Set(sources[Products].Slice(0, count*kernels.ExpectedBytes), 0); err != nil {
		return err
	}
	grid := launch.Dim{X: tensor.CeilDiv(int64(w.N), kernels.ReferenceTile), Y: tensor.CeilDiv(rows, kernels.ReferenceTile)}
	enoughBlocks, steps := gpu.Facts().Strided().Grid.X, tensor.CeilDiv(int64(w.K), kernels.ReferenceTileK)
	grid.Z = min(tensor.CeilDiv(enoughBlocks, grid.Count()), steps)
	product := launch.Launch{
		Kernel: kernels.ReferenceProduct, Config: launch.Config{Grid: grid, Block: launch.Dim{X: kernels.ReferenceThreads}},
		Params: kernels.ReferenceProductParams{A: kernels.At(Rows), Weights: w, Products: kernels.At(Products), Rows: rows},
	}
	roots := launch.Launch{
		Kernel: kernels.ReferenceRoots, Config: gpu.Facts().StridedEach(count, 1),
		Params: kernels.ReferenceRootsParams{Products: kernels.At(Products), Count: count},
	}
	return gpu.Launch(sources, product, roots)
}

func dot(a, w []float64) Expected {
	var sum, squares float64
	for i, x := range a {
		term := x * w[i]
		sum, squares = sum+term, squares+term*term
	}
	return Expected{Value: sum, Norm: math.Sqrt(squares)}
}

// F32SumError bounds the error of accumulating k terms in f32, as a fraction of their L2 norm. It allows 8 unit
// roundoffs of the terms' L1 norm, because tensor cores truncate as they accumulate. The L1 norm is at most sqrt(k)
// times the L2 norm.
func F32SumError(k int64) float64 { return 8 * 0x1p-24 * math.Sqrt(float64(k)) }

// WeightsOf describes a quantised matrix that is stored in its format's tensors.
func WeightsOf(s quant.Shape) Weights {
	source := s.Source()
	return Weights{Column: s.ReferenceColumn, ReferenceWeights: kernels.ReferenceWeights{
		Codes: source.Codes, Scales: source.Scales, Extra: source.Extra,
		Kind: s.Kernel().ReferenceKind, Bits: int32(s.Format.Bits()), Group: int32(s.Group), K: int32(s.K), N: int32(s.N),
	}}
}
