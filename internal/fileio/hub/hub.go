// Package hub knows how the Hugging Face cache lays out a model: models--OWNER--NAME/snapshots/COMMIT.
package hub

import (
	"os"
	"path/filepath"
	"strings"
)

const repositoryPrefix = "models--"

// Snapshot turns a model's folder in the cache into that of its main revision. Any other path stays as it is.
func Snapshot(path string) string {
	ref, err := os.ReadFile(filepath.Join(path, "refs", "main"))
	commit := strings.TrimSpace(string(ref))
	if err != nil || !filepath.IsLocal(commit) {
		return path
	}
	return filepath.Join(path, "snapshots", commit)
}

// Name calls a model after its folder, or OWNER/NAME in the cache.
func Name(folder string) string {
	folder, _ = filepath.Abs(Snapshot(folder)) // without a working folder, the name is only less helpful
	if snapshots := filepath.Dir(folder); filepath.Base(snapshots) == "snapshots" {
		return strings.ReplaceAll(strings.TrimPrefix(filepath.Base(filepath.Dir(snapshots)), repositoryPrefix), "--", "/")
	}
	return filepath.Base(folder)
}

// Label is Name for a case's parameter, as slashes part those.
func Label(folder string) string { return strings.ReplaceAll(Name(folder), "/", "--") }
