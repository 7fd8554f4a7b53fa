package cuda

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
)

// CublasLtSetting is the environment variable that names the cuBLASLt library to load.
const CublasLtSetting = "FP4BENCH_CUBLASLT"

func openCublasLt(driverVersion int) (library, string, error) {
	if path := os.Getenv(CublasLtSetting); path != "" {
		loaded, err := openLibrary(path)
		if err != nil {
			err = fmt.Errorf("%s names a library that does not load: %w", CublasLtSetting, err)
		}
		return loaded, path, err
	}
	// A library for a later CUDA than the driver's would load, and then fail.
	for major := driverVersion / 1000; major >= oldestDriver/1000; major-- {
		for _, path := range libraryCandidates(fmt.Sprintf("libcublasLt.so.%d", major)) {
			if loaded, err := openLibrary(path); err == nil {
				return loaded, path, nil
			}
		}
	}
	return 0, "", fmt.Errorf("cuBLASLt was not found: install it, or set %s to its path", CublasLtSetting)
}

// libraryCandidates lists where an NVIDIA library may be: the loader's path, a toolkit, then the
// nvidia wheels that PyTorch installs.
func libraryCandidates(name string) []string {
	prefixes := []string{os.Getenv("CUDA_HOME"), os.Getenv("CUDA_PATH"), os.Getenv("VIRTUAL_ENV"), os.Getenv("CONDA_PREFIX"), "/usr/local/cuda"}
	if python, err := exec.LookPath("python3"); err == nil {
		prefixes = append(prefixes, filepath.Dir(filepath.Dir(python)))
	}
	if home, err := os.UserHomeDir(); err == nil {
		prefixes = append(prefixes, filepath.Join(home, ".local"))
	}
	candidates := []string{name}
	for _, folder := range []string{"lib64", "lib", "lib/python3*/*-packages/nvidia/*/lib"} {
		for _, prefix := range append(prefixes, "/usr/local") {
			if prefix != "" {
				matches, _ := filepath.Glob(filepath.Join(prefix, folder, name)) // an odd prefix just matches nothing
				candidates = append(candidates, matches...)
			}
		}
	}
	return candidates
}
