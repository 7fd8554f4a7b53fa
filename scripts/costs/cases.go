package main

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
)

// layer is a workload's flags, which sweep the rows over one set of weights.
type layer struct {
	workload, flags string
	origin
}

type origin struct {
	// Random says that the sizes were drawn, and are no real model's.
	Random bool `json:"random,omitempty"`
	// HeldOut keeps the layer out of the fit, so that it tests the model on shapes that it has not seen.
	HeldOut bool `json:"held_out,omitempty"`
	// MayRound is the precision 8bit-weights.
	MayRound bool `json:"may_round,omitempty"`
}

// layers has those of real models, and then seeded random ones. Those held out come first, and the workloads alternate, so
// that a recording that is cut short has every kind.
func layers() []layer {
	random := sizes{rand.New(rand.NewPCG(1, 2))}
	fitted := random.layers(160, origin{Random: true})
	heldOut := random.layers(40, origin{Random: true, HeldOut: true})
	return slices.Concat(realLayers(), quantisedLayers(), heldOut, fitted)
}

// layers draws so many of gemv, half as many of moe, and a quarter as many of ffn.
func (s sizes) layers(count int, from origin) (all []layer) {
	for i := range count {
		all = append(all, layer{"gemv", s.gemv(), from})
		switch i % 4 {
		case 0, 2:
			all = append(all, layer{"moe", s.moe(), from})
		case 1:
			all = append(all, layer{"ffn", s.ffn(), from})
		}
	}
	return all
}

// quantisedLayers have 8-bit activations.
func quantisedLayers() (all []layer) {
	const (
		blocks, channels = "weights=fp8/act-quant=fp8-block", "weights=fp8-channel/act-quant=fp8-token"
		w8a8, int4       = "weights=int8/group-size=-1/symmetric=yes/act-quant=int8-token", "weights=int4/symmetric=yes/act-quant=fp8-token"
		mxfp4, int4Int8  = "weights=mxfp4/act-quant=fp8-token", "weights=int4/act-quant=int8-token"
	)
	gemv := func(shape, scheme, batches string, from origin) {
		all = append(all, layer{"gemv", fmt.Sprintf("shape=%s/%s/dtype=bf16/batch=%s", shape, scheme, batches), from})
	}
	moe := func(experts, scheme, tokens string) {
		all = append(all, layer{workload: "moe", flags: fmt.Sprintf("%s/%s/tokens=%s", experts, scheme, tokens)})
	}
	gemv("4096x4096", blocks, "1,16,64,128,256,1024,4096", origin{})
	gemv("4096x14336", blocks, "1,16,64,128,256,1024,4096", origin{})
	gemv("4096x14336", int4, "1,16,64,128,256,1024,4096", origin{MayRound: true})
	for _, scheme := range []string{channels, w8a8, mxfp4, int4Int8} {
		gemv("4096x14336", scheme, "16,64,256,1024", origin{})
	}
	moe("experts=128/top-k=8/hidden=2048/inter=768", blocks, "1,16,64,256,1024,2048")
	moe("experts=128/top-k=4/hidden=2880/inter=2880/activation=gpt-oss", mxfp4, "16,256,1024,2048")
	moe("experts=8/top-k=2/hidden=4096/inter=14336", int4, "16,128,1024")
	moe("experts=64/top-k=6/hidden=2048/inter=1408", channels, "8,100,400,1500")
	moe("experts=32/top-k=8/hidden=7168/inter=256", blocks, "4,40,160,800")
	moe("experts=32/top-k=4/hidden=1536/inter=2048", int4Int8, "30,200,1200")
	random := sizes{rand.New(rand.NewPCG(3, 4))}
	for i := range 18 {
		shape := fmt.Sprintf("%dx%d", random.between(1024, 20000, 128), random.between(512, 30000, 64))
		batches := fmt.Sprintf("%d,%d,%d", random.between(1, 32, 1), random.between(33, 160, 1), random.between(161, 2048, 1))
		gemv(shape, []string{blocks, channels, int4, w8a8}[i%4], batches, origin{Random: true, HeldOut: i >= 15})
	}
	return all
}

