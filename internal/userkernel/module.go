package userkernel

import (
	"fmt"
	"os"
	"runtime"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/fp4bench/fp4bench/internal/fileio/textfile"
	"github.com/fp4bench/fp4bench/internal/gpu/cuda"
)

// module is a CUDA module, with the outcome of compiling and loading it.
type module struct {
	image  []byte
	log    string
	err    error
	handle cuda.Module
	own    *ownMemory
}

// moduleKey identifies one of a file's modules. Only CUDA source has several, as its swept names are macros.
func (k Kernel) moduleKey(swept settings) string {
	if k.kind() != source {
		return ""
	}
	return swept.String()
}

// loadModules compiles in parallel, and then loads, the modules of these configurations that are not loaded yet.
func (f *file) loadModules(combinations []settings) error {
	var added []*module
	var compiler *cachingCompiler
	var compiling errgroup.Group
	compiling.SetLimit(runtime.GOMAXPROCS(0))
	for _, swept := range combinations {
		if f.modules[f.moduleKey(swept)] != nil {
			continue
		}
		if f.kind() == source && compiler == nil {
			nvrtc, err := f.gpu.Compiler()
			if err != nil {
				return err
			}
			compiler, err = newCachingCompiler(nvrtc, f.Kernel, f.gpu.Info().Capability)
			if err != nil {
				return err
			}
		}
		m := &module{own: &ownMemory{gpu: f.gpu}}
		f.modules[f.moduleKey(swept)], added = m, append(added, m)
		compiling.Go(func() error {
			m.image, m.log, m.err = f.image(compiler, swept)
			return nil
		})
	}
	if err := compiling.Wait(); err != nil {
		return err
	}
	var shown []string
	for _, m := range added {
		if m.err == nil {
			f.loadModule(m)
		}
		// Configurations mostly share their warnings, so show each log once.
		if !slices.Contains(shown, m.log) {
			shown = append(shown, m.log)
			f.loader.Show(m.log)
		}
	}
	return nil
}

func (k Kernel) image(compiler *cachingCompiler, swept settings) (image []byte, log string, err error) {
	switch k.kind() {
	case cubin:
		image, err = os.ReadFile(k.Path)
	case ptx:
		image, err = textfile.Read(k.Path, maxFileMiB)
	case source:
		return compiler.compile(swept)
	}
	return image, "", err
}

func (f *file) loadModule(m *module) {
	m.own.declared = declaredBytes(m.image)
	var log string
	err := m.own.watch(func() (err error) {
		m.handle, log, err = f.gpu.LoadUserModule(m.image)
		return err
	})
	m.image, m.log = nil, strings.TrimSpace(m.log+"\n"+log)
	if err != nil {
		m.err = fmt.Errorf("it does not load on this GPU: %s", firstError(log, err))
	}
}

func firstError(log string, err error) string {
	for line := range strings.Lines(log) {
		if strings.Contains(line, "error") {
			return strings.TrimSpace(line)
		}
	}
	return err.Error()
}
