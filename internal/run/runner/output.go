package runner

import (
	"fmt"
	"os"
	"slices"

	"github.com/fp4bench/fp4bench/internal/fileio/atomicfile"
	"github.com/fp4bench/fp4bench/internal/result"
	"github.com/fp4bench/fp4bench/internal/run/bench"
)

// save keeps an existing file if the run stopped before its first row.
func (r *Runner) save(file *result.File) error {
	if r.Out == "" {
		return nil
	}
	if _, err := os.Stat(r.Out); err == nil && len(file.Results) == 0 && !file.Complete {
		r.Notify(fmt.Sprintf("notice: no row had finished, so %s is left as it was", r.Out))
		return nil
	}
	return atomicfile.Write(r.Out, file.Write)
}

// PrepareDump makes the folder for --dump, checks that it is writable, and returns the paths that the run will write.
func PrepareDump(dir string, requests []bench.Request) (paths []string, _ error) {
	if dir == "" {
		return nil, nil
	}
	if len(requests) > 1 {
		return nil, fmt.Errorf("--dump takes one case, and this sweep has %d", len(requests))
	}
	if err := os.MkdirAll(dir, 0o777); err != nil {
		return nil, fmt.Errorf("--dump: %w", err)
	}
	for _, variant := range requests[0].Variants {
		path := bench.DumpPath(dir, variant.Name)
		if err := atomicfile.Check(path); err != nil {
			return nil, err
		}
		paths = append(paths, path)
	}
	return paths, nil
}

// Reads reports whether any of the requests reads the file at path.
func Reads(requests []bench.Request, path string) bool {
	return slices.ContainsFunc(requests, func(r bench.Request) bool { return IsAmong(path, r.Files()...) })
}

// IsAmong reports whether path is one of the files, under any name or link.
func IsAmong(path string, files ...string) bool {
	info, err := os.Stat(path)
	return err == nil && slices.ContainsFunc(files, func(file string) bool {
		other, err := os.Stat(file)
		return err == nil && os.SameFile(info, other)
	})
}
