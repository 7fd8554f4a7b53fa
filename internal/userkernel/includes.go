package userkernel

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/fp4bench/fp4bench/internal/fileio/textfile"
)

// includeLine also matches in comments and under #if 0. An extra header only widens the cache key.
var includeLine = regexp.MustCompile(`(?:#\s*include(?:_next)?|__has_include\s*\()\s*(?:["<]([^">\n]+)[">])?`)

// sourceTexts returns the kernel's source, followed by each of the user's headers that it may include.
// complete is false if an #include takes a macro, which is not expanded here.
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

// findHeader lists every file that an #include of the name could resolve to.
func findHeader(name string, folders []string) (found []string) {
	if filepath.IsAbs(name) {
		folders = []string{"/"}
	}
	for _, folder := range folders {
		// No filepath.Join: it would drop a .. before resolving symlinks, unlike the compiler.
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
