package moe

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path/filepath"
	"slices"

	"github.com/fp4bench/fp4bench/internal/model/safetensors"
	"github.com/fp4bench/fp4bench/internal/tensor"
	"github.com/fp4bench/fp4bench/internal/workload/sweep"
	"github.com/fp4bench/fp4bench/kernels"
)

const maxRecordedIDs = 1 << 26

var routingFlag = sweep.Flag{Name: "routing", Usage: "`how` tokens choose experts", Choices: []string{uniform, skewed}, OrFile: true}

func routingAxis(v sweep.Values) sweep.Axis {
	path := v.Text(routingFlag.Name)
	if !routingFlag.NamesFile(path) {
		return v.Choices(routingFlag.Name)
	}
	return sweep.Axis{Points: [][]sweep.Param{{{Name: routingFlag.Name, Value: filepath.Base(path), Path: path}}}}
}

// recording is the expert ids of some tokens, from a user's file.
type recording struct {
	path string
	ids  []int32
	topK int64
}

// checkRecording holds the routing file of a sweep, if it has one, to all its cases.
func checkRecording(all []sweep.Case) error {
	path := all[0].Path(routingFlag.Name)
	if path == "" {
		return nil
	}
	r, err := readRecording(path)
	for i := 0; err == nil && i < len(all); i++ {
		err = r.check(shapeOf(all[i]))
	}
	return err
}

func (r recording) check(s shape) error {
	outside := slices.IndexFunc(r.ids, func(id int32) bool { return int64(id) >= s.Experts })
	switch tokens := int64(len(r.ids)) / r.topK; {
	case r.topK != s.TopK:
		return fmt.Errorf("--routing: %s has %d experts for each token, and the layer's top-k is %d", r.path, r.topK, s.TopK)
	case tokens < s.Tokens:
		return fmt.Errorf("--routing: %s has %d tokens, which is fewer than --tokens %d", r.path, tokens, s.Tokens)
	case outside >= 0:
		return fmt.Errorf("--routing: %s: token %d has the id %d, and the %d experts are numbered from 0", r.path, int64(outside)/r.topK, r.ids[outside], s.Experts)
	}
	return nil
}

func readRecording(path string) (_ recording, err error) {
	file, err := safetensors.Open(path)
	if errors.Is(err, fs.ErrNotExist) {
		return recording{}, fmt.Errorf("--routing: %q is not %s, %s or a file", path, uniform, skewed)
	}
	if err != nil {
		return recording{}, fmt.Errorf("--routing: %w", err)
	}
	defer func() { err = errors.Join(err, file.Close()) }()
	r := recording{path: path}
	if err := r.readIDs(file); err != nil {
		return r, fmt.Errorf("--routing: %s: %w", path, err)
	}
	return r, nil
}

func (r *recording) readIDs(file *safetensors.File) error {
	tensorName := expertIDs
	if names := file.Names(); len(names) == 1 {
		tensorName = names[0]
	} else if !slices.Contains(names, tensorName) {
		return fmt.Errorf("it has %d tensors, and none is named %s: save the ids under that name, or alone", len(names), expertIDs)
	}
	spec, data, err := file.Tensor(tensorName)
	switch {
	case err != nil:
		return err
	case spec.DType != tensor.I32 && spec.DType != tensor.I64 || len(spec.Shape) < 2 || spec.Elements() == 0:
		return fmt.Errorf("tensor %q is %s %v, and ids are I32 or I64 [tokens, top-k]", tensorName, spec.DType, spec.Shape)
	case spec.Elements() > maxRecordedIDs:
		return fmt.Errorf("it has %d ids, and the limit is %d", spec.Elements(), maxRecordedIDs)
	}
	raw := make([]byte, spec.Bytes())
	if _, err := io.ReadFull(data, raw); err != nil {
		return err
	}
	r.ids, r.topK = make([]int32, spec.Elements()), spec.Shape[len(spec.Shape)-1]
	for i := range spec.Elements() {
		id := int64(int32(binary.LittleEndian.Uint32(raw[i*spec.DType.Size():])))
		if spec.DType == tensor.I64 {
			id = int64(binary.LittleEndian.Uint64(raw[i*spec.DType.Size():]))
		}
		if id < kernels.None || id >= limits["experts"] {
			return fmt.Errorf("token %d has the id %d, which names no expert; only -1 may stand for none", i/r.topK, id)
		}
		r.ids[i] = int32(id)
	}
	return nil
}
