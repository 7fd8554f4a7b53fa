package cuda

import (
	"errors"
	"fmt"
	"math"
	"runtime"
	"sync"
	"unsafe"

	"github.com/fp4bench/fp4bench/internal/gpu/dynlib"
	"github.com/fp4bench/fp4bench/internal/tensor"
)

// Values from cublasLt.h and library_types.h.
const (
	ltComputeF32   = 68
	ltComputeI32   = 72
	ltTransposeA   = 3
	ltScalesOfA    = 17
	ltScalesOfB    = 18
	ltFastAccum    = 25
	ltScaleModeOfA = 31
	ltScaleModeOfB = 32
	ltMaxWorkspace = 1

	ltScalePerRow         = 3 // an outer vector
	ltScalePerRowBlock    = 4 // 1x128
	ltScalePerSquareBlock = 5 // 128x128

	// firstWithScalings is cuBLASLt 12.9, the first version with BlockScales and VectorScales.
	firstWithScalings = 120900
	// workspaceLimit is what NVIDIA recommends for Hopper.
	workspaceLimit = 32 << 20
	maxAlgorithms  = 4
)

var ltTypes = map[tensor.DType]int32{tensor.F32: 0, tensor.F16: 2, tensor.I8: 3, tensor.I32: 10, tensor.BF16: 14, tensor.E4M3: 28}

var (
	ltVersion          func() int64
	ltStatusString     func(status int32) string
	ltCreate           func(handle *uintptr) int32
	ltDescCreate       func(desc *uintptr, compute, scale int32) int32
	ltDescSet          func(desc uintptr, attribute int32, value unsafe.Pointer, bytes uintptr) int32
	ltDescDestroy      func(desc uintptr) int32
	ltLayoutCreate     func(layout *uintptr, dtype int32, rows, columns, stride int64) int32
	ltLayoutDestroy    func(layout uintptr) int32
	ltPreferenceCreate func(preference *uintptr) int32
	ltPreferenceSet    func(preference uintptr, attribute int32, value unsafe.Pointer, bytes uintptr) int32
	ltHeuristic        func(handle, desc, a, b, c, d, preference uintptr, wanted int32, found *Algorithm, count *int32) int32
	ltMatmul           func(handle, desc uintptr, alpha *uint32, a Pointer, aLayout uintptr, b Pointer, bLayout uintptr, beta *uint32,
		c Pointer, cLayout uintptr, d Pointer, dLayout uintptr, algorithm *Algorithm, workspace Pointer, workspaceBytes int64, s Stream) int32

	ltSymbols = dynlib.Symbols{
		"cublasLtGetVersion":                   &ltVersion,
		"cublasLtGetStatusString":              &ltStatusString,
		"cublasLtCreate":                       &ltCreate,
		"cublasLtMatmulDescCreate":             &ltDescCreate,
		"cublasLtMatmulDescSetAttribute":       &ltDescSet,
		"cublasLtMatmulDescDestroy":            &ltDescDestroy,
		"cublasLtMatrixLayoutCreate":           &ltLayoutCreate,
		"cublasLtMatrixLayoutDestroy":          &ltLayoutDestroy,
		"cublasLtMatmulPreferenceCreate":       &ltPreferenceCreate,
		"cublasLtMatmulPreferenceSetAttribute": &ltPreferenceSet,
		"cublasLtMatmulAlgoGetHeuristic":       &ltHeuristic,
		"cublasLtMatmul":                       &ltMatmul,
	}
)

func checkLt(call string, status int32) error {
	if status == 0 {
		return nil
	}
	return &Error{call, status, ltStatusString(status)}
}

type cublasLt struct{ handle, preference uintptr }

// loadCublasLt creates the one cuBLASLt handle, on the GPU that is current at the first call.
var loadCublasLt = sync.OnceValues(func() (lt cublasLt, err error) {
	driver, err := Load()
	if err != nil {
		return lt, err
	}
	version, err := driver.Version()
	if err != nil {
		return lt, err
	}
	library, path, err := cublasLtLibrary.open(version)
	if err != nil {
		return lt, err
	}
	if err := library.Bind(ltSymbols); err != nil {
		return lt, fmt.Errorf("%s is not cuBLASLt: %w", path, err)
	}
	if err := checkLt("cublasLtCreate", ltCreate(&lt.handle)); err != nil {
		return lt, err
	}
	if err := checkLt("cublasLtMatmulPreferenceCreate", ltPreferenceCreate(&lt.preference)); err != nil {
		return lt, err
	}
	limit := int64(workspaceLimit)
	return lt, checkLt("cublasLtMatmulPreferenceSetAttribute", ltPreferenceSet(lt.preference, ltMaxWorkspace, unsafe.Pointer(&limit), 8))
})

// Scaling is how a GEMM of E4M3 codes is scaled. Every scale is an F32.
type Scaling int

// The scalings.
const (
	NoScales Scaling = iota
	// BlockScales has one for each 1x128 of a, as [K/128, Rows], and for each 128x128 of the weights, as [N/128, K/128] with each
	// row padded to a multiple of 4.
	BlockScales
	// VectorScales has one for each row of a, and for each row of the weights.
	VectorScales
)

// MatmulShape is output[Rows,N] = a[Rows,K] times the transpose of weights[N,K], all row-major.
// I8 inputs have an I32 output.
type MatmulShape struct {
	Input, Output tensor.DType
	Rows, N, K    int64
	Scaling       Scaling
	// FastAccumulation leaves FP8 accumulators in the tensor cores for all of K.
	FastAccumulation bool
}

