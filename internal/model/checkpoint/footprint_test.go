package checkpoint

import (
	"encoding/binary"
	"os"
	"path/filepath"
	"testing"
)

func TestWeightBytesAreTheFilesLessTheirHeaders(t *testing.T) {
	files, _ := filepath.Glob("testdata/*/model*.safetensors")
	want := map[string]int64{}
	for _, path := range files {
		data, err := os.ReadFile(path)
		if err != nil {
			t.Fatal(err)
		}
		want[filepath.Dir(path)] += int64(len(data[8+binary.LittleEndian.Uint64(data):]))
	}
	if len(want) < 10 {
		t.Fatal(want)
	}
	for folder, bytes := range want {
		m, err := ReadModel(folder)
		if err != nil {
			t.Fatal(err)
		}
		if got := m.Footprint(1, true).WeightBytes; got != bytes {
			t.Errorf("%s: got %d bytes, want %d", folder, got, bytes)
		}
	}
}
