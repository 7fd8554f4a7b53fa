package operators

import (
	"bytes"
	"encoding/json"
	"slices"
	"strings"
	"testing"

	"github.com/fp4bench/fp4bench/internal/gpu/launch"
	"github.com/fp4bench/fp4bench/internal/tensor"
	"github.com/fp4bench/fp4bench/internal/variants/gemv"
	"github.com/fp4bench/fp4bench/internal/weights"
	"github.com/fp4bench/fp4bench/kernels"
)

var h100 = launch.GPU{
	Capability: launch.Hopper, Arch: launch.Hopper, SMs: 132, ThreadsPerSM: 2048, BlocksPerSM: 32,
	SharedBytesPerSM: 228 << 10, SharedBytesPerBlock: 227 << 10,
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func pointerOf(c call, field string) kernels.Pointer {
	return c.Pointers[slices.IndexFunc(c.Pointers, func(gap launch.Gap[kernels.Pointer]) bool { return gap.Field == field })].Value
}

func TestAPlanIsTheBenchmarksAfterItsGather(t *testing.T) {
	flags := map[string]string{"shape": "65536x64", "batch": "40", "act-order": "yes"}
	got := must(request{Workload: "gemv", Flags: flags, GPU: h100}.plan())
	want := gemv.Plan(weights.Pack(weights.NewShape(65536, 64, weights.Int4, 128, tensor.F16)), 40, h100)
	if len(got.Calls) != 1+len(want.Launches) || got.Workspaces["partials"] != want.Workspaces["partials"] {
		t.Fatalf("got %+v", got)
	}
	for i, l := range want.Launches {
		if c := got.Calls[1+i]; c.Config != l.Config || !bytes.Equal(c.Bytes, must(l.Argument()).Bytes) {
			t.Errorf("%s is %+v", l.Kernel, c)
		}
	}
	if start := got.Calls[1].Maps[0].Value.Start; start != kernels.At("gathered") {
		t.Errorf("the product reads %+v", start)
	}
}

func TestCastLeavesItsInput(t *testing.T) {
	c := must(request{Workload: "cast", GPU: h100}.plan()).Calls[0]
	if pointerOf(c, "input") != kernels.At("input") || pointerOf(c, "output") != kernels.At("output") {
		t.Errorf("got %+v", c.Pointers)
	}
}

func TestEachExpertIsPackedIntoItsOwnPart(t *testing.T) {
	got := must(request{Workload: "moe", Flags: map[string]string{"experts": "4", "weights": "nvfp4"}}.pack())
	last := got.Calls[len(got.Calls)-1]
	if pointerOf(last, "units") != kernels.At("down_packed").Plus(got.Weights["down_packed"]/4*3) ||
		pointerOf(last, "codes") != kernels.At("down_codes").Plus(got.Sources["down_codes"]/4*3) || got.Weights["up_global_scale"] != 4*4 {
		t.Errorf("got %v and %+v", got.Weights, last.Pointers)
	}
}

func TestARefusalDoesNotEndTheService(t *testing.T) {
	var answers bytes.Buffer
	requests := `{"ask": "plan", "workload": "fft"} {"ask": "read", "workload": "gemv"} {"ask": "module", "module": "gather"}`
	if err := Serve(strings.NewReader(requests), &answers); err != nil {
		t.Fatal(err)
	}
	next := func() (r reply) {
		if err := json.Unmarshal(must(answers.ReadBytes('\n')), &r); err != nil {
			t.Fatal(err)
		}
		return r
	}
	for _, want := range []string{`no workload "fft"`, "folder is not named"} {
		if got := next().Error; !strings.Contains(got, want) {
			t.Errorf("got %q, want %q", got, want)
		}
	}
	image := bytes.Clone(answers.Next(next().Piece.Bytes))
	if last := next(); !bytes.Equal(image, must(kernels.Image("gather"))) || last != (reply{}) {
		t.Error("the module did not follow")
	}
}
