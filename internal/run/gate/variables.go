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
	// toolPaths name the interpreter and the libraries that both sides share.
	toolPaths = []string{"FP4BENCH_PYTHON", "FP4BENCH_NVRTC", "FP4BENCH_CUBLASLT"}
)

// variablesOf is the environment that keeps the sides' code apart. Without it both could load the working tree's, and
// PyTorch would build both sides' extensions in one folder. The Python host reads FP4BENCH_WORKING_TREE and
// FP4BENCH_CHECKOUT to refuse imports that no search path redirects, such as an editable install's.
func (g *gate) variablesOf(s side) []string {
	variables := []string{
		"FP4BENCH_WORKING_TREE=" + g.repository.dir, "FP4BENCH_CHECKOUT=" + s.root, "TORCH_EXTENSIONS_DIR=" + s.root + "-extensions",
	}
	for _, name := range searchPaths {
		var folders []string
		if name == "PYTHONPATH" {
			folders = append(folders, s.root)
		}
		for _, folder := range filepath.SplitList(os.Getenv(name)) {
			folders = append(folders, g.counterpartOf(folder, s))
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

// counterpartOf is a side's own copy of a folder of the working tree. One that no revision has, such as a venv, is shared.
func (g *gate) counterpartOf(folder string, s side) string {
	inside, inWorkingTree := within(g.repository.dir, realPath(folder))
	hasIt := func(each side) bool { return exists(filepath.Join(each.root, inside)) }
	if filepath.IsAbs(folder) && inWorkingTree && slices.ContainsFunc(g.sides[:], hasIt) {
		return filepath.Join(s.root, inside)
	}
	return folder
}
