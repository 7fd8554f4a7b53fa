package result

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/fp4bench/fp4bench/internal/fileio/textfile"
)

// MaxMiB is the size of the largest result file. A default suite writes well under one.
const MaxMiB = 256

// Load reads the runs at a path, which is one of these:
//   - a result file;
//   - a folder of them, which are repeat runs;
//   - a folder of shards, which are joined into one run;
//   - a folder of such folders, which are repeat runs again.
func Load(path string) ([]*File, error) {
	if info, err := os.Stat(path); err != nil || !info.IsDir() {
		return readAll([]string{path})
	}
	paths, folders, err := list(path)
	if err != nil {
		return nil, err
	}
	if len(paths) == 0 {
		return loadShardedRuns(path, folders)
	}
	files, err := readAll(paths)
	if err != nil || !slices.ContainsFunc(files, isShard) {
		return files, err
	}
	run, err := joinShards(path, files)
	if err != nil {
		return nil, err
	}
	return []*File{run}, nil
}

func loadShardedRuns(parent string, folders []string) (runs []*File, err error) {
	for _, folder := range folders {
		paths, _, err := list(folder)
		if err != nil {
			return nil, err
		}
		if len(paths) == 0 {
			continue
		}
		files, err := readAll(paths)
		if err != nil {
			return nil, err
		}
		if !slices.ContainsFunc(files, isShard) {
			return nil, fmt.Errorf("the folder %s holds no .json file, and %s holds no shard: name the folder that has the runs", parent, folder)
		}
		run, err := joinShards(folder, files)
		if err != nil {
			return nil, err
		}
		runs = append(runs, run)
	}
	if len(runs) == 0 {
		return nil, fmt.Errorf("the folder %s holds no .json file: %s", parent, howToMakeOne)
	}
	return runs, nil
}

// list skips hidden entries, such as the ._ files in an archive made on macOS.
func list(folder string) (jsonFiles, folders []string, err error) {
	entries, err := os.ReadDir(folder)
	for _, entry := range entries {
		switch name := entry.Name(); {
		case strings.HasPrefix(name, "."):
		case strings.EqualFold(filepath.Ext(name), ".json"):
			jsonFiles = append(jsonFiles, filepath.Join(folder, name))
		case entry.IsDir():
			folders = append(folders, filepath.Join(folder, name))
		}
	}
	return jsonFiles, folders, err
}

func readAll(paths []string) ([]*File, error) {
	files := make([]*File, len(paths))
	for i, path := range paths {
		text, err := textfile.Read(path, MaxMiB)
		if err != nil {
			return nil, err
		}
		files[i], err = Parse(text)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", path, err)
		}
		files[i].Path = path
	}
	return files, nil
}
