package gemm

import (
	"math/rand/v2"
	"reflect"
	"slices"
	"testing"

	"github.com/fp4bench/fp4bench/internal/gpu/launch"
	"github.com/fp4bench/fp4bench/internal/ops/pack"
	"github.com/fp4bench/fp4bench/internal/quant"
	"github.com/fp4bench/fp4bench/internal/tensor"
	"github.com/fp4bench/fp4bench/internal/testutil/gputest"
	"github.com/fp4bench/fp4bench/kernels"
)

func problemOf(l launch.Launch) (problem kernels.GemvParams) {
	withProblem(l, func(own *kernels.GemvParams) { problem = *own })
	return problem
}

func randomProblem(random *rand.Rand) Problem {
	upTo := func(limit int64) int64 { return 1 + random.Int64N(limit)>>random.IntN(12) }
	formats := quant.WeightFormats()
	scheme := quant.Scheme{Weights: quant.Format(formats[random.IntN(len(formats))]), Group: []int64{32, 128, 256, -1}[random.IntN(4)], Activations: tensor.BF16}
	shape := scheme.Shape(32*upTo(1<<12), 32*upTo(1<<12))
	shape.ActQuant = []quant.ActQuant{quant.ActNone, quant.ActFP8Token}[random.IntN(2)]
	return Problem{Layout: pack.Of(shape), Rows: upTo(1024)}
}

func TestOnlyAChainedPassStartsEarlyAndNoPrefetchLeavesTheWeights(t *testing.T) {
	random := rand.New(rand.NewPCG(5, 6))
	for range 500 {
		p := randomProblem(random)
		p.Chained, p.GemmOnly = random.IntN(2) == 0, random.IntN(4) == 0
		launches := p.Plan(gputest.H100).Launches
		if launches[0].PDL && !p.Chained {
			t.Fatalf("%+v would overlap the pass before", p)
		}
		gemm := launches[slices.IndexFunc(launches, func(l launch.Launch) bool { return problemOf(l).Batch > 0 })]
		if _, is8Bit := gemm.Params.(kernels.Gemm8DenseParams); is8Bit {
			continue
		}
		early, wanted := problemOf(gemm).Early, p.Chained || p.ActQuant != quant.ActNone && !p.GemmOnly
		if gemm.PDL != wanted || (early.Ctas > 0) != wanted {
			t.Fatalf("%+v gives %+v", p, gemm)
		}
		lastStart := int64(0)
		if _, isWgmma := gemm.Params.(kernels.GemvWgmmaParams); isWgmma {
			lastStart = p.KTiles * (gemm.Grid.Y - 1) / gemm.Grid.Y
		}
		rows, starts := p.TileRows(), []int64{lastStart, lastStart >> p.ScaleShift}
		for i, share := range []uint32{early.CodeBytes, early.ScaleBytes} {
			if wanted && share == 0 || share%kernels.VectorBytes != 0 || int64(share*early.Ctas) > (rows[i].Count-starts[i])*rows[i].Pitch {
				t.Fatalf("%+v prefetches %+v", p, early)
			}
		}
	}
}

func TestAGatedPassGatesOnce(t *testing.T) {
	random, inEpilogue := rand.New(rand.NewPCG(7, 8)), map[reflect.Type]bool{}
	problems := []Problem{{Layout: int4Layout(512, 4224), Rows: 13}} // gemv_staged's CTAs have two tiles each
	for range 200 {
		problems = append(problems, randomProblem(random))
	}
	for _, p := range problems {
		p.Gated, p.AddsBias = true, true
		for _, pass := range p.OtherPasses(gputest.H100) {
			_, follows := pass.Launches[len(pass.Launches)-1].Params.(kernels.SiluAndMultiplyParams)
			for _, l := range pass.Launches {
				own := problemOf(l)
				if own.Batch == 0 {
					continue
				}
				isFinal := own.Output.Values == kernels.At(Output) && own.Output.Bias == kernels.At(Bias)
				if own.Gated == follows || own.Gated != isFinal {
					t.Fatalf("%+v gives %+v", p, pass)
				}
				if own.Gated {
					inEpilogue[reflect.TypeOf(l.Params)] = true
				}
			}
		}
	}
	if len(inEpilogue) != 3 {
		t.Errorf("want direct, staged and wgmma, and got %v", inEpilogue)
	}
}

func TestRangesCoverEveryCountOfRowsAndEndInTheBenchmarksPlans(t *testing.T) {
	quantised := quant.Scheme{Weights: quant.FP8, Activations: tensor.BF16}.Shape(4096, 4096)
	quantised.ActQuant = quant.ActFP8Block
	for _, p := range []Problem{{Layout: int4Layout(4096, 6144), Gated: true}, {Layout: int4Layout(1001, 64), ActOrder: true}, {Layout: pack.Of(quantised)}} {
		ranges, next := p.withRows(maxBatch).Ranges(gputest.H100), int64(1)
		for _, r := range ranges {
			if r.Fewest != next || r.Most < r.Fewest || r.Most <= 64 && r.Most != r.Fewest {
				t.Fatalf("after %d come %d to %d", next-1, r.Fewest, r.Most)
			}
			next = r.Most + 1
			if r.Most <= 512 && !reflect.DeepEqual(r.WithRows(r.Most), p.withRows(r.Most).Plan(gputest.H100).Launches) {
				t.Fatalf("%d rows have another plan than the benchmark's", r.Most)
			}
			for _, l := range r.WithRows(r.Fewest) {
				argument, err := l.Argument()
				if batch := int64(problemOf(l).Batch); err != nil || batch != 0 && batch != r.Fewest {
					t.Fatalf("%d rows give %+v: %v", r.Fewest, l, err)
				}
				for _, m := range argument.Maps {
					if name := m.Value.Start.Operand; (name == Input || name == Output) && m.Value.Rows != r.Fewest {
						t.Fatalf("%d rows give the map %+v", r.Fewest, m)
					}
				}
			}
		}
		if next != maxBatch+1 || len(ranges) > 500 {
			t.Errorf("%d ranges end at %d", len(ranges), next-1)
		}
	}
}
