package bench

import (
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/fp4bench/fp4bench/internal/result"
)

func TestAColdRotationTouchesTwiceTheCacheBetweenUses(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 5000 {
		touched, cache := 1+random.Int64N(1<<random.IntN(36)), 1<<20+random.Int64N(100<<20)
		passes := 1 + random.Int64N(maxPasses)
		r := rotate(touched, cache, passes, true)
		switch reusedInSample := r.slots() > r.copies; {
		case r.passes != passes || r.copies > r.slots() || r.leadIn > mostLeadIn(passes):
			t.Fatalf("%+v is not a bounded sample of %d passes", r, passes)
		case reusedInSample && touched <= singleCopyFactor*cache && (r.copies-1)*touched < 2*cache:
			t.Fatalf("%+v of %d bytes stays in a cache of %d", r, touched, cache)
		}
	}
}

func TestOneCopyServesLargeAndWarmCases(t *testing.T) {
	if r := rotate(401, 100, 3, true); r != (rotation{copies: 1, leadIn: 1, passes: 3}) {
		t.Errorf("large: %+v", r)
	}
	if r := rotate(10, 100, 3, false); r != (rotation{copies: 1, leadIn: 1, passes: 3}) {
		t.Errorf("warm: %+v", r)
	}
}

func TestOnlyASlowVariantGetsFewerPasses(t *testing.T) {
	for loneNS, want := range map[float64]int64{2e3: 256, 9e3: 256, 130e3: 10, 15e6: 1} {
		if got := passesToFill(256, loneNS); got != want {
			t.Errorf("a pass of %g ns: %d passes, want %d", loneNS, got, want)
		}
	}
}

func TestStoppingRules(t *testing.T) {
	for _, c := range []struct {
		name    string
		rule    rule
		samples []float64
		elapsed time.Duration
		want    bool
	}{
		{"still speeding up", warmedUp, []float64{130, 110, 104}, 0, false},
		{"settled", warmedUp, []float64{130, 100, 100.5, 100.2}, 0, true},
		{"never settles", warmedUp, []float64{130, 110, 104}, time.Second, true},
		{"no sample yet", steady, nil, time.Hour, false},
		{"too few", steady, []float64{100, 100}, 0, false},
		{"one slow sample", steady, []float64{100}, time.Second, true},
		{"room for a second", steady, []float64{100}, 9 * time.Millisecond, false},
		{"no room for a third", steady, []float64{100, 100}, 18 * time.Millisecond, true},
		{"quiet", steady, []float64{100, 100.1, 100}, 0, true},
		{"noisy", steady, []float64{100, 103, 98}, 0, false},
	} {
		if got := c.rule(c.samples, c.elapsed); got != c.want {
			t.Errorf("%s: got %v", c.name, got)
		}
	}
}

func TestLapsFillTheSpan(t *testing.T) {
	for _, c := range []struct {
		lap          time.Duration
		rounds, want int
	}{{8 * time.Millisecond, 10, 13}, {100 * time.Millisecond, 10, 1}, {time.Minute, 10, 1}, {8 * time.Millisecond, 500, 1}} {
		if got := lapsToFill(float64(time.Second), float64(c.lap), c.rounds); got != c.want {
			t.Errorf("%d rounds of %v laps: got %d laps a round, want %d", c.rounds, c.lap, got, c.want)
		}
	}
}

func TestWarnings(t *testing.T) {
	file := &result.File{
		Settings:   result.Settings{Cache: result.ColdCache},
		Conditions: result.Conditions{Throttling: []string{"power cap"}, OtherProcesses: 1},
		Results: []result.Row{
			{Variant: "honest", Timing: result.Timing{MedianNS: 99, FloorNS: 100}},
			{Variant: "cached", Timing: result.Timing{MedianNS: 50, FloorNS: 100}},
		},
	}
	got := Warnings(file)
	if len(got) != 3 || !strings.Contains(got[0], "power cap") || !strings.Contains(got[2], "cached ran at 200%") {
		t.Errorf("got %q", got)
	}
}

func TestOneDisturbedTurnDoesNotDecideAutotuning(t *testing.T) {
	turns := [][]float64{{101.5, 100, 100}, {100.6, 100.6, 100.6}, {120}}
	medians, err := race(len(turns), autotuneRounds, func(plan, round int) (float64, error) { return turns[plan][round], nil })
	if err != nil || !slices.Equal(medians, []float64{100, 100.6, 120}) {
		t.Errorf("got %v, %v", medians, err)
	}
}