// MatmulOperands are the addresses of one call. NoScales ignores the scales.
type MatmulOperands struct {
	A, Weights, Output, Workspace Pointer
	AScales, WeightScales         Pointer
}

// Algorithm is cublasLtMatmulHeuristicResult_t.
type Algorithm struct {
	_              [8]uint64
	WorkspaceBytes int64
	_              [6]int32
}

// Matmul is a GEMM that cuBLASLt supports.
type Matmul struct {
	MatmulShape
	// Algorithms are the results of cuBLASLt's heuristic, best first.
	Algorithms []Algorithm

	library string
	lt      cublasLt
	descriptors
}

// descriptors describe the GEMM to cuBLASLt, which is column-major: the weights are its A operand, transposed, and the
// activations are its B operand.
type descriptors struct{ operation, weights, a, output uintptr }

func (d descriptors) destroy() {
	ltDescDestroy(d.operation)
	for _, layout := range []uintptr{d.weights, d.a, d.output} {
		ltLayoutDestroy(layout)
	}
}

// NewMatmul loads cuBLASLt on first use. An error says why cuBLASLt cannot run this GEMM here.
func NewMatmul(shape MatmulShape) (*Matmul, error) {
	lt, err := loadCublasLt()
	if err != nil {
		return nil, err
	}
	version := ltVersion()
	m := &Matmul{MatmulShape: shape, lt: lt, library: fmt.Sprintf("cuBLASLt %d.%d", version/10000, version/100%100)}
	if m.Scaling != NoScales && version < firstWithScalings {
		return nil, fmt.Errorf("%s lacks block scales and scale vectors, which came in 12.9", m.library)
	}
	if err := m.describe(shape); err != nil {
		return nil, err
	}
	runtime.AddCleanup(m, descriptors.destroy, m.descriptors)
	if err := m.setAttributes(); err != nil {
		return nil, err
	}
	found, count := make([]Algorithm, maxAlgorithms), int32(0)
	status := ltHeuristic(lt.handle, m.operation, m.weights, m.a, m.output, m.output, lt.preference, maxAlgorithms, &found[0], &count)
	if status != 0 || count == 0 {
		return nil, errors.New(m.library + " has no kernel for this GEMM on this GPU")
	}
	m.Algorithms = found[:count]
	return m, nil
}

func (d *descriptors) describe(shape MatmulShape) error {
	compute, alpha := int32(ltComputeF32), tensor.F32
	if shape.Output == tensor.I32 {
		compute, alpha = ltComputeI32, tensor.I32
	}
	if err := checkLt("cublasLtMatmulDescCreate", ltDescCreate(&d.operation, compute, ltTypes[alpha])); err != nil {
		return err
	}
	for _, matrix := range []struct {
		layout        *uintptr
		dtype         tensor.DType
		rows, columns int64
	}{{&d.weights, shape.Input, shape.K, shape.N}, {&d.a, shape.Input, shape.K, shape.Rows}, {&d.output, shape.Output, shape.N, shape.Rows}} {
		status := ltLayoutCreate(matrix.layout, ltTypes[matrix.dtype], matrix.rows, matrix.columns, matrix.rows)
		if err := checkLt("cublasLtMatrixLayoutCreate", status); err != nil {
			return err
		}
	}
	return nil
}

func (m *Matmul) setAttributes() error {
	if err := set(m, ltTransposeA, int32(1)); err != nil || m.Scaling == NoScales {
		return err
	}
	var ofWeights, ofA int32 = ltScalePerSquareBlock, ltScalePerRowBlock
	if m.Scaling == VectorScales {
		ofWeights, ofA = ltScalePerRow, ltScalePerRow
	}
	if err := errors.Join(set(m, ltScaleModeOfA, ofWeights), set(m, ltScaleModeOfB, ofA)); err != nil {
		return err
	}
	if m.FastAccumulation {
		if err := set(m, ltFastAccum, int8(1)); err != nil {
			return err
		}
	}
	const placeholder = 256 // the heuristic looks only at whether scales are there, and their alignment
	return m.setScales(MatmulOperands{AScales: placeholder, WeightScales: placeholder})
}

// Describe names the library's version and one of Algorithms.
func (m *Matmul) Describe(rank int) string {
	if m.FastAccumulation {
		return fmt.Sprintf("%s with fast accumulation, its choice %d", m.library, rank+1)
	}
	return fmt.Sprintf("%s, its choice %d", m.library, rank+1)
}

func set[T int8 | int32 | Pointer](m *Matmul, attribute int32, value T) error {
	return checkLt("cublasLtMatmulDescSetAttribute", ltDescSet(m.operation, attribute, unsafe.Pointer(&value), unsafe.Sizeof(value)))
}

func (m *Matmul) setScales(o MatmulOperands) error {
	if err := set(m, ltScalesOfA, o.WeightScales); err != nil {
		return err
	}
	return set(m, ltScalesOfB, o.AScales)
}

// Run enqueues the GEMM.
func (m *Matmul) Run(algorithm *Algorithm, o MatmulOperands, s Stream) error {
	defer runtime.KeepAlive(m)
	if m.Scaling != NoScales {
		if err := m.setScales(o); err != nil {
			return err
		}
	}
	alpha, beta := math.Float32bits(1), uint32(0)
	if m.Output == tensor.I32 {
		alpha = 1
	}
	return checkLt("cublasLtMatmul", ltMatmul(m.lt.handle, m.operation, &alpha, o.Weights, m.weights, o.A, m.a, &beta,
		o.Output, m.output, o.Output, m.output, algorithm, o.Workspace, algorithm.WorkspaceBytes, s))
}
