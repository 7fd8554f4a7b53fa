// Package operators serves the tuned variants to python/fp4bench/torch as data: their kernels, their launches, and the
// weights of checkpoint layers. The package never touches the GPU, so it can answer during CUDA graph capture.
//
// A request is a line of JSON. The answer is any number of pieces, each a line of JSON and then its bytes, and a
// last line with a value or an error. Both ends ship together, so the protocol is free to change.
package operators

import (
	"bufio"
	"encoding/json"
	"errors"
	"fmt"
	"io"

	"github.com/fp4bench/fp4bench/internal/gpu/launch"
	"github.com/fp4bench/fp4bench/kernels"
)

type request struct {
	// Ask is "plan", "ranges", "pack", "read", "probes" or "module".
	Ask string `json:"ask"`
	// Workload and Flags must expand to exactly one case.
	Workload string            `json:"workload"`
	Flags    map[string]string `json:"flags"`
	GPU      launch.GPU        `json:"gpu"`
	Module   string            `json:"module"`
	linearOptions
}

type reply struct {
	Piece *piece `json:"piece,omitempty"`
	Value any    `json:"value,omitempty"`
	Error string `json:"error,omitempty"`
}

// piece is the header of a chunk of Bytes bytes, at Offset in a tensor of Total bytes.
type piece struct {
	Tensor string `json:"tensor"`
	Offset int64  `json:"offset"`
	Bytes  int    `json:"bytes"`
	Total  int64  `json:"total"`
}

// sender writes one piece of an answer.
type sender func(tensor string, offset, total int64, data []byte) error

// Serve answers requests until they end.
func Serve(requests io.Reader, answers io.Writer) error {
	in, out := json.NewDecoder(requests), bufio.NewWriter(answers)
	lines := json.NewEncoder(out)
	send := func(tensor string, offset, total int64, data []byte) error {
		if err := lines.Encode(reply{Piece: &piece{tensor, offset, len(data), total}}); err != nil {
			return err
		}
		_, err := out.Write(data)
		return err
	}
	for {
		var r request
		if err := in.Decode(&r); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		value, err := r.answer(send)
		last := reply{Value: value}
		if err != nil {
			last = reply{Error: err.Error()}
		}
		if err := lines.Encode(last); err != nil {
			return err
		}
		if err := out.Flush(); err != nil {
			return err
		}
	}
}

func (r request) answer(send sender) (any, error) {
	switch r.Ask {
	case "plan":
		return r.plan()
	case "ranges":
		return r.ranges()
	case "pack":
		return r.pack()
	case "read":
		return r.read(send)
	case "probes":
		return r.probes()
	case "module":
		image, err := kernels.Image(r.Module)
		if err != nil {
			return nil, err
		}
		return nil, send("image", 0, int64(len(image)), image)
	}
	return nil, fmt.Errorf("there is no request %q", r.Ask)
}
