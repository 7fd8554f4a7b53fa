package userkernel

import (
	"bytes"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/fp4bench/fp4bench/internal/gpu/cuda"
	"github.com/fp4bench/fp4bench/internal/variants/registry"
)

// compiling gives a function that compiles for an H100, and the folder of a new cache.
func compiling(t *testing.T) (compile func(k Kernel, swept ...setting) ([]byte, string, error), cache string) {
	t.Helper()
	nvrtc, err := cuda.LoadCompiler(13000)
	if err != nil && os.Getenv("FP4BENCH_NVRTC") == "" {
		t.Skip(err)
	}
	must(t, err)
	t.Setenv("XDG_CACHE_HOME", t.TempDir())
	return func(k Kernel, swept ...setting) ([]byte, string, error) {
		compiler, err := newCachingCompiler(nvrtc, k, "9.0")
		must(t, err)
		return compiler.compile(swept)
	}, filepath.Join(os.Getenv("XDG_CACHE_HOME"), "fp4bench", "builds")
}

func TestSourceCompiles(t *testing.T) {
	compile, _ := compiling(t)
	for _, workload := range registry.Names() {
		text, err := Template(workload, "cuda")
		must(t, err)
		if _, log, err := compile(Kernel{Path: saved(t, "mine.cu", string(text))}); err != nil || log != "" {
			t.Errorf("%s: %v\n%s", workload, err, log)
		}
	}
	needsMacro := saved(t, "mine.cu", "\n__device__ int x = VALUE;\n")
	_, _, err := compile(Kernel{Path: needsMacro, Options: []string{"-DVALUE=1"}})
	must(t, err)
	if _, log, err := compile(Kernel{Path: needsMacro}); err == nil || !strings.Contains(err.Error(), "mine.cu(2): error") || !strings.Contains(log, "x = VALUE") {
		t.Errorf("got %v\n%s", err, log)
	}
}

func TestTheCacheFollowsTheContent(t *testing.T) {
	compile, cache := compiling(t)
	headers := t.TempDir()
	write := func(name, text string) { must(t, os.WriteFile(filepath.Join(headers, name), []byte(text), 0o600)) }
	write("outer.h", `#include "inner.h"`)
	write("inner.h", "#define BASE 1")
	k := Kernel{Path: saved(t, "mine.cu", "#include <outer.h>\n__device__ int x = BASE + STEP;\n"), Options: []string{"-I" + headers}}
	build := func(step string, wantCached int) []byte {
		t.Helper()
		cubin, _, err := compile(k, setting{"STEP", step})
		must(t, err)
		if entries, _ := os.ReadDir(cache); len(entries) != wantCached {
			t.Fatalf("the cache has %d builds, want %d", len(entries), wantCached)
		}
		return cubin
	}
	first, other := build("1", 1), build("2", 2)
	write("inner.h", "#define BASE 5")
	if edited := build("1", 3); bytes.Equal(first, other) || bytes.Equal(first, edited) {
		t.Error("another macro or header gave the same build")
	}

	// A planted build shows that the cache is read, and a torn one that it is not trusted.
	entries, err := filepath.Glob(filepath.Join(cache, "*"))
	must(t, err)
	for content, planted := range map[string]bool{`{"Cubin": "AQID"}`: true, `{"Cubin": "AQ`: false} {
		for _, entry := range entries {
			must(t, os.WriteFile(entry, []byte(content), 0o600))
		}
		if cubin := build("1", 3); bytes.Equal(cubin, []byte{1, 2, 3}) != planted {
			t.Errorf("with %s in the cache, the build has %d bytes", content, len(cubin))
		}
	}

	for _, entry := range entries {
		must(t, os.Chtimes(entry, time.Time{}, time.Now().Add(-2*keepBuildsFor)))
	}
	build("1", 1)
	write("outer.h", "#define INNER \"inner.h\"\n#include INNER")
	build("1", 1) // a header that a macro names cannot be followed
}
