package main

import (
	"fmt"
	"io"
	"slices"

	"gonum.org/v1/gonum/stat"

	"github.com/fp4bench/fp4bench/internal/ops"
)

// verdict is the cost model's choice for a case, beside the timings of its rivals.
type verdict struct {
	timing
	choice string
}

func judge(t timing) (verdict, error) {
	candidates, err := t.candidates()
	if err != nil {
		return verdict{}, err
	}
	return verdict{t, ops.CostsOf(t.Card.Facts).Cheapest(candidates).Name}, nil
}

func (v verdict) isTimed() bool { return v.Micros[v.choice] > 0 }

// regret is how much longer the choice took than the fastest candidate, as a fraction.
func (v verdict) regret() float64 { return v.Micros[v.choice]/v.fastest() - 1 }

// score sums up one workload's cases, either those that a fit may use or those held out.
type score struct {
	workload       string
	heldOut        bool
	cases, untimed int
	// near is the share of the timed choices within 5% of the fastest.
	mean, near float64
	worst      verdict
}

func scoresOf(timings []timing) (scores []score, err error) {
	for _, workload := range []string{"gemv", "moe", "ffn"} {
		for _, heldOut := range []bool{false, true} {
			s, err := scoreOf(timings, workload, heldOut)
			if err != nil {
				return nil, err
			}
			scores = append(scores, s)
		}
	}
	return scores, nil
}

func scoreOf(timings []timing, workload string, heldOut bool) (score, error) {
	s := score{workload: workload, heldOut: heldOut}
	var regrets []float64
	for _, t := range timings {
		if t.Workload != workload || t.HeldOut != heldOut {
			continue
		}
		v, err := judge(t)
		if err != nil {
			return s, err
		}
		if s.cases++; !v.isTimed() {
			s.untimed++
		} else if regrets = append(regrets, v.regret()); v.regret() == slices.Max(regrets) {
			s.worst = v
		}
	}
	if len(regrets) == 0 {
		return s, fmt.Errorf("none of %s's choices is timed", workload)
	}
	slices.Sort(regrets)
	s.mean, s.near = stat.Mean(regrets, nil), stat.CDF(0.05, stat.Empirical, regrets, nil)
	return s, nil
}

func (s score) String() string {
	kind := map[bool]string{false: "not held out", true: "held out"}[s.heldOut]
	return fmt.Sprintf("%s, %s: %d cases, %d choices untimed, %.1f%% within 5%% of the fastest, %.1f%% slower on average, at worst %.1f%% (%s)",
		s.workload, kind, s.cases, s.untimed, 100*s.near, 100*s.mean, 100*s.worst.regret(), s.worst.Case)
}

func report(w io.Writer, path string) error {
	timings, err := readTimings(path)
	if err != nil {
		return err
	}
	scores, err := scoresOf(timings)
	for _, s := range scores {
		if _, err := fmt.Fprintln(w, s); err != nil {
			return err
		}
	}
	return err
}
