package userkernel

import (
	"bytes"
	"strings"
	"testing"

	"github.com/fp4bench/fp4bench/internal/gpu/device"
	"github.com/fp4bench/fp4bench/internal/workload"
)

// afterPass has no interpreter, so a call into Python panics.
func afterPass(t *testing.T, returned []byte) (passes *scriptPasses, output device.Buffer) {
	t.Helper()
	cpu := device.NewCPU()
	alloc := func() device.Buffer {
		b, err := cpu.Alloc(4)
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { _ = cpu.Free(b) })
		return b
	}
	output, addresses := alloc(), map[string]uint64{}
	if returned != nil {
		tensor := alloc()
		copy(tensor.Bytes(), returned)
		addresses["y"] = tensor.Address()
	}
	passes = &scriptPasses{script: &loadedScript{loader: &Loader{Device: cpu}}, outputs: []string{"y"}, buffers: map[string]string{"y": "output"}}
	if err := passes.record(device.Buffers{"output": output}, addresses); err != nil {
		t.Fatal(err)
	}
	return passes, output
}

func TestAReturnedTensorIsCollectedWithoutPython(t *testing.T) {
	want := []byte{1, 2, 3, 4}
	passes, output := afterPass(t, want)
	if err := passes.Collect(); err != nil || !bytes.Equal(output.Bytes(), want) {
		t.Errorf("the output is %v, with error %v; want %v", output.Bytes(), err, want)
	}
}

func TestAReplayThatWritesNothingGivesPoison(t *testing.T) {
	first := []byte{1, 2, 3, 4}
	passes, output := afterPass(t, first)
	for _, want := range [][]byte{first, {0xFF, 0xFF, 0xFF, 0xFF}} {
		if err := passes.pending.replayed(passes.device()); err != nil || !bytes.Equal(output.Bytes(), want) {
			t.Errorf("the output is %v, with error %v; want %v", output.Bytes(), err, want)
		}
	}
}

func TestAnOutputWrittenAfterItsPassIsWrong(t *testing.T) {
	for _, late := range []bool{false, true} {
		passes, output := afterPass(t, nil)
		if err := passes.Collect(); err != nil {
			t.Fatal(err)
		}
		verdict, err := passes.checking(func(workload.Passes) (workload.Verdict, error) {
			if late {
				output.Bytes()[3]++
			}
			return workload.Verdict{}, nil
		})(workload.Passes{})
		if err != nil || strings.Contains(verdict.Fault, "changed after run") != late {
			t.Errorf("written late: %v; the fault is %q, with error %v", late, verdict.Fault, err)
		}
	}
}
