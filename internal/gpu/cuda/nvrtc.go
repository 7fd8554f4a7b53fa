package cuda

import (
	"fmt"
	"maps"
	"path/filepath"
	"runtime"
	"slices"
	"strings"

	"github.com/fp4bench/fp4bench/internal/gpu/dynlib"
)

var (
	nvrtcVersion     func(major, minor *int32) int32
	nvrtcErrorString func(result int32) string
	nvrtcCreate      func(program *uintptr, source, name string, count int32, headers, names **byte) int32
	nvrtcDestroy     func(program *uintptr) int32
	nvrtcCompile     func(program uintptr, count int32, options **byte) int32
	nvrtcLogSize     func(program uintptr, bytes *int64) int32
	nvrtcLog         func(program uintptr, log *byte) int32
	nvrtcCubinSize   func(program uintptr, bytes *int64) int32
	nvrtcCubin       func(program uintptr, cubin *byte) int32

	nvrtcSymbols = dynlib.Symbols{
		"nvrtcVersion":           &nvrtcVersion,
		"nvrtcGetErrorString":    &nvrtcErrorString,
		"nvrtcCreateProgram":     &nvrtcCreate,
		"nvrtcDestroyProgram":    &nvrtcDestroy,
		"nvrtcCompileProgram":    &nvrtcCompile,
		"nvrtcGetProgramLogSize": &nvrtcLogSize,
		"nvrtcGetProgramLog":     &nvrtcLog,
		"nvrtcGetCUBINSize":      &nvrtcCubinSize,
		"nvrtcGetCUBIN":          &nvrtcCubin,
	}
)

const fixedWidthTypes = `#pragma once
typedef signed char int8_t;
typedef short int16_t;
typedef int int32_t;
typedef long int64_t;
typedef unsigned char uint8_t;
typedef unsigned short uint16_t;
typedef unsigned uint32_t;
typedef unsigned long uint64_t;
typedef unsigned long uintptr_t;
namespace std {
using ::int8_t, ::int16_t, ::int32_t, ::int64_t, ::uint8_t, ::uint16_t, ::uint32_t, ::uint64_t, ::uintptr_t;
}
`

// hostHeaders stand in for the C headers that most kernels include and NVRTC lacks. Most are empty, as NVRTC has
// printf, assert and the maths functions built in.
var hostHeaders = map[string]string{
	"stdint.h": fixedWidthTypes, "cstdint": "#include <stdint.h>\n",
	"stddef.h": "", "cstddef": "", "stdio.h": "", "cstdio": "", "math.h": "", "cmath": "", "assert.h": "", "cassert": "",
}

// Compiler is NVRTC. It needs no GPU.
type Compiler struct {
	// includes holds the include directories of the toolkit's headers, such as cuda_fp16.h.
	includes []string
	path     string
}

// LoadCompiler finds an NVRTC whose code a driver of that version can run.
func LoadCompiler(driverVersion int) (*Compiler, error) {
	library, path, err := nvrtcLibrary.open(driverVersion)
	if err != nil {
		return nil, err
	}
	if err := library.Bind(nvrtcSymbols); err != nil {
		return nil, fmt.Errorf("%s is not NVRTC 12 or later: %w", path, err)
	}
	patterns := []string{"include/cuda_fp16.h", "targets/*/include/cuda_fp16.h", wheels + "/include/cuda_fp16.h"}
	headers := installed(patterns...)
	if folder := filepath.Dir(path); folder != "." {
		// NVRTC dlopens libnvrtc-builtins by name, and the loader does not search NVRTC's own directory, so preload it.
		for _, builtins := range under([]string{folder}, []string{"libnvrtc-builtins.so.*"}) {
			_, _ = dynlib.Open(builtins) // if the library is needed, compilation reports the failure
		}
		own := filepath.Dir(folder)
		headers = append(under([]string{own, filepath.Join(own, "../cuda_runtime")}, patterns), headers...)
	}
	c := &Compiler{path: path}
	if len(headers) > 0 {
		c.includes = []string{filepath.Dir(headers[0]), filepath.Join(filepath.Dir(headers[0]), "cccl")}
	}
	return c, nil
}

// Identity distinguishes NVRTC installations, as each may compile the same source differently.
func (c *Compiler) Identity() string {
	var major, minor int32
	nvrtcVersion(&major, &minor)
	return fmt.Sprint(major, minor, c.path, c.includes)
}

// Compile makes a cubin for a compute capability such as 9.0, and returns the compiler's log.
func (c *Compiler) Compile(path, source, capability string, options []string) (cubin []byte, log string, err error) {
	arch := strings.Replace(capability, ".", "", 1)
	if len(arch) > 2 || arch >= "90" {
		arch += "a" // enables architecture-specific instructions, such as wgmma
	}
	options = append([]string{"-arch=sm_" + arch, "-std=c++17", "-lineinfo", "-I" + filepath.Dir(path)}, options...)
	for _, folder := range c.includes {
		options = append(options, "-I"+folder)
	}
	names := slices.Sorted(maps.Keys(hostHeaders))
	contents := make([]string, len(names))
	for i, name := range names {
		contents[i] = hostHeaders[name]
	}
	var pinner runtime.Pinner
	defer pinner.Unpin()
	var program uintptr
	if err := nvrtcCheck(nvrtcCreate(&program, source, path, int32(len(names)), cStrings(&pinner, contents), cStrings(&pinner, names))); err != nil {
		return nil, "", err
	}
	defer nvrtcDestroy(&program)
	compileErr := nvrtcCheck(nvrtcCompile(program, int32(len(options)), cStrings(&pinner, options)))
	// The log says why a compilation failed, so it is fetched either way.
	text, err := nvrtcOutput(program, nvrtcLogSize, nvrtcLog)
	if err != nil {
		return nil, "", err
	}
	log = strings.TrimRight(string(text), "\x00\n")
	if compileErr != nil {
		return nil, log, compileErr
	}
	cubin, err = nvrtcOutput(program, nvrtcCubinSize, nvrtcCubin)
	return cubin, log, err
}

func nvrtcOutput(program uintptr, size func(uintptr, *int64) int32, get func(uintptr, *byte) int32) ([]byte, error) {
	var bytes int64
	if err := nvrtcCheck(size(program, &bytes)); err != nil || bytes == 0 {
		return nil, err
	}
	output := make([]byte, bytes)
	return output, nvrtcCheck(get(program, &output[0]))
}

func nvrtcCheck(result int32) error {
	if result == 0 {
		return nil
	}
	return &Error{"NVRTC", result, nvrtcErrorString(result)}
}

func cStrings(pinner *runtime.Pinner, texts []string) **byte {
	pointers := make([]*byte, len(texts))
	for i, text := range texts {
		pointers[i] = &append([]byte(text), 0)[0]
		pinner.Pin(pointers[i])
	}
	return &pointers[0]
}
