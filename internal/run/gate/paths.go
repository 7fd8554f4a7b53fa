package gate

import (
	"os"
	"path/filepath"
)

func within(folder, path string) (relative string, ok bool) {
	relative, err := filepath.Rel(folder, path)
	return relative, err == nil && filepath.IsLocal(relative)
}

// realPath makes a path absolute, and resolves the symlinks in the part of it that exists.
func realPath(path string) string {
	path, _ = filepath.Abs(path) // fails only with no current folder, which git has already needed
	if resolved, err := filepath.EvalSymlinks(path); err == nil {
		return resolved
	}
	if parent := filepath.Dir(path); parent != path {
		return filepath.Join(realPath(parent), filepath.Base(path))
	}
	return path
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}
