package moe

import (
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"gonum.org/v1/gonum/stat"

	"github.com/fp4bench/fp4bench/internal/ops"
	"github.com/fp4bench/fp4bench/internal/quant"
	"github.com/fp4bench/fp4bench/internal/tensor"
	"github.com/fp4bench/fp4bench/internal/testutil/gputest"
)

func drawGroups(random *rand.Rand, p Problem, rows int64) (groups float64) {
	loads := make([]int64, p.Experts)
	for range p.Tokens {
		for _, expert := range random.Perm(int(p.Experts))[:p.TopK] {
			loads[expert]++
		}
	}
	for _, load := range loads {
		groups += float64(tensor.CeilDiv(load, rows))
	}
	return groups
}

func TestTheCountOfGroupsIsThatOfDrawnRoutings(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for _, c := range []struct{ tokens, experts, topK, rows int64 }{
		{1, 64, 8, 8}, {16, 128, 8, 8}, {157, 8, 2, 48}, {256, 32, 4, 32}, {600, 8, 2, 8}, {33, 4, 4, 16},
	} {
		p := Problem{Tokens: c.tokens, Experts: c.experts, TopK: c.topK}
		drawn := make([]float64, 400)
		for i := range drawn {
			drawn[i] = drawGroups(random, p, c.rows)
		}
		mean, deviation := stat.MeanStdDev(drawn, nil)
		got := p.likelyRoutings()[0].groups(c.rows)
		if math.Abs(got.mean-mean) > 0.02+deviation/5 || math.Abs(got.deviation-deviation) > 0.02+deviation/5 {
			t.Errorf("%+v gives %+v, where draws give %.2f ± %.2f", c, got, mean, deviation)
		}
	}
}

func TestZipfRoutingPlacesEveryAssignment(t *testing.T) {
	for _, c := range [][2]int64{{1, 1}, {8, 2}, {19, 19}, {128, 8}, {4096, 1024}} {
		p, assignments := Problem{Tokens: 100, Experts: c[0], TopK: c[1]}, 0.0
		for _, class := range p.zipfClasses() {
			if !(class.load.P >= 0 && class.load.P <= 1) {
				t.Errorf("%v has the class %+v", c, class)
			}
			assignments += class.experts * class.load.Mean()
		}
		if math.Abs(assignments/float64(p.Assignments())-1) > 1e-9 {
			t.Errorf("%v has %g assignments", c, assignments)
		}
	}
}

func TestChancesKeepTheMean(t *testing.T) {
	for _, count := range []groupCount{{8, 0}, {8.4, 0.55}, {16.02, 0.14}, {81.3, 3.2}} {
		var total, mean float64
		for _, c := range count.chances() {
			total, mean = total+c.probability, mean+c.probability*c.groups
		}
		if math.Abs(total-1) > 1e-9 || math.Abs(mean-count.mean) > 1e-9 {
			t.Errorf("%+v has the chances %v", count, count.chances())
		}
	}
}

func TestThePersistentKernelIsLeftOutWhereItsOffsetsWouldWrap(t *testing.T) {
	for inter, want := range map[int64]bool{1 << 15: true, 1<<15 + 128: false} {
		candidates := layerOf(64, 64, 128, inter, quant.Int4, quant.ActNone, false).Candidates(gputest.H100)
		if slices.ContainsFunc(candidates, func(c ops.Candidate) bool { return strings.HasPrefix(c.Name, "persistent") }) != want {
			t.Errorf("at a width of %d, it should be a candidate: %t", inter, want)
		}
	}
}
