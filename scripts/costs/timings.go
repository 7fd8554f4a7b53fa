package main

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"os"
	"slices"
	"strings"

	"github.com/fp4bench/fp4bench/internal/fileio/atomicfile"
	"github.com/fp4bench/fp4bench/internal/gpu/device"
	"github.com/fp4bench/fp4bench/internal/gpu/launch"
	"github.com/fp4bench/fp4bench/internal/ops"
	"github.com/fp4bench/fp4bench/internal/result"
	"github.com/fp4bench/fp4bench/internal/variants/registry"
	"github.com/fp4bench/fp4bench/internal/workload"
	"github.com/fp4bench/fp4bench/internal/workload/sweep"
)

// timing is one case's candidates, timed in one run. A file has one on each line.
type timing struct {
	// Card is written only where it differs from the line before.
	Card     *card  `json:"card,omitempty"`
	Workload string `json:"workload"`
	Case     string `json:"case"`
	origin
	// Micros is each candidate's median with a cold cache, by its name.
	Micros map[string]float64 `json:"us"`
}

func (t timing) fastest() float64 { return slices.Min(slices.Collect(maps.Values(t.Micros))) }

// card has the planners' facts, because the sizes of GPCs differ between cards of one model.
type card struct {
	Name  string     `json:"name"`
	Facts launch.GPU `json:"facts"`
}

// mustBe keeps one GPU's timings out of another's file.
func (c card) mustBe(gpu string) error {
	if !strings.Contains(c.Name, strings.ToUpper(gpu)) {
		return fmt.Errorf("this GPU is an %s, and -gpu is %s", c.Name, gpu)
	}
	return nil
}

func readTimings(path string) (all []timing, err error) {
	data, err := os.ReadFile(path)
	var last *card
	for lines := json.NewDecoder(bytes.NewReader(data)); err == nil && lines.More(); {
		var t timing
		if err = lines.Decode(&t); t.Card == nil {
			t.Card = last
		}
		all, last = append(all, t), t.Card
	}
	return all, err
}

func writeTimings(path string, all []timing) error {
	return atomicfile.Write(path, func(w io.Writer) error {
		lines, last := json.NewEncoder(w), card{}
		for _, t := range all {
			if own := *t.Card; own == last {
				t.Card = nil
			} else {
				last = own
			}
			if err := lines.Encode(t); err != nil {
				return err
			}
		}
		return nil
	})
}

// expand takes flags as a case's name has them.
func expand(name, flags string) (*workload.Workload, []sweep.Case, error) {
	w, err := registry.Find(name)
	if err != nil {
		return nil, nil, err
	}
	given := map[string]string{}
	for pair := range strings.SplitSeq(flags, "/") {
		flag, value, _ := strings.Cut(pair, "=")
		given[flag] = value
	}
	cases, err := w.Expand(given, false)
	return w, cases, err
}

// candidates plans the case, which needs no GPU.
func (t timing) candidates() ([]ops.Candidate, error) {
	w, cases, err := expand(t.Workload, t.Case)
	if err != nil {
		return nil, err
	}
	problem, err := t.open(w, cases[0], device.NewCPU(), 0)
	if err != nil {
		return nil, err
	}
	return problem.Candidates(t.Card.Facts), nil
}

func (o origin) open(w *workload.Workload, c sweep.Case, dev device.Device, seed uint64) (workload.Modelled, error) {
	problem, err := w.Open(c, dev, seed)
	if err != nil {
		return nil, err
	}
	if o.MayRound {
		problem.(workload.WithPrecision).Allow(workload.Claims{Precision: []string{result.EightBitWeights}})
	}
	return problem.(workload.Modelled), nil
}
