package modeltime

import (
	"cmp"
	"fmt"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/fp4bench/fp4bench/internal/gpu/device"
	"github.com/fp4bench/fp4bench/internal/model/checkpoint"
	"github.com/fp4bench/fp4bench/internal/quant"
	"github.com/fp4bench/fp4bench/internal/result"
	"github.com/fp4bench/fp4bench/internal/run/bench"
	"github.com/fp4bench/fp4bench/internal/run/suite"
	"github.com/fp4bench/fp4bench/internal/testutil/benchtest"
	"github.com/fp4bench/fp4bench/internal/variants/gemv"
	"github.com/fp4bench/fp4bench/internal/variants/moe"
)

// sizes describes a Mixtral with heads of 64, or a Llama if it has no experts.
type sizes struct{ layers, hidden, inter, experts, topK int64 }

func (s sizes) write(t *testing.T, more string) string {
	t.Helper()
	text := fmt.Sprintf(`{"num_hidden_layers": %d, "hidden_size": %d, "intermediate_size": %d, "num_attention_heads": %d, "num_experts": %d,
		"num_experts_per_tok": %d, "vocab_size": 1000, "dtype": "bfloat16"%s}`, s.layers, s.hidden, s.inter, s.hidden/64, s.experts, s.topK, more)
	path := filepath.Join(t.TempDir(), "config.json")
	benchtest.Must(t, os.WriteFile(path, []byte(text), 0o600))
	return path
}

// weightsRead is how many weights a step must read. Uniform routing touches a random number of experts, so it allows a
// quarter fewer than the mean.
func (s sizes) weightsRead(tokens int64) float64 {
	ffns := 1.0
	if all, topK := float64(s.experts), float64(s.topK); all > 0 {
		ffns = max(0.75*all*(1-math.Pow(1-topK/all, float64(tokens))), topK)
	}
	return float64(s.layers*s.hidden) * (4*float64(s.hidden) + 3*ffns*float64(s.inter))
}

func selectAll(t *testing.T, path string, flags map[string]string) []bench.Request {
	t.Helper()
	m, err := checkpoint.ReadModel(path)
	benchtest.Must(t, err)
	selection, err := Select(m, Options{Flags: flags})
	benchtest.Must(t, err)
	return selection.Whole
}

// atOneBytePerNS is the result file of a device that takes a nanosecond for each of a row's bytes.
func atOneBytePerNS(t *testing.T, requests []bench.Request) *result.File {
	t.Helper()
	cpu, err := device.Open(device.Choice{CPU: true}, func(string) {})
	benchtest.Must(t, err)
	defer cpu.Close()
	f := &result.File{}
	for _, r := range requests {
		problem, err := r.Workload.Open(r.Case, cpu, 1)
		benchtest.Must(t, err)
		for _, v := range r.Variants {
			row := result.Row{Workload: r.Workload.Name, Params: r.Case.Map(), Variant: v.Name, Status: result.OK}
			row.MedianNS = float64(problem.BytesMoved())
			f.Results = append(f.Results, row)
		}
	}
	f.SetModels(suite.Models(requests))
	return f
}

func TestNoStepIsBelowItsBytes(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	totals := 0
	for range 12 {
		s := sizes{1 + random.Int64N(4), 128 << random.IntN(4), 256 * (1 + random.Int64N(4)), 32 * random.Int64N(5), 1 + random.Int64N(8)}
		path := s.write(t, "")
		for _, weights := range append(quant.WeightFormats(), "16bit") {
			bits := map[bool]int64{true: 16, false: quant.Format(weights).Bits()}[weights == "16bit"]
			for _, m := range atOneBytePerNS(t, selectAll(t, path, map[string]string{"weights": weights, "batch": "1,8,64", "tp": "1,2"})).Models {
				if (len(m.PerTokenNS) == 0) != (len(m.Untimed) > 0) {
					t.Errorf("%+v in %s: the totals are %v, with %v untimed", s, weights, m.PerTokenNS, m.Untimed)
				}
				for variant, ns := range m.PerTokenNS {
					totals++
					if step, least := ns*float64(m.Tokens), s.weightsRead(m.Tokens)*float64(bits)/8/float64(m.TP); step < least {
						t.Errorf("%+v in %s at batch %d, tp %d: %s moves %.0f bytes, and needs %.0f", s, weights, m.Tokens, m.TP, variant, step, least)
					}
				}
			}
		}
	}
	if totals < 400 {
		t.Errorf("only %d totals", totals)
	}
}

func TestEachFormOfExpertsHasItsOwnRow(t *testing.T) {
	const gptq = `, "quantization_config": {"quant_method": "gptq", "bits": 8, "group_size": 32, "desc_act": true}`
	for want, path := range map[string]string{
		"weights=16bit": sizes{1, 128, 64, 4, 2}.write(t, ""),
		"weights=int8/group-size=32/act-order=yes": sizes{1, 128, 64, 4, 2}.write(t, gptq),
		"activation=relu2":                         filepath.Join("..", "..", "model", "testdata", "families", "nemotron-3-super"),
	} {
		requests := selectAll(t, path, nil)
		isWanted := func(r bench.Request) bool {
			return r.Workload.Name == moe.Workload.Name && strings.Contains(r.Case.String(), want)
		}
		if m := atOneBytePerNS(t, requests).Models[0]; m.PerTokenNS["tuned"] == 0 || !slices.ContainsFunc(requests, isWanted) {
			t.Errorf("%s: the totals are %v, with the layers %v", want, m.PerTokenNS, m.Layers)
		}
	}
}

