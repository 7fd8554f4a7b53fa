package safetensors

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"path/filepath"

	"github.com/fp4bench/fp4bench/internal/fileio/textfile"
)

const (
	indexSuffix = extension + ".index.json"
	maxIndexMiB = 256
)

// readIndex gives the path of each tensor's shard.
func readIndex(path string) (map[string]string, error) {
	text, err := textfile.Read(path, maxIndexMiB)
	if err != nil {
		return nil, err
	}
	shardOf, err := parseIndex(text, filepath.Dir(path))
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return shardOf, nil
}

// parseIndex checks that each shard's name stays inside the folder. It does not resolve symbolic links, as a snapshot
// in the Hugging Face cache holds only links.
func parseIndex(text []byte, folder string) (map[string]string, error) {
	if bytes.HasPrefix(text, []byte(lfsMagic)) {
		return nil, errors.New("this is a Git LFS pointer, not the index: run `git lfs pull`")
	}
	var index struct {
		WeightMap map[string]string `json:"weight_map"`
	}
	err := json.Unmarshal(text, &index)
	if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
		return nil, fmt.Errorf("the index is not valid JSON (%w)", syntax)
	}
	if err != nil || len(index.WeightMap) == 0 {
		return nil, errors.New("the index needs a weight_map that gives each tensor's file")
	}
	paths := map[string]string{}
	for name, shard := range index.WeightMap {
		if paths[shard] == "" {
			if !filepath.IsLocal(shard) {
				return nil, fmt.Errorf("the index points outside its folder, to %.200q", shard)
			}
			paths[shard] = filepath.Join(folder, shard)
		}
		index.WeightMap[name] = paths[shard]
	}
	return index.WeightMap, nil
}
