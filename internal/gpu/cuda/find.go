package cuda

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"

	"github.com/fp4bench/fp4bench/internal/gpu/dynlib"
)

// optionalLibrary is an NVIDIA library that the user may have installed in any of several ways.
type optionalLibrary struct {
	name, stem string
	// envVar is the environment variable that names the file to load.
	envVar string
}

var (
	cublasLtLibrary = optionalLibrary{"cuBLASLt", "libcublasLt.so", "FP4BENCH_CUBLASLT"}
	nvrtcLibrary    = optionalLibrary{"NVRTC", "libnvrtc.so", "FP4BENCH_NVRTC"}
)

// open returns the library and the path that it was loaded by.
func (o optionalLibrary) open(driverVersion int) (dynlib.Library, string, error) {
	if path := os.Getenv(o.envVar); path != "" {
		loaded, err := dynlib.Open(path)
		if err != nil {
			err = fmt.Errorf("%s names a library that does not load: %w", o.envVar, err)
		}
		return loaded, path, err
	}
	// A library for a later CUDA than the driver's would load, and then fail.
	for major := driverVersion / 1000; major >= oldestDriver/1000; major-- {
		name := fmt.Sprintf("%s.%d", o.stem, major)
		for _, path := range append([]string{name}, installed("lib64/"+name, "lib/"+name, wheels+"/lib/"+name)...) {
			if loaded, err := dynlib.Open(path); err == nil {
				return loaded, path, nil
			}
		}
	}
	return 0, "", fmt.Errorf("%s was not found: install it, or set %s to its path", o.name, o.envVar)
}

// wheels is where pip installs the nvidia-* wheels that PyTorch depends on, relative to a prefix.
const wheels = "lib/python3*/*-packages/nvidia/*"

// installed lists the files that match a pattern under a toolkit or a Python environment.
func installed(patterns ...string) []string {
	prefixes := []string{os.Getenv("CUDA_HOME"), os.Getenv("CUDA_PATH"), os.Getenv("VIRTUAL_ENV"), os.Getenv("CONDA_PREFIX"), "/usr/local/cuda"}
	if python, err := exec.LookPath("python3"); err == nil {
		prefixes = append(prefixes, filepath.Dir(filepath.Dir(python)))
	}
	if home, err := os.UserHomeDir(); err == nil {
		prefixes = append(prefixes, filepath.Join(home, ".local"))
	}
	return under(slices.DeleteFunc(append(prefixes, "/usr/local", "/usr"), func(p string) bool { return p == "" }), patterns)
}

func under(prefixes, patterns []string) (found []string) {
	for _, pattern := range patterns {
		for _, prefix := range prefixes {
			matches, _ := filepath.Glob(filepath.Join(prefix, pattern)) // an odd prefix just matches nothing
			found = append(found, matches...)
		}
	}
	return found
}