func TestActQuantSweepsOnlyTheQuantisedExperts(t *testing.T) {
	cases, err := moe.Workload.Expand(map[string]string{"model": sizes{1, 128, 128, 4, 2}.write(t, ""), "weights": "16bit,fp8", "act-quant": "none,fp8-block"}, true)
	if err != nil || len(cases) != 3 || len(cases[0].Models) != 1 {
		t.Errorf("got %v, %v", cases, err)
	}
}

func TestTheWorkloadsSumsAddUpToTheModels(t *testing.T) {
	path := sizes{3, 256, 128, 16, 2}.write(t, `, "quantization_config": {"quant_method": "gptq", "bits": 4, "group_size": 64,
		"dynamic": {"-:.*o_proj": {}, ".*q_proj": {"bits": 8}}}`)
	projections, err := bench.Requests(gemv.Workload, map[string]string{"model": path, "batch": "8"}, []string{"tuned"}, "", true)
	benchtest.Must(t, err)
	experts, err := bench.Requests(moe.Workload, map[string]string{"model": path, "tokens": "8"}, []string{"tuned"}, "", true)
	benchtest.Must(t, err)
	sum := func(requests []bench.Request) float64 {
		return atOneBytePerNS(t, requests).Models[0].PerTokenNS["tuned"]
	}
	if whole := sum(selectAll(t, path, map[string]string{"batch": "8"})); whole == 0 || sum(projections)+sum(experts) != whole {
		t.Errorf("gemv has %v, moe %v, and the model %v", sum(projections), sum(experts), whole)
	}
}

func TestWeightsChoosesAStandIn(t *testing.T) {
	for settings, want := range map[string]string{
		`"bits": 4, "dynamic": {".*o_proj": {"bits": 3}}`:             "output: gemv does not run int3",
		`"bits": 4, "dynamic": {".*experts.*": {"bits": 3}}`:          "experts: moe does not run int3",
		`"bits": 4, "dynamic": {".*experts.*down_proj": {"bits": 8}}`: "experts: moe does not run a layer of several formats",
		`"bits": 4, "dynamic": {".*experts\\.0\\..*": {"bits": 8}}`:   "experts: moe does not run a layer of several formats",
	} {
		path := sizes{2, 128, 128, 4, 2}.write(t, `, "quantization_config": {"quant_method": "gptq", "group_size": 64, `+settings+`}`)
		own := atOneBytePerNS(t, selectAll(t, path, nil))
		if len(own.Models[0].PerTokenNS) > 0 || !strings.Contains(fmt.Sprint(own.Warnings), want) {
			t.Errorf("%s: got totals %v and %q, want %s", settings, own.Models[0].PerTokenNS, own.Warnings, want)
		}
		chosen := atOneBytePerNS(t, selectAll(t, path, map[string]string{"weights": "int4"}))
		if chosen.Models[0].PerTokenNS["tuned"] == 0 || len(chosen.Warnings) > 0 {
			t.Errorf("%s as int4: got totals %v and %q", settings, chosen.Models[0].PerTokenNS, chosen.Warnings)
		}
	}
}

func TestARankHasItsShareOfExpertsAndTokens(t *testing.T) {
	m, err := checkpoint.ReadModel(sizes{1, 256, 512, 32, 4}.write(t, ""))
	benchtest.Must(t, err)
	whole := atOneBytePerNS(t, selectAll(t, m.Path, map[string]string{"weights": "fp8"})).Models[0].WeightBytes
	for _, test := range []struct {
		ep       int64
		tp, want string
	}{
		{2, "2", "batch 16, head 16, 16 tokens to 2 of 16 experts of 512"},
		{4, "1", "batch 4, head 4, 16 tokens to 1 of 8 experts of 512"},
		{16, "2", "batch 2, head 2, 4 tokens to 1 of 2 experts of 512"},
	} {
		m.ExpertRanks = test.ep
		selection, err := Select(m, Options{Flags: map[string]string{"weights": "fp8", "batch": "16", "tp": test.tp}})
		benchtest.Must(t, err)
		step := atOneBytePerNS(t, selection.Whole).Models[0]
		own := step.Layers[len(step.Layers)-1].Shape
		got := fmt.Sprintf("batch %s, head %s, %s tokens to %s of %s experts of %s",
			step.Params["batch"], step.Head.Shape["batch"], cmp.Or(own["tokens"], "16"), own["top-k"], own["experts"], own["inter"])
		if got != test.want || step.EP != test.ep || step.PerTokenNS["tuned"] == 0 {
			t.Errorf("%+v: got %s, and %v", test, got, step.PerTokenNS)
		}
		if step.WeightBytes < whole/test.ep || step.WeightBytes > whole/test.ep+whole/10 {
			t.Errorf("%+v: a rank has %d of %d bytes", test, step.WeightBytes, whole)
		}
	}
}
