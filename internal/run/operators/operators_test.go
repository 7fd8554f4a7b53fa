package operators

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"maps"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/fp4bench/fp4bench/internal/gpu/launch"
	"github.com/fp4bench/fp4bench/internal/ops/gemm"
	"github.com/fp4bench/fp4bench/internal/ops/pack"
	"github.com/fp4bench/fp4bench/internal/quant"
	"github.com/fp4bench/fp4bench/internal/tensor"
	"github.com/fp4bench/fp4bench/internal/testutil/gputest"
	"github.com/fp4bench/fp4bench/kernels"
)

var h100 = gputest.H100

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
	layout := pack.Of(quant.Scheme{Weights: quant.Int4, Group: 128, Activations: tensor.F16}.Shape(65536, 64))
	want := gemm.Problem{Layout: layout, Rows: 40, ActOrder: true}.Plan(h100)
	if len(got.Calls) != len(want.Launches) || len(got.Workspaces) != 2 || got.Workspaces["gathered"] != 2*40*65536 {
		t.Fatalf("got %+v", got)
	}
	for i, l := range want.Launches {
		if c := got.Calls[i]; c.Config != l.Config || !bytes.Equal(c.Bytes, must(l.Argument()).Bytes) {
			t.Errorf("%s is %+v", l.Kernel, c)
		}
	}
	if start := got.Calls[1].Maps[0].Value.Start; start != kernels.At("gathered") {
		t.Errorf("the product reads %+v", start)
	}
}

// Python has only the layer's weights, the workspaces, and the tensors of the call.
func TestQuantisedActivationsKeepThePackedWeightsAndNeedNoOtherOperand(t *testing.T) {
	for workload, own := range map[string]struct {
		flags    map[string]string
		rows     string
		operands []string
	}{
		"gemv": {map[string]string{"shape": "1024x512"}, "batch", []string{"a", "output"}},
		"moe":  {map[string]string{"experts": "4", "top-k": "2", "hidden": "512", "inter": "256"}, "tokens", []string{"x", "expert_ids", "expert_weights", "output"}},
	} {
		for _, weights := range []string{"int4", "nvfp4", "mxfp4", "fp8", "fp8-channel"} {
			flags := maps.Clone(own.flags)
			if flags["weights"] = weights; quant.Format(weights).IsInteger() {
				flags["symmetric"] = "yes"
			}
			r := request{Workload: workload, Flags: flags, GPU: h100}
			plain := must(r.pack())
			for _, flags["act-quant"] = range quant.ActQuants()[1:] {
				packed := must(r.pack())
				if !reflect.DeepEqual(packed.Calls, plain.Calls) {
					t.Errorf("%s %v packs its weights differently", workload, flags)
				}
				for _, flags[own.rows] = range []string{"1", "300"} {
					planned := must(r.plan())
					for _, name := range operandsOf(planned) {
						if packed.Weights[name] == 0 && planned.Workspaces[name] == 0 && !slices.Contains(own.operands, name) {
							t.Errorf("%s %v needs %q", workload, flags, name)
						}
					}
				}
			}
		}
	}
}

func operandsOf(p pass) (names []string) {
	for _, c := range p.Calls {
		for _, gap := range c.Pointers {
			names = append(names, gap.Value.Operand)
		}
		for _, gap := range c.Maps {
			names = append(names, gap.Value.Start.Operand)
		}
	}
	return names
}

// A scale that was fitted to synthetic activations would be wrong for a model's.
func TestOnlyACheckpointsOwnStaticScaleIsSent(t *testing.T) {
	for format, want := range map[string]bool{"nvfp4": true, "fp8-tensor": false} {
		flags := map[string]string{"checkpoint": "../../model/checkpoint/testdata/act-quant/nvfp4", "layer": "model.layers.0.mlp.down_proj", "act-quant": format}
		sent := false
		must(request{Workload: "gemv", Flags: flags}.read(func(name string, _, _ int64, _ []byte) error {
			sent = sent || name == "a_global_scale"
			return nil
		}))
		if sent != want {
			t.Errorf("%s: got %t", format, sent)
		}
	}
}

// withRows is Launch.set_rows of python/fp4bench/torch/_launches.py.
func withRows(c call, rows int64) call {
	rows *= c.Rows.Factor
	c.Bytes, c.Maps = bytes.Clone(c.Bytes), slices.Clone(c.Maps)
	for _, at := range c.Rows.At {
		binary.LittleEndian.PutUint32(c.Bytes[at:], uint32(rows))
	}
	for _, i := range c.Rows.Maps {
		c.Maps[i].Value.Extents[1] = rows
	}
	if c.Rows.GridX {
		c.Grid.X = rows
	}
	c.Rows = rowFields{}
	return c
}

func TestARangesFieldsGiveTheLaunchesOfItsCounts(t *testing.T) {
	for _, r := range []request{
		{Workload: "gemv", Flags: map[string]string{"shape": "1001x512", "batch": "600"}},
		{Workload: "gemv", Flags: map[string]string{"shape": "1024x512", "batch": "600", "weights": "fp8", "act-quant": "fp8-block"}},
		{Workload: "moe", Flags: map[string]string{"experts": "4", "top-k": "3", "tokens": "600", "hidden": "77", "inter": "19", "act-order": "yes"}},
		{Workload: "moe", Flags: map[string]string{"experts": "8", "top-k": "2", "tokens": "600", "weights": "fp8", "act-quant": "fp8-token"}},
	} {
		r.GPU = h100
		sent := must(r.ranges())["ranges"]
		for i, planned := range must(r.layer()).Ranges(h100) {
			for rows := planned.Fewest; rows <= planned.Most; rows++ {
				for j, want := range must(callsOf(planned.WithRows(rows))) {
					if got := withRows(sent[i].Calls[j], rows); !reflect.DeepEqual(got, want) {
						t.Fatalf("%v with %d rows: got %+v, want %+v", r.Flags, rows, got, want)
					}
				}
			}
		}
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
	if pointerOf(last, "packed_tiles") != kernels.At("down_packed").Plus(got.Weights["down_packed"]/4*3) ||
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
