package safetensors

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/fp4bench/fp4bench/internal/fileio/hub"
	"github.com/fp4bench/fp4bench/internal/tensor"
)

const (
	extension  = ".safetensors"
	singleFile = "model" + extension
)

// ErrNoWeights marks a folder with neither a safetensors file nor an index.
var ErrNoWeights = errors.New("the folder holds no .safetensors file")

// Folder is the tensors of one file, or of a model's shards. With an index, a shard is opened only when one of its
// tensors is requested. A Folder is not safe for concurrent use, but the readers that it returns may be used from any
// goroutine.
type Folder struct {
	// index is the file that shardOf came from, if any.
	index   string
	shardOf map[string]string
	open    map[string]*File
}

// OpenFolder takes a folder, an index, or one safetensors file. Its errors name the file at fault.
func OpenFolder(path string) (*Folder, error) {
	path = hub.Snapshot(path)
	info, err := os.Stat(path)
	if err != nil {
		return nil, err
	}
	paths := []string{path}
	if info.IsDir() {
		paths, err = weightsIn(path)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", path, err)
		}
	}
	f := &Folder{shardOf: map[string]string{}, open: map[string]*File{}}
	if strings.HasSuffix(paths[0], indexSuffix) {
		f.index = paths[0]
		f.shardOf, err = readIndex(f.index)
		return f, err
	}
	for _, path := range paths {
		if err := f.add(path); err != nil {
			return nil, errors.Join(err, f.Close())
		}
	}
	return f, nil
}

// weightsIn returns the file that transformers would load. Failing that, it returns the only index, or else every
// safetensors file.
func weightsIn(folder string) ([]string, error) {
	entries, err := os.ReadDir(folder)
	if err != nil {
		return nil, err
	}
	var files, indexes []string
	for _, entry := range entries {
		switch name := entry.Name(); {
		case name == singleFile, name == singleFile+".index.json": // entries are sorted, so the file wins
			return []string{filepath.Join(folder, name)}, nil
		case strings.HasPrefix(name, "."): // such as the ._ companions in an archive made on macOS
		case strings.HasSuffix(name, indexSuffix):
			indexes = append(indexes, filepath.Join(folder, name))
		case strings.HasSuffix(name, extension):
			files = append(files, filepath.Join(folder, name))
		}
	}
	switch {
	case len(indexes) == 1:
		return indexes, nil
	case len(files) == 0:
		return nil, ErrNoWeights
	}
	return files, checkShardsAreAll(files)
}

var shardName = regexp.MustCompile(`^(.*-)(\d{1,6})(-of-(\d{1,6})\.safetensors)$`)

// checkShardsAreAll detects a missing shard, without an index, from names like model-00001-of-00003.safetensors.
func checkShardsAreAll(files []string) error {
	parts := shardName.FindStringSubmatch(files[0])
	if parts == nil {
		return nil
	}
	total, _ := strconv.Atoi(parts[4]) // it has only a few digits
	first := 1
	if strings.Trim(parts[2], "0") == "" {
		first = 0
	}
	for i := first; i < first+total; i++ {
		path := fmt.Sprintf("%s%0*d%s", parts[1], len(parts[2]), i, parts[3])
		if _, found := slices.BinarySearch(files, path); !found {
			return fmt.Errorf("the shard %s is missing: download it", filepath.Base(path))
		}
	}
	return nil
}

func (f *Folder) add(path string) error {
	file, err := f.shard(path)
	if err != nil {
		return err
	}
	for name := range file.entries {
		if other, taken := f.shardOf[name]; taken {
			return fmt.Errorf("both %s and %s hold the same tensor, and no index chooses: name one file", other, filepath.Base(path))
		}
		f.shardOf[name] = path
	}
	return nil
}

func (f *Folder) shard(path string) (*File, error) {
	if file, opened := f.open[path]; opened {
		return file, nil
	}
	file, err := Open(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("the shard %s is missing, or a link to a file that is: download it", path)
	}
	if err != nil {
		return nil, err
	}
	f.open[path] = file
	return file, nil
}

// Names lists the tensors in alphabetical order.
func (f *Folder) Names() []string { return slices.Sorted(maps.Keys(f.shardOf)) }

// Preload reads all the shards' headers in parallel. A shard's error is reported later, when the shard is needed.
func (f *Folder) Preload() {
	paths := slices.DeleteFunc(f.Files(), func(path string) bool { return path == f.index || f.open[path] != nil })
	files := make([]*File, len(paths))
	var readers errgroup.Group
	readers.SetLimit(runtime.GOMAXPROCS(0))
	for i, path := range paths {
		readers.Go(func() (err error) {
			files[i], err = Open(path)
			return err
		})
	}
	_ = readers.Wait()
	for i, file := range files {
		if file != nil {
			f.open[paths[i]] = file
		}
	}
}

// Has reports whether there is such a tensor, without opening its shard.
func (f *Folder) Has(name string) bool { return f.shardOf[name] != "" }

// Tensor describes one tensor and returns a reader of its bytes alone.
func (f *Folder) Tensor(name string) (tensor.Spec, *io.SectionReader, error) {
	path, found := f.shardOf[name]
	if !found {
		return tensor.Spec{}, nil, fmt.Errorf("no tensor is named %q", name)
	}
	file, err := f.shard(path)
	if err != nil {
		return tensor.Spec{}, nil, err
	}
	if _, holds := file.entries[name]; !holds {
		return tensor.Spec{}, nil, fmt.Errorf("%s puts the tensor %q in %s, which does not hold it", f.index, name, filepath.Base(path))
	}
	spec, data, err := file.Tensor(name)
	if err != nil {
		return spec, nil, fmt.Errorf("%s: %w", path, err)
	}
	return spec, data, nil
}

// Files lists the shards and the index.
func (f *Folder) Files() []string {
	paths := map[string]bool{}
	for _, path := range f.shardOf {
		paths[path] = true
	}
	if f.index != "" {
		paths[f.index] = true
	}
	return slices.Sorted(maps.Keys(paths))
}

// Close closes the shards that were opened.
func (f *Folder) Close() (err error) {
	for _, file := range f.open {
		err = errors.Join(err, file.Close())
	}
	return err
}
