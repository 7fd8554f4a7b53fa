package safetensors

import (
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/fp4bench/fp4bench/internal/testutil/mutate"
)

const indexName = "model" + indexSuffix

// holding is a file with one tensor, whose byte is its name.
func holding(name string) string {
	return string(withHeader(`{"`+name+`": {"dtype": "U8", "shape": [1], "data_offsets": [0, 1]}}`, name))
}

func writeFiles(t *testing.T, files map[string]string) (folder string) {
	t.Helper()
	folder = t.TempDir()
	for name, content := range files {
		path := filepath.Join(folder, name)
		if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
			t.Fatal(err)
		}
		if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	return folder
}

// readA gives the bytes of the tensor named a, or the error.
func readA(path string) string {
	folder, err := OpenFolder(path)
	if err != nil {
		return err.Error()
	}
	defer folder.Close()
	_, reader, err := folder.Tensor("a")
	if err != nil {
		return err.Error()
	}
	data, _ := io.ReadAll(reader)
	return fmt.Sprintf("read %s of %s", data, folder.Names())
}

func TestFolders(t *testing.T) {
	index := func(shard string) string { return `{"weight_map": {"a": "` + shard + `", "b": "absent.safetensors"}}` }
	for want, files := range map[string]map[string]string{
		"read a of [a]":                         {singleFile: holding("a"), "expected.safetensors": holding("b"), indexName: "{"},
		"read a of [a b]":                       {indexName: "\ufeff" + index("sub/1.safetensors"), "sub/1.safetensors": holding("a")},
		"read a of [a c]":                       {"x.safetensors": holding("a"), "y.safetensors": holding("c"), "._x.safetensors": "junk"},
		"1.safetensors is missing":              {indexName: index("1.safetensors")},
		"m-02-of-02.safetensors is missing":     {"m-01-of-02.safetensors": holding("a")},
		"which does not hold it":                {indexName: index("1.safetensors"), "1.safetensors": holding("b")},
		`outside its folder, to "../1`:          {indexName: index("../1.safetensors")},
		`outside its folder, to "x/../../1`:     {indexName: index("x/../../1.safetensors")},
		`outside its folder, to "/1`:            {indexName: index("/1.safetensors")},
		"1.safetensors: this is a Git LFS":      {indexName: index("1.safetensors"), "1.safetensors": lfsMagic + ".github.com/spec/v1\n"},
		"a Git LFS pointer, not the index":      {indexName: lfsMagic},
		"not valid JSON":                        {indexName: "{"},
		"needs a weight_map":                    {indexName: `{"weight_map": []}`},
		"no index chooses":                      {"x.safetensors": holding("a"), "y.safetensors": holding("a")},
		"the folder holds no .safetensors file": {"pytorch_model.bin": ""},
	} {
		if got := readA(writeFiles(t, files)); !strings.Contains(got, want) {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}

func TestTheCachesLinksLeadOutsideTheSnapshot(t *testing.T) {
	root := writeFiles(t, map[string]string{
		"blobs/1": holding("a"), "blobs/2": `{"weight_map": {"a": "1.safetensors"}}`, "refs/main": "c0ffee", "snapshots/c0ffee/README.md": "",
	})
	snapshot := filepath.Join(root, "snapshots", "c0ffee")
	for name, blob := range map[string]string{"1.safetensors": "1", indexName: "2"} {
		if err := os.Symlink(filepath.Join("..", "..", "blobs", blob), filepath.Join(snapshot, name)); err != nil {
			t.Skip(err)
		}
	}
	for _, path := range []string{root, snapshot, filepath.Join(snapshot, indexName)} {
		if got := readA(path); got != "read a of [a]" {
			t.Errorf("%s: %s", path, got)
		}
	}
}

func TestDamagedIndexesStayInTheirFolder(t *testing.T) {
	random, accepted := mutate.New(1), 0
	for range 5000 {
		text := random.JSON([]byte(`{"metadata": {"total_size": 2}, "weight_map": {"a": "1.safetensors", "b": "sub/2.safetensors"}}`))
		shardOf, _ := parseIndex(text, "folder")
		for _, path := range shardOf {
			accepted++
			if !strings.HasPrefix(path, "folder") {
				t.Fatalf("%s from %s", path, text)
			}
		}
	}
	if accepted == 0 {
		t.Error("no index was accepted")
	}
}
