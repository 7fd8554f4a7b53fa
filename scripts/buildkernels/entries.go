package main

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"

	"github.com/ianlancetaylor/demangle"

	"github.com/fp4bench/fp4bench/kernels/manifest"
)

var (
	// ptxasReport matches what ptxas -v prints for one kernel.
	ptxasReport = regexp.MustCompile(`(?s)Compiling entry function '(\w+)' for 'sm_(\d+)\w*'.*?Used (\d+) registers[^\n]*?(?:, (\d+) bytes smem[^\n]*)?\n`)
	ptxTarget   = regexp.MustCompile(`\.target sm_(\d+)`)
	// ptxEntry matches a kernel whose one parameter is a struct, and any launch bound.
	ptxEntry  = regexp.MustCompile(`\.entry (\w+)\(\s*\.param \.align \d+ \.b8 \w+\[(\d+)\]\s*\)\s*(?:\.maxntid (\d+))?`)
	signature = regexp.MustCompile(`^(?:void )?(.+)\((\w+)\)$`)
	// asInSource spells types as the kernels do.
	asInSource = strings.NewReplacer("__half", "f16", "__nv_bfloat16", "bf16", "__nv_fp8_e4m3", "e4m3", "float", "f32", " >", ">")
)

// number parses a submatch of digits. An empty one is 0.
func number(digits string) int64 {
	n, _ := strconv.ParseInt(digits, 10, 64)
	return n
}

// build is one kernel in one architecture.
type build struct {
	symbol string
	arch   int
}

func buildOf(symbol, sm string) build { return build{symbol, 10 * int(number(sm))} }

type entryPoint struct{ paramBytes, maxThreads int64 }

// describe fills in a manifest from the compiler's log, and from the files that it left in the work folder.
func describe(module *manifest.Module, log, work string) error {
	header, err := readHeader(filepath.Join(filepath.Dir(module.Source), "params.cuh"), work)
	if err != nil {
		return err
	}
	entries, err := readEntryPoints(work)
	if err != nil {
		return err
	}
	module.Constants, module.Structs, module.Kernels = header.constants, map[string]manifest.Struct{}, map[string]manifest.Kernel{}
	for _, report := range ptxasReport.FindAllStringSubmatch(log, -1) {
		b := buildOf(report[1], report[2])
		parts := signature.FindStringSubmatch(asInSource.Replace(demangle.Filter(b.symbol)))
		if parts == nil {
			return fmt.Errorf("%s must take one struct of params.cuh", demangle.Filter(b.symbol))
		}
		name, params := parts[1], parts[2]
		if err := header.addStruct(params, module.Structs); err != nil {
			return fmt.Errorf("%s: %w", name, err)
		}
		if onHost, onDevice := module.Structs[params].Size, entries[b].paramBytes; onHost != onDevice {
			return fmt.Errorf("%s has %d bytes on the host and %d on the device", params, onHost, onDevice)
		}
		if _, seen := module.Kernels[name]; !seen {
			module.Kernels[name] = manifest.Kernel{Symbol: b.symbol, Params: params, Builds: map[int]manifest.Resources{}}
		}
		module.Kernels[name].Builds[b.arch] = manifest.Resources{
			Registers: number(report[3]), StaticSharedBytes: number(report[4]), MaxThreads: entries[b].maxThreads,
		}
	}
	return nil
}

func readEntryPoints(work string) (map[build]entryPoint, error) {
	paths, err := filepath.Glob(filepath.Join(work, "*.ptx"))
	if err != nil {
		return nil, err
	}
	entries := map[build]entryPoint{}
	for _, path := range paths {
		ptx, err := os.ReadFile(path)
		if err != nil {
			return nil, err
		}
		sm := ptxTarget.FindStringSubmatch(string(ptx))[1]
		for _, entry := range ptxEntry.FindAllStringSubmatch(string(ptx), -1) {
			entries[buildOf(entry[1], sm)] = entryPoint{paramBytes: number(entry[2]), maxThreads: number(entry[3])}
		}
	}
	return entries, nil
}
