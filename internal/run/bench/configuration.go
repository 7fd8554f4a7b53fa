package bench

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/fp4bench/fp4bench/internal/gpu/device"
	"github.com/fp4bench/fp4bench/internal/result"
	"github.com/fp4bench/fp4bench/internal/workload"
)

// configuration is one of an entry's plans, and what the harness has learnt of it.
type configuration struct {
	workload.Plan
	// verdict can differ between an entry's configurations only in a user's sweep.
	verdict    result.Status
	reason     string
	checked    bool
	autotuneNS float64

	// ownBytes is the memory that a user's kernel keeps beside its operands. temporaryBytes lasts for one pass.
	ownBytes, temporaryBytes int64
	// notes are the harness's, which follow the check's in the row.
	notes []string

	// metrics are those of its worst check, and imprecise is what the last check that said so said.
	metrics   map[string]float64
	imprecise string
}

// steadyOutputs is the fewest outputs whose relative error is steady from pass to pass.
const steadyOutputs = 1024

// learn keeps what a check that found no fault adds. Hard data has other relative errors, which would not compare between rows.
func (c *configuration) learn(verdict workload.Verdict, s series) {
	if verdict.Imprecise != "" {
		c.imprecise = s.name(0) + verdict.Imprecise
	}
	if c.metrics == nil || s.data != "" || verdict.Outputs < steadyOutputs {
		return
	}
	for _, name := range []string{result.RelativeRMS, result.ToleranceUsed} {
		if value, measured := verdict.Metrics[name]; measured {
			c.metrics[name] = max(c.metrics[name], value)
		}
	}
}

func (c *configuration) drop(verdict result.Status, reason string) {
	c.verdict, c.reason, c.autotuneNS = verdict, reason, 0
}

// configure takes a variant's plans, of which at least one is fit to run.
func (e *entry) configure(plans []workload.Plan, onlyFirst bool) {
	for _, plan := range plans {
		c := &configuration{Plan: plan, verdict: result.OK}
		if is[workload.Unsupported](plan.Unfit) {
			c.drop(result.Skipped, plan.Unfit.Error())
		} else if plan.Unfit != nil {
			c.drop(result.Failed, plan.Unfit.Error())
		}
		e.configurations = append(e.configurations, c)
	}
	e.chosen = e.with(result.OK)[0]
	if onlyFirst {
		e.configurations = []*configuration{e.chosen}
	}
	if e.chosen.Source.SourceSHA256 != "" || e.chosen.Source.Precision != nil {
		e.row.Source = e.chosen.Source
	}
}

// with lists the entry's configurations that have the given verdict.
func (e *entry) with(verdict result.Status) []*configuration {
	return slices.DeleteFunc(slices.Clone(e.configurations), func(c *configuration) bool { return c.verdict != verdict })
}

func (e *entry) isSwept() bool { return e.chosen != nil && e.chosen.Swept }

// blame names the configuration that a reason is about, where there is a choice.
func (e *entry) blame(reason string) string {
	if len(e.configurations) > 1 || e.isSwept() {
		return fmt.Sprintf("with %s: %s", e.chosen.Config, reason)
	}
	return reason
}

// unfit marks an error up to the end of a configuration's first pass, such as a compile error.
type unfit struct{ error }

func (u unfit) Unwrap() error { return u.error }

// eachConfiguration runs a step on each configuration that is still OK. A user's sweep drops those that are
// wrong or unfit, and continues while the device works and one is left.
func (j *job) eachConfiguration(e *entry, step func() error) error {
	for _, c := range e.with(result.OK) {
		e.chosen = c
		err := step()
		switch {
		case err == nil:
		case !c.Swept || is[harnessError](err) || is[device.Error](err):
			return err
		case is[wrongResult](err):
			c.drop(result.Wrong, err.Error())
		case is[unfit](err) && !errors.Is(err, context.Canceled):
			if broken := j.wait(); broken != nil {
				return err
			}
			c.drop(result.Failed, err.Error())
		default:
			return err
		}
	}
	if left := e.with(result.OK); len(left) > 0 {
		e.chosen = left[0]
		return nil
	}
	if err := j.concludeSweep(context.Background(), e); err != nil {
		return err
	}
	e.chosen = e.with(result.Failed)[0]
	return errors.New(e.chosen.reason)
}

// concludeSweep makes the row wrong if any configuration is. It runs after autotuning, so the others keep their times.
func (*job) concludeSweep(_ context.Context, e *entry) error {
	wrong := e.with(result.Wrong)
	if len(wrong) == 0 {
		return nil
	}
	e.chosen = wrong[0]
	return wrongResult(e.chosen.reason)
}

// whyImprecise is empty unless a configuration is imprecise. As with a wrong one, any of them decides the row.
func (e *entry) whyImprecise() string {
	for _, c := range append([]*configuration{e.chosen}, e.configurations...) {
		if c.imprecise != "" && len(e.configurations) > 1 {
			return fmt.Sprintf("with %s: %s", c.Config, c.imprecise)
		} else if c.imprecise != "" {
			return c.imprecise
		}
	}
	return ""
}

// candidates lists every configuration of a user's sweep, and the autotuned ones of a built-in variant.
func (e *entry) candidates() (candidates []result.Candidate) {
	for _, c := range e.configurations {
		switch {
		case c.Swept && c.verdict == result.OK && !c.checked:
			candidates = append(candidates, result.Candidate{Config: c.Config, Status: result.Skipped, Reason: "the row had failed before its turn"})
		case c.Swept && c.verdict == result.OK && c.imprecise != "":
			candidates = append(candidates, result.Candidate{Config: c.Config, MedianNS: c.autotuneNS, Status: result.Imprecise, Reason: c.imprecise})
		case c.Swept:
			candidates = append(candidates, result.Candidate{Config: c.Config, MedianNS: c.autotuneNS, Status: c.verdict, Reason: c.reason})
		case c.autotuneNS > 0 && e.row.Timed():
			candidates = append(candidates, result.Candidate{Config: c.Config, MedianNS: c.autotuneNS})
		}
	}
	return candidates
}
