package kernels

import (
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestFatbinsWereBuiltFromTheseSources(t *testing.T) {
	sources, _ := filepath.Glob("*/*.cu*")
	unused := map[string]bool{}
	for _, source := range sources {
		unused[filepath.ToSlash(source)] = true
	}
	modules, _ := filepath.Glob("*/*.cu")
	if len(modules) == 0 {
		t.Fatal("found no modules")
	}
	for _, source := range modules {
		module := filepath.Dir(source)
		recorded, err := os.ReadFile(filepath.Join("built", module+".sha256"))
		if _, imageErr := Image(module); err != nil || imageErr != nil {
			t.Fatalf("%s is not built: run scripts/build-kernels.sh", module)
		}
		for line := range strings.Lines(string(recorded)) {
			hash, path, _ := strings.Cut(strings.TrimSpace(line), "  ")
			delete(unused, path)
			if content, _ := os.ReadFile(path); fmt.Sprintf("%x", sha256.Sum256(content)) != hash {
				t.Errorf("%s changed since %s was built: run scripts/build-kernels.sh %[2]s", path, module)
			}
		}
	}
	for path := range unused {
		t.Errorf("%s is in no fatbin", path)
	}
}
