package userkernel

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/fp4bench/fp4bench/internal/fileio/textfile"
)

// includeLine also matches lines that the preprocessor would skip. More headers than are read do no harm.
var includeLine = regexp.MustCompile(`(?:#\s*include(?:_next)?|__has_include\s*\()\s*(?:["<]([^">\n]+)[">])?`)

// sourceTexts gives the kernel's text, and then that of each header of the user's that it may include. They are
// not complete if a macro names a header.
func (k Kernel) sourceTexts() (texts [][]byte, complete bool, err error) {
	folders := []string{filepath.Dir(k.Path)}
	for _, option := range k.Options {
		if folder, includes := strings.CutPrefix(option, "-I"); includes {
			folders = append(folders, folder)
		}
	}
	paths, complete := []string{k.Path}, true
	for i := 0; i < len(paths); i++ {
		text, err := textfile.Read(paths[i], maxFileMiB)
		if err != nil {
			return nil, false, err
		}
		texts = append(texts, text)
		for _, match := range includeLine.FindAllSubmatch(text, -1) {
			name := string(match[1])
			complete = complete && name != ""
			for _, path := range findHeader(name, append([]string{filepath.Dir(paths[i])}, folders...)) {
				if !slices.Contains(paths, path) {
					paths = append(paths, path)
				}
			}
		}
	}
	return texts, complete, nil
}

// findHeader lists all the files that the name could mean.
func findHeader(name string, folders []string) (found []string) {
	if filepath.IsAbs(name) {
		folders = []string{"/"}
	}
	for _, folder := range folders {
		// The system resolves the name's .. and links, as it does for the compiler.
		path, err := filepath.EvalSymlinks(folder + "/" + name)
		if err != nil {
			continue
		}
		if info, err := os.Stat(path); err == nil && info.Mode().IsRegular() {
			found = append(found, path)
		}
	}
	return found
}
