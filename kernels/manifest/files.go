package manifest

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"io/fs"
	"maps"
	"slices"
)

// Path is the path of a module's manifest, from the kernels folder.
func Path(module string) string { return "built/" + module + ".json" }

// ImagePath is the path of a module's fatbin. The build compresses it, because nvcc's own zstd compression
// needs a CUDA 12.4 driver.
func ImagePath(module string) string { return "built/" + module + ".fatbin.zst" }

// Read decodes one manifest.
func Read(kernels fs.FS, path string) (m Module, err error) {
	text, err := fs.ReadFile(kernels, path)
	if err != nil {
		return m, err
	}
	err = json.Unmarshal(text, &m)
	return m, err
}

// ReadAll decodes every module's manifest, sorted by name.
func ReadAll(kernels fs.FS) ([]Module, error) {
	paths, err := fs.Glob(kernels, Path("*"))
	if err != nil {
		return nil, err
	}
	modules := make([]Module, len(paths))
	for i, path := range paths {
		modules[i], err = Read(kernels, path)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", path, err)
		}
	}
	return modules, nil
}

// Hash is the SHA-256 of the content, in hex.
func Hash(content []byte) string { return fmt.Sprintf("%x", sha256.Sum256(content)) }

// ChangedSources lists the sources whose code has changed, or that are gone, since the module was built.
func (m Module) ChangedSources(kernels fs.FS) (paths []string) {
	for _, path := range slices.Sorted(maps.Keys(m.Hashes)) {
		content, err := fs.ReadFile(kernels, path)
		if err != nil || SourceHash(content) != m.Hashes[path] {
			paths = append(paths, path)
		}
	}
	return paths
}
