// Package hub knows how the Hugging Face cache lays out a model: models--OWNER--NAME/snapshots/COMMIT.
package hub

import (
	"os"
	"path/filepath"
	"strings"
)

const repositoryPrefix = "models--"

// Snapshot resolves a model's folder in the cache to the snapshot of its main revision. Any other path is returned
// unchanged.
func Snapshot(path string) string {
	ref, err := os.ReadFile(filepath.Join(path, "refs", "main"))
	commit := strings.TrimSpace(string(ref))
	if err != nil || !filepath.IsLocal(commit) {
		return path
	}
	return filepath.Join(path, "snapshots", commit)
}

// Name is a model's name: OWNER/NAME in the cache, and otherwise the folder's name.
func Name(folder string) string {
	folder, _ = filepath.Abs(Snapshot(folder)) // without a working folder, the name is only less helpful
	if snapshots := filepath.Dir(folder); filepath.Base(snapshots) == "snapshots" {
		return strings.ReplaceAll(strings.TrimPrefix(filepath.Base(filepath.Dir(snapshots)), repositoryPrefix), "--", "/")
	}
	return filepath.Base(folder)
}

// Label is Name with -- for /, because slashes separate a case's parameters.
func Label(folder string) string { return strings.ReplaceAll(Name(folder), "/", "--") }
