package safetensors

import (
	"bytes"
	"encoding/binary"
	"io"
	"slices"
	"strings"
	"testing"

	"github.com/fp4bench/fp4bench/internal/tensor"
)

func withHeader(header, data string) []byte {
	return append(binary.LittleEndian.AppendUint64(nil, uint64(len(header))), header+data...)
}

func readTensor(content []byte, name string) (tensor.Spec, []byte, error) {
	file, err := readHeader(bytes.NewReader(content), int64(len(content)))
	if err != nil {
		return tensor.Spec{}, nil, err
	}
	spec, reader, err := file.Tensor(name)
	if err != nil {
		return spec, nil, err
	}
	data, err := io.ReadAll(reader)
	return spec, data, err
}

func TestWhatIsWrittenReadsBack(t *testing.T) {
	tensors := []Tensor{
		{tensor.New("odd", tensor.U8, 3), strings.NewReader("abc")},
		{tensor.New("scalar", tensor.F32), strings.NewReader("defg")},
	}
	var content bytes.Buffer
	if err := Write(&content, tensors); err != nil {
		t.Fatal(err)
	}
	for i, want := range []string{"abc", "defg"} {
		spec, data, err := readTensor(content.Bytes(), tensors[i].Name)
		if err != nil || string(data) != want || spec.DType != tensors[i].DType || !slices.Equal(spec.Shape, tensors[i].Shape) {
			t.Errorf("got %v %q, %v", spec, data, err)
		}
	}
	if at := bytes.Index(content.Bytes(), []byte("defg")); at%4 != 0 {
		t.Errorf("the F32 tensor starts at byte %d", at)
	}
}

func TestOtherTensorsDoNoHarm(t *testing.T) {
	content := withHeader(`{"__metadata__":{"a":"b"},"x":{"dtype":"F16","shape":[1],"data_offsets":[0,2]},
		"new":{"dtype":"F6_E3M2","shape":[4],"data_offsets":[2,5]},"odd":7}  `, "12345")
	if _, data, err := readTensor(content, "x"); err != nil || string(data) != "12" {
		t.Errorf("got %q, %v", data, err)
	}
}

var badFiles = map[string][]byte{
	"the file is empty":            nil,
	"truncated: 3 bytes":           []byte("abc"),
	"truncated: its header length": withHeader(`{"x":{}}`, "")[:12],
	"truncated: tensor":            withHeader(`{"x":{"dtype":"F32","shape":[2],"data_offsets":[0,8]}}`, "1234"),
	"Git LFS pointer":              []byte("version https://git-lfs.github.com/spec/v1\noid sha256:0\nsize 1\n"),
	"PyTorch checkpoint":           []byte("PK\x03\x04\x00\x00\x08\x08 and so on"),
	"header length is 1844":        bytes.Repeat([]byte{0xff}, 20),
	"not a JSON object":            withHeader(`[1]`, ""),
	"malformed":                    withHeader(`{"x":{"dtype":"F32","shape":[-1],"data_offsets":[0,4]}}`, "1234"),
	"does not match":               withHeader(`{"x":{"dtype":"F32","shape":[4611686018427387905],"data_offsets":[0,4]}}`, "1234"),
}

func TestBadFilesNameTheirCause(t *testing.T) {
	for cause, content := range badFiles {
		if _, _, err := readTensor(content, "x"); err == nil || !strings.Contains(err.Error(), cause) {
			t.Errorf("got %v, want an error with %q", err, cause)
		}
	}
}

// countingFile is a huge file of which only the start exists.
type countingFile struct {
	start []byte
	read  int
}

func (f *countingFile) ReadAt(p []byte, offset int64) (int, error) {
	f.read += len(p)
	copy(p, f.start[min(offset, int64(len(f.start))):])
	return len(p), nil
}

func TestOnlyTheTensorAskedForIsRead(t *testing.T) {
	source := &countingFile{start: withHeader(`{"big":{"dtype":"U8","shape":[10000000000],"data_offsets":[0,10000000000]},
		"x":{"dtype":"F32","shape":[4],"data_offsets":[10000000000,10000000016]}}`, "")}
	file, err := readHeader(source, int64(len(source.start))+10_000_000_016)
	if err != nil {
		t.Fatal(err)
	}
	_, reader, err := file.Tensor("x")
	if err != nil {
		t.Fatal(err)
	}
	if data, err := io.ReadAll(reader); len(data) != 16 || err != nil || source.read > 1000 {
		t.Errorf("got %d bytes and %v by reading %d", len(data), err, source.read)
	}
}

func FuzzRead(f *testing.F) {
	f.Add(withHeader(`{"x":{"dtype":"BF16","shape":[1,2],"data_offsets":[0,4]}}`, "1234"))
	for _, content := range badFiles {
		f.Add(content)
	}
	f.Fuzz(func(t *testing.T, content []byte) {
		spec, data, err := readTensor(content, "x")
		if err == nil && spec.DType.Size() > 0 && int64(len(data)) != spec.Bytes() {
			t.Fatalf("%v came with %d bytes", spec, len(data))
		}
	})
}
