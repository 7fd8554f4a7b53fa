package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/fp4bench/fp4bench/kernels/manifest"
)

// release pins nvcc, because --check compares bytes. Its cubins load on CUDA 12 and 13 drivers.
const release = "12.9.86"

// portableArch is also built as PTX, which the driver JIT-compiles for any later GPU.
const portableArch = "75"

// performanceLoss matches the note, which is no warning, that ptxas serialised wgmma or ignored setmaxnreg.
var performanceLoss = regexp.MustCompile(`Potential Performance Loss.*`)

func nvcc(arguments ...string) (string, error) {
	output, err := exec.CommandContext(context.Background(), "nvcc", arguments...).CombinedOutput()
	if err != nil {
		complaints := slices.DeleteFunc(slices.Collect(strings.Lines(string(output))), func(line string) bool {
			return strings.HasPrefix(line, "ptxas info") || strings.Contains(line, "bytes stack frame,")
		})
		return "", fmt.Errorf("nvcc: %w\n%s", err, strings.Join(complaints, ""))
	}
	return string(output), nil
}

func checkCompiler() error {
	version, err := nvcc("--version")
	if err != nil || !strings.Contains(version, "V"+release) {
		return fmt.Errorf("nvcc %s must be on PATH: micromamba create -p DIR -c conda-forge cuda-nvcc=%[1]s", release)
	}
	return nil
}

// compilerFlags make a register spill an error.
func compilerFlags(module, onlyArch string) []string {
	flags := []string{"-std=c++17", "-O3", "--no-compress", "-Werror=all-warnings", "-Xptxas=-v,--warn-on-spills,--warn-on-local-memory-usage"}
	archs := []string{portableArch, "80", "90a", "100f", "120f"}
	if module == "ffn" || module == "arithmetic" {
		archs = append(archs, "89") // Ada has FP8 instructions, which its sm_80 build would not use
	}
	if onlyArch != "" {
		archs = []string{onlyArch}
	} else {
		flags = append(flags, fmt.Sprintf("-gencode=arch=compute_%s,code=compute_%[1]s", portableArch))
	}
	for _, arch := range archs {
		flags = append(flags, fmt.Sprintf("-gencode=arch=compute_%s,code=sm_%[1]s", arch))
	}
	return flags
}

func recipe(flags []string) string { return "nvcc " + release + " " + strings.Join(flags, " ") }

// compile returns a module's manifest and its fatbin.
func compile(source string, flags []string) (module manifest.Module, image []byte, err error) {
	work, err := os.MkdirTemp("", "kernels")
	if err != nil {
		return module, nil, err
	}
	defer os.RemoveAll(work)

	module = manifest.Module{Name: moduleName(source), Source: source, Recipe: recipe(flags)}
	module.Hashes, err = hashSources(source)
	if err != nil {
		return module, nil, err
	}
	fatbin := filepath.Join(work, "module.fatbin")
	log, err := nvcc(slices.Concat(flags, []string{"-fatbin", "--keep", "--keep-dir", work, "-o", fatbin, source})...)
	if err != nil {
		return module, nil, err
	}
	if loss := performanceLoss.FindString(log); loss != "" {
		return module, nil, errors.New(loss)
	}
	image, err = os.ReadFile(fatbin)
	if err != nil {
		return module, nil, err
	}
	module.ImageHash = manifest.Hash(image)
	if err := describe(&module, log, work); err != nil {
		return module, nil, err
	}
	return module, image, nil
}

// hashSources hashes a source and the headers that it includes, except the toolkit's, whose paths are absolute.
func hashSources(source string) (map[string]string, error) {
	rule, err := nvcc("-MM", "-std=c++17", "-arch=sm_90", source)
	if err != nil {
		return nil, err
	}
	hashes := map[string]string{}
	for path := range strings.FieldsSeq(rule) {
		if filepath.IsAbs(path) || !strings.HasPrefix(filepath.Ext(path), ".cu") {
			continue
		}
		content, err := os.ReadFile(path)
		if err != nil {
			return nil, err
		}
		hashes[filepath.Clean(path)] = manifest.SourceHash(content)
	}
	return hashes, nil
}
