package sweep

import (
	"errors"
	"math/rand/v2"
	"slices"
	"testing"
)

// searchNear seeks k=1000 and n=37, in a workload whose n is at most 4096.
func searchNear(dtypes ...string) Search {
	return Search{
		Kinds:   func() []Case { return Grid(Along("k", 1), Along("n", 1), Along("dtype", dtypes...)) },
		Targets: func(Case) []map[string]int64 { return []map[string]int64{{"k": 1000, "n": 37}} },
		Validate: func(c Case) error {
			if c.Int("n") > 4096 {
				return errors.New("n is too large")
			}
			return nil
		},
	}
}

func requiring(conditions func(k, n int64, dtype string) []bool, numbers ...int64) Requirement {
	return Requirement{Numbers: numbers, Unmet: func(c Case) (unmet int) {
		for _, holds := range conditions(c.Int("k"), c.Int("n"), c.Text("dtype")) {
			if !holds {
				unmet++
			}
		}
		return unmet
	}}
}

func TestTheSearchFindsTheNearestCasesThatAKernelTakes(t *testing.T) {
	for name, c := range map[string]struct {
		requirement Requirement
		want        []string
	}{
		"no condition": {
			requiring(func(int64, int64, string) []bool { return nil }),
			[]string{"k=1000/n=37/dtype=f16", "k=1000/n=37/dtype=bf16"},
		},
		// 1024 is nearer than 7 * 128, but would fill every larger tile too.
		"an odd multiple of the tile": {
			requiring(func(k, _ int64, dtype string) []bool { return []bool{k%128 == 0, dtype == "f16"} }, 128),
			[]string{"k=896/n=37/dtype=f16"},
		},
		"an upper bound, ragged and full": {
			requiring(func(_, n int64, dtype string) []bool { return []bool{n <= 16, dtype == "f16"} }, 16),
			[]string{"k=1000/n=15/dtype=f16", "k=1000/n=16/dtype=f16"},
		},
		"sizes tied together": {
			requiring(func(k, n int64, dtype string) []bool { return []bool{k == 5120 && n == 1728, dtype == "f16"} }, 5120, 1728),
			[]string{"k=5120/n=1728/dtype=f16"},
		},
		"a size that the workload refuses": {
			requiring(func(_, n int64, _ string) []bool { return []bool{n == 8192} }, 8192),
			nil,
		},
	} {
		t.Run(name, func(t *testing.T) { expectCases(t, searchNear("f16", "bf16").Find(c.requirement), nil, c.want...) })
	}
}

func TestAKindWithNoCaseFallsBackToOthers(t *testing.T) {
	s := searchNear("f16")
	s.Otherwise = func(kind Case) []Case { return []Case{kind.With("dtype", "f32")} }
	notF16 := requiring(func(_, _ int64, dtype string) []bool { return []bool{dtype != "f16"} })
	expectCases(t, s.Find(notF16), nil, "k=1000/n=37/dtype=f32")
	expectCases(t, s.Find(requiring(func(int64, int64, string) []bool { return nil })), nil, "k=1000/n=37/dtype=f16")
}

func TestAnyTileGivesCasesThatMeetIt(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 4))
	for range 50 {
		tile, mostN := 1+random.Int64N(600), 1+random.Int64N(36)
		r := requiring(func(k, n int64, _ string) []bool { return []bool{k%tile == 0, n <= mostN} }, tile, mostN)
		found := searchNear("f16").Find(r)
		unmet := slices.ContainsFunc(found, func(c Case) bool { return r.Unmet(c) > 0 })
		if unmet || !slices.ContainsFunc(found, func(c Case) bool { return c.Int("n") == mostN }) {
			t.Errorf("k %% %d == 0 && n <= %d finds %v", tile, mostN, found)
		}
	}
}