func realLayers() (all []layer) {
	add := func(workload, format string, values string) {
		for value := range strings.FieldsSeq(values) {
			all = append(all, layer{workload: workload, flags: fmt.Sprintf(format, value)})
		}
	}
	const (
		large  = "4096x4096 4096x14336 8192x8192 8192x28672"
		narrow = "8192x1280 4096x1024 14336x512 131072x64"
		others = "5120x13824 11008x4096 3584x18944"
		models = "4096x6144 4096x28672 14336x4096 5120x10240 8192x5120 5120x51200 25600x5120 2304x4096 2048x2304 2304x18432 9216x2304"
		tokens = "tokens=1,2,4,8,16,32,64,128,256,512,1024,2048,4096/"
	)
	add("gemv", "shape=%s/dtype=bf16/batch=1,8,16,24,32,64,82,96,128,256,1024", large)
	add("gemv", "shape=%s/dtype=bf16/batch=1,9,16,24,64,128,256,1024", narrow)
	add("gemv", "shape=%s/dtype=f16/batch=1,8,16", large+" "+others)
	add("gemv", "shape=%s/dtype=bf16/batch=1,8,16", models)
	add("gemv", "shape=8192x28672/weights=%s/dtype=f16/batch=1,16,32,64", "int2 int4 int8 nvfp4 mxfp4")
	add("gemv", "shape=%s/weights=fp8/dtype=bf16/batch=1,16,64,256", "4096x4096 4096x14336")
	add("gemv", "shape=8192x8192/weights=%s/dtype=f16/batch=1,16", "nvfp4")
	add("moe", "experts=128/top-k=8/hidden=2048/inter=768/weights=%s/tokens=4,16,64,128,256,512", "16bit int8")
	add("ffn", "%s/m=17,32,48,64,128,256,1024", "hidden=5120/inter=17408 hidden=17408/inter=2560")
	for experts := range strings.FieldsSeq(`experts=128/top-k=8/hidden=2048/inter=768/weights=int4
		experts=128/top-k=4/hidden=2880/inter=2880/weights=mxfp4/activation=gpt-oss
		experts=8/top-k=2/hidden=4096/inter=14336/weights=int4 experts=256/top-k=8/hidden=7168/inter=256/weights=fp8`) {
		add("moe", tokens+"%s", experts)
		add("moe", "tokens=4,16,64,256,1024/routing=skewed/%s", experts)
	}
	return all
}

// sizes draws flags of the kinds that models have.
type sizes struct{ *rand.Rand }

// between is log-uniform, in multiples of step.
func (s sizes) between(low, high, step float64) int {
	return int(max(math.Round(low*math.Pow(high/low, s.Float64())/step), 1) * step)
}

func (s sizes) oneOf(words string) string {
	all := strings.Fields(words)
	return all[s.IntN(len(all))]
}

func (s sizes) gemv() string {
	weights := s.oneOf("int4 int4 int4 int4/group-size=32 int4/group-size=64 int2 int8 nvfp4 nvfp4 mxfp4 mxfp4 fp8 fp8")
	return fmt.Sprintf("k=%d/n=%d/weights=%s/dtype=%s/batch=%d,%d,%d,%d", s.between(1024, 20000, 128), s.between(256, 40000, 64), weights, s.oneOf("f16 bf16"),
		s.between(1, 8, 1), s.between(9, 16, 1), s.between(17, 48, 1), s.between(49, 768, 1))
}

func (s sizes) moe() string {
	const maxWeights = 1 << 30
	for {
		experts, hidden, inter := s.between(8, 256, 8), s.between(1024, 7168, 128), s.between(256, 6144, 128)
		if 3*experts*hidden*inter > maxWeights {
			continue
		}
		topK := min(s.between(1, 8, 2), experts/4)
		tokensFor := func(low, high float64) int {
			return s.between(low*float64(experts/topK), high*float64(experts/topK), 1)
		}
		return fmt.Sprintf("experts=%d/top-k=%d/hidden=%d/inter=%d/weights=%s/dtype=%s/routing=%s/tokens=%d,%d,%d,%d", experts, topK, hidden, inter,
			s.oneOf("int4 int4 int4/group-size=32 nvfp4 mxfp4 fp8"), s.oneOf("f16 bf16"), s.oneOf("uniform uniform uniform skewed"),
			tokensFor(0.1, 0.8), tokensFor(1.2, 5), tokensFor(6, 20), tokensFor(22, 150))
	}
}

func (s sizes) ffn() string {
	return fmt.Sprintf("hidden=%d/inter=%d/m=%d,%d,%d", s.between(1024, 16384, 128), s.between(512, 16384, 128),
		s.between(17, 32, 1), s.between(33, 128, 1), s.between(129, 1024, 1))
}
