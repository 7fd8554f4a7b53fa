package gate

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
)

var (
	// searchPaths list the folders in which a step finds code.
	searchPaths = []string{"PYTHONPATH", "LD_LIBRARY_PATH", "LIBRARY_PATH", "CPATH", "C_INCLUDE_PATH", "CPLUS_INCLUDE_PATH"}
	// toolPaths name what both sides share.
	toolPaths = []string{"FP4BENCH_PYTHON", "FP4BENCH_NVRTC", "FP4BENCH_CUBLASLT"}
)

// variablesOf keep the sides' code apart. Without them both could find the working tree's, and PyTorch would build
// both sides' extensions in one folder. By the first two, a Python kernel's host refuses what they cannot redirect.
func (g *Gate) variablesOf(side Side) []string {
	variables := []string{
		"FP4BENCH_WORKING_TREE=" + g.repository.dir, "FP4BENCH_CHECKOUT=" + side.root, "TORCH_EXTENSIONS_DIR=" + side.root + "-extensions",
	}
	for _, name := range searchPaths {
		var folders []string
		if name == "PYTHONPATH" {
			folders = append(folders, side.root)
		}
		for _, folder := range filepath.SplitList(os.Getenv(name)) {
			folders = append(folders, g.twinOf(folder, side))
		}
		if len(folders) > 0 {
			variables = append(variables, name+"="+strings.Join(folders, string(os.PathListSeparator)))
		}
	}
	for _, name := range toolPaths {
		if path := os.Getenv(name); strings.ContainsRune(path, filepath.Separator) {
			path, _ = filepath.Abs(path) // fails only with no current folder, which git has already needed
			variables = append(variables, name+"="+path)
		}
	}
	return variables
}

// twinOf is a side's own copy of a folder of the working tree. One that no revision has, such as a venv, is shared.
func (g *Gate) twinOf(folder string, side Side) string {
	inside, inWorkingTree := within(g.repository.dir, realPath(folder))
	hasIt := func(s Side) bool { return exists(filepath.Join(s.root, inside)) }
	if filepath.IsAbs(folder) && inWorkingTree && slices.ContainsFunc(g.Sides[:], hasIt) {
		return filepath.Join(side.root, inside)
	}
	return folder
}
