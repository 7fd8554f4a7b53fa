package moe

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/fp4bench/fp4bench/internal/gpu/device"
	"github.com/fp4bench/fp4bench/internal/model/safetensors"
	"github.com/fp4bench/fp4bench/internal/tensor"
	"github.com/fp4bench/fp4bench/internal/testutil/benchtest"
)

func loadSizes(ids []int32) (sizes []int) {
	for _, l := range byExpert(ids) {
		sizes = append(sizes, len(l.assignments))
	}
	return sizes
}

func TestEveryPassHasTheSameLoadsAndFitsTheTable(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 4))
	for range 100 {
		experts := 1 + random.IntN(70)
		p := opened(t, device.NewCPU(), "experts", fmt.Sprint(experts), "top-k", fmt.Sprint(1+random.IntN(experts)),
			"tokens", fmt.Sprint(1+random.IntN(40)), "routing", []string{uniform, skewed}[random.IntN(2)])
		ids := p.idsOf(random.Uint64N(1000))
		if !slices.Equal(loadSizes(ids), loadSizes(p.pattern())) {
			t.Fatalf("%+v: loads of %v, and the pattern has %v", p.shape, loadSizes(ids), loadSizes(p.pattern()))
		}
		if groups := int64(len(inGroups(byExpert(ids), 8))); groups > p.MostGroups(p.Assignments(), 8) {
			t.Fatalf("%+v: %d groups pass the table's room", p.shape, groups)
		}
		for own := range slices.Chunk(ids, int(p.TopK)) {
			if int64(len(byExpert(own))) != p.TopK {
				t.Fatalf("a token has the experts %v", own)
			}
		}
	}
}

func TestPassesDifferAndTheFloorCountsTouchedExperts(t *testing.T) {
	flags := []string{"experts", "128", "top-k", "8", "tokens", "16"}
	even, uneven := opened(t, device.NewCPU(), flags...), opened(t, device.NewCPU(), append(flags, "routing", skewed)...)
	if slices.Equal(even.idsOf(1), even.idsOf(2)) {
		t.Error("two passes have the same routing")
	}
	// 128 * (1 - (1 - 8/128)^16) is 82.4.
	if touched := even.touchedExperts(); touched < 80 || touched > 85 || uneven.touchedExperts() > 60 {
		t.Errorf("uniform routing touches %d experts, and skewed %d", touched, uneven.touchedExperts())
	}
	// An expert is three matrices of 512 x 256 codes, with 1,024 scales each, and a word of zero points to a column.
	const expertBytes, passBytes = 3*(512*256/2+2*1024) + 4*(256+256+512), 16 * (2*2*512 + 2*4*8)
	if want := passBytes + even.touchedExperts()*expertBytes; even.BytesMoved() != want {
		t.Errorf("it moves %d bytes, want %d", even.BytesMoved(), want)
	}
}

func routingFile(t *testing.T, spec tensor.Spec, ids ...int32) string {
	t.Helper()
	return benchtest.WriteTensors(t, safetensors.Tensor{Spec: spec, Data: bytes.NewReader(tensor.View[byte](ids))})
}

func TestARecordingIsTheFirstPassAndSetsTopK(t *testing.T) {
	want := []int32{3, 0, 3, 15, -1, 2}
	for _, path := range []string{
		routingFile(t, tensor.New("expert_ids", tensor.I32, 2, 3), want...),
		routingFile(t, tensor.New("topk_ids", tensor.I64, 1, 2, 3), 3, 0, 0, 0, 3, 0, 15, 0, -1, -1, 2, 0),
	} {
		p := opened(t, device.NewCPU(), "routing", path, "tokens", "2")
		if got := p.idsOf(0); !slices.Equal(got, want) || p.touchedExperts() != 4 {
			t.Errorf("got %v, which touches %d experts", got, p.touchedExperts())
		}
	}
}

func TestABadRecordingIsRefused(t *testing.T) {
	pairs := tensor.New("expert_ids", tensor.I32, 2, 2)
	for cause, flags := range map[string]map[string]string{
		"token 1 has the id 16":            {"routing": routingFile(t, pairs, 0, 1, 16, 2)},
		"token 0 has the id -2":            {"routing": routingFile(t, pairs, 0, -2, 1, 2)},
		"token 0 has the id 4294967297":    {"routing": routingFile(t, tensor.New("ids", tensor.I64, 1, 1), 1, 1)},
		"fewer than --tokens 3":            {"routing": routingFile(t, pairs, 0, 1, 2, 3), "tokens": "1,3"},
		"the layer's top-k is 4":           {"routing": routingFile(t, pairs, 0, 1, 2, 3), "top-k": "4"},
		"ids are I32 or I64":               {"routing": routingFile(t, tensor.New("ids", tensor.F32, 1, 1), 0)},
		"is not uniform, skewed or a file": {"routing": "skewd"},
	} {
		if _, err := Workload.Expand(flags, true); err == nil || !strings.Contains(err.Error(), cause) {
			t.Errorf("got %v, want %q", err, cause)
		}
	}
}
