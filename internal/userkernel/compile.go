package userkernel

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/fp4bench/fp4bench/internal/fileio/atomicfile"
	"github.com/fp4bench/fp4bench/internal/gpu/cuda"
)

// keepBuildsFor is how long a build stays in the cache after its last use.
const keepBuildsFor = 30 * 24 * time.Hour

// cachingCompiler compiles one file with NVRTC, through a disk cache. The cache only saves time, so its errors are ignored.
type cachingCompiler struct {
	nvrtc      *cuda.Compiler
	kernel     Kernel
	capability string
	source     string
	// content is a hash of the source and its headers. folder is empty where nothing can be cached.
	content []byte
	folder  string
}

// build is one cache entry.
type build struct {
	Cubin []byte
	Log   string
}

func newCachingCompiler(nvrtc *cuda.Compiler, k Kernel, capability string) (*cachingCompiler, error) {
	texts, complete, err := k.sourceTexts()
	if err != nil {
		return nil, err
	}
	hash := sha256.New()
	for _, text := range texts {
		_, _ = fmt.Fprintf(hash, "%d %s", len(text), text)
	}
	c := &cachingCompiler{nvrtc: nvrtc, kernel: k, capability: capability, source: string(texts[0]), content: hash.Sum(nil)}
	if caches, err := os.UserCacheDir(); err == nil && complete {
		c.folder = filepath.Join(caches, "fp4bench", "builds")
		c.prune()
	}
	return c, nil
}

func (c *cachingCompiler) prune() {
	entries, _ := os.ReadDir(c.folder)
	for _, entry := range entries {
		if info, err := entry.Info(); err == nil && time.Since(info.ModTime()) > keepBuildsFor {
			_ = os.Remove(filepath.Join(c.folder, entry.Name()))
		}
	}
}

// compile is safe for concurrent use.
func (c *cachingCompiler) compile(swept settings) (cubin []byte, log string, err error) {
	options := slices.Clone(c.kernel.Options)
	for _, s := range swept {
		options = append(options, "-D"+s.name+"="+s.value)
	}
	// The path is part of the key, because the log and the cubin's line info contain it.
	key := sha256.Sum256(fmt.Appendf(nil, "%x %q %q %q %q", c.content, c.kernel.Path, options, c.capability, c.nvrtc.Identity()))
	path := filepath.Join(c.folder, fmt.Sprintf("%x.json", key))
	if cached, found := c.read(path); found {
		return cached.Cubin, cached.Log, nil
	}
	cubin, log, err = c.nvrtc.Compile(c.kernel.Path, c.source, c.capability, options)
	if err != nil {
		return nil, log, fmt.Errorf("it does not compile: %s", firstError(log, err))
	}
	if c.folder != "" {
		_ = os.MkdirAll(c.folder, 0o700)
		_ = atomicfile.Write(path, func(w io.Writer) error { return json.NewEncoder(w).Encode(build{cubin, log}) })
	}
	return cubin, log, nil
}

func (c *cachingCompiler) read(path string) (cached build, found bool) {
	if c.folder == "" {
		return cached, false
	}
	content, err := os.ReadFile(path)
	if err != nil {
		return cached, false
	}
	_ = os.Chtimes(path, time.Now(), time.Now())
	err = json.Unmarshal(content, &cached)
	return cached, err == nil && len(cached.Cubin) > 0
}
