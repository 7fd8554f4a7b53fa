package cuda

import (
	"errors"
	"fmt"
	"runtime"
	"sync"
	"unsafe"

	"github.com/fp4bench/fp4bench/internal/gpu/dynlib"
	"github.com/fp4bench/fp4bench/internal/tensor"
)

// Values from cublasLt.h and library_types.h.
const (
	ltComputeF32   = 68
	ltTransposeA   = 3
	ltScalesOfA    = 17
	ltScalesOfB    = 18
	ltScaleModeOfA = 31
	ltScaleModeOfB = 32
	ltMaxWorkspace = 1

	ltScalePerRowBlock    = 4 // 1x128
	ltScalePerSquareBlock = 5 // 128x128

	// firstWithBlockScales is cuBLASLt 12.9, the first version with FP8 block scaling.
	firstWithBlockScales = 120900
	// workspaceLimit is what NVIDIA recommends for Hopper.
	workspaceLimit = 32 << 20
	maxAlgorithms  = 4
)

var ltTypes = map[tensor.DType]int32{tensor.F32: 0, tensor.F16: 2, tensor.BF16: 14, tensor.E4M3: 28}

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
	ltMatmul           func(handle, desc uintptr, alpha *float32, a Pointer, aLayout uintptr, b Pointer, bLayout uintptr, beta *float32,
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

// MatmulShape is output[Rows,N] = a[Rows,K] times the transpose of weights[N,K], all row-major.
// E4M3 inputs have scales: one for each 1x128 of a, and each 128x128 of the weights.
type MatmulShape struct {
	Input, Output tensor.DType
	Rows, N, K    int64
}

// MatmulOperands are the addresses of one call. The scales are for E4M3 only: AScales is
// [K/128, Rows], and WeightScales is [N/128, K/128] with each row padded to a multiple of 4.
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
	// Algorithms are the results of cuBLASLt's heuristic, best first.
	Algorithms []Algorithm

	library string
	lt      cublasLt
	scaled  bool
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
	m := &Matmul{lt: lt, scaled: shape.Input == tensor.E4M3, library: fmt.Sprintf("cuBLASLt %d.%d", version/10000, version/100%100)}
	if m.scaled && version < firstWithBlockScales {
		return nil, fmt.Errorf("%s lacks block scales, which came in 12.9", m.library)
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
	if err := checkLt("cublasLtMatmulDescCreate", ltDescCreate(&d.operation, ltComputeF32, ltTypes[tensor.F32])); err != nil {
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
	if err := set(m, ltTransposeA, int32(1)); err != nil || !m.scaled {
		return err
	}
	if err := set(m, ltScaleModeOfA, int32(ltScalePerSquareBlock)); err != nil {
		return err
	}
	if err := set(m, ltScaleModeOfB, int32(ltScalePerRowBlock)); err != nil {
		return err
	}
	const placeholder = 256 // the heuristic looks only at whether scales are there, and their alignment
	return m.setScales(MatmulOperands{AScales: placeholder, WeightScales: placeholder})
}

// Describe names the library's version and one of Algorithms.
func (m *Matmul) Describe(rank int) string {
	return fmt.Sprintf("%s, its choice %d", m.library, rank+1)
}

func set[T int32 | Pointer](m *Matmul, attribute int32, value T) error {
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
	if m.scaled {
		if err := m.setScales(o); err != nil {
			return err
		}
	}
	alpha, beta := float32(1), float32(0)
	return checkLt("cublasLtMatmul", ltMatmul(m.lt.handle, m.operation, &alpha, o.Weights, m.weights, o.A, m.a, &beta,
		o.Output, m.output, o.Output, m.output, algorithm, o.Workspace, algorithm.WorkspaceBytes, s))
}
