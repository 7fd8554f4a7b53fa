package bench

import (
	"context"
	"fmt"
	"io"
	"path/filepath"
	"slices"

	"github.com/fp4bench/fp4bench/internal/fileio/atomicfile"
	"github.com/fp4bench/fp4bench/internal/gpu/device"
	"github.com/fp4bench/fp4bench/internal/model/safetensors"
	"github.com/fp4bench/fp4bench/internal/result"
	"github.com/fp4bench/fp4bench/internal/workload"
	"github.com/fp4bench/fp4bench/internal/workload/synth"
)

// series is a batch of passes that ran on a layout, one in each slot, and are not yet checked.
type series struct {
	layout
	sources device.Buffers
	count   int64
	data    string
	// name is the prefix that identifies a pass in a fault's message.
	name func(pass int64) string
}

// start gives each slot of a loaded layout new activations, and poisons its outputs.
func (j *job) start(e *entry, l layout, passes synth.Passes, kind string) (series, error) {
	sources, err := j.draw(e.plan(), passes)
	if err != nil {
		return series{}, err
	}
	return e.series(l, sources, passes, kind), j.fill(l.ofPass, sources)
}

// series numbers its passes from the entry's first, and calls each a kind: a call or a timed pass.
func (e *entry) series(l layout, sources device.Buffers, passes synth.Passes, kind string) series {
	before := e.passesRun - passes.Count
	return series{l, sources, passes.Count, passes.Data, func(pass int64) string {
		if passes == synth.OnlyFirst {
			return ""
		}
		if passes.Data != "" {
			return fmt.Sprintf("in %s %d, on %s: ", kind, before+pass+1, passes.Data)
		}
		return fmt.Sprintf("in %s %d: ", kind, before+pass+1)
	}}
}

// checkPlans runs each of an entry's configurations between guards. One wrong one makes the row wrong.
func (j *job) checkPlans(ctx context.Context, e *entry) error {
	j.progress(0, e.row.Variant)
	return j.eachConfiguration(e, func() error {
		if err := j.prepare(e); err != nil {
			return unfit{err}
		}
		if e.bound {
			return nil
		}
		if err := j.warmUpFramework(e); err != nil {
			return unfit{err}
		}
		if err := j.checkFirstPass(ctx, e); err != nil {
			return unfit{err}
		}
		e.chosen.checked = true
		if !e.userKernel || j.options.Profile || j.comparedPasses > 0 {
			return nil
		}
		return j.probeUserKernel(ctx, e)
	})
}

// checkFirstPass runs the entry's plan on pass 0's input, which is the same for every variant and in every run.
// The row's notes and its dump come from this pass.
func (j *job) checkFirstPass(_ context.Context, e *entry) error {
	e.passesRun++
	s, err := j.runAlone(e, synth.OnlyFirst, j.callFirst)
	if err != nil {
		return err
	}
	verdict, err := j.judge(e, s, true)
	if err != nil {
		return err
	}
	e.row.Notes = verdict.Notes
	if e.chosen.metrics == nil {
		e.chosen.metrics = verdict.Metrics
	}
	return j.dump(e, s, 0)
}

func (j *job) callDirectly(e *entry, operands device.Buffers) error {
	if err := j.do(e, func() error { return e.plan().Run(operands) }); err != nil {
		return err
	}
	return e.collect()
}

// callFirst marks the pass as the profiler's range, which excludes the harness's and an autotuner's launches.
func (j *job) callFirst(e *entry, operands device.Buffers) error {
	gpu, onGPU := j.dev.(*device.GPU)
	if !onGPU || !j.options.Profile {
		return j.callDirectly(e, operands)
	}
	if err := j.wait(); err != nil {
		return err
	}
	err := gpu.Profiled(func() error { return j.do(e, func() error { return e.plan().Run(operands) }) })
	if err != nil {
		return err
	}
	return e.collect()
}

// runAlone runs one pass on a layout of its own.
func (j *job) runAlone(e *entry, pass synth.Passes, run func(*entry, device.Buffers) error) (series, error) {
	l := j.layOut(e.plan(), onePass)
	if err := j.load(l); err != nil {
		return series{}, err
	}
	s, err := j.start(e, l, pass, "call")
	if err != nil {
		return series{}, err
	}
	return s, run(e, l.operandsOf(0))
}

// judge returns a fault as a wrongResult, and dumps the pass that has it. For a pass that ran alone it also
// checks the shared operands: weights, workspaces and their guards.
func (j *job) judge(e *entry, s series, alone bool) (workload.Verdict, error) {
	verdict, err := j.verdict(e.plan(), s, alone)
	if err != nil || verdict.Fault == "" {
		e.chosen.learn(verdict, s)
		return verdict, err
	}
	if err := j.dump(e, s, verdict.Pass); err != nil {
		return verdict, err
	}
	return verdict, wrongResult(s.name(verdict.Pass) + verdict.Fault)
}

func (j *job) verdict(plan *workload.Plan, s series, alone bool) (verdict workload.Verdict, err error) {
	passes := workload.Passes{Count: s.count, Data: s.data, Sources: s.sources, Outputs: s.outputs()}
	watched := s.ofPass
	if alone {
		passes.Operands, watched = s.operandsOf(0), slices.Concat(s.shared, s.ofPass)
	}
	verdict, err = j.findDamage(watched, s.sources)
	if err != nil || verdict.Fault != "" {
		return verdict, err
	}
	err = j.dev.Do(func() (err error) {
		verdict, err = plan.Check(passes)
		return err
	})
	return verdict, err
}

func (l layout) outputs() map[string]device.Pieces {
	outputs := map[string]device.Pieces{}
	for _, p := range l.ofPass {
		outputs[p.Name] = p.pieces.Span.Pieces(0, p.pieces.Size-p.Padding, p.pieces.Stride, p.pieces.Count)
	}
	return outputs
}

// DumpPath is the file that a variant's tensors go to.
func DumpPath(dir, variant string) string { return filepath.Join(dir, variant+".safetensors") }

// dump writes one pass's tensors, if the user asked. A later one replaces an earlier, so the file shows what the
// row's verdict is about.
func (j *job) dump(e *entry, s series, pass int64) error {
	if j.options.DumpDir == "" || len(e.with(result.Wrong)) > 0 {
		return nil
	}
	var tensors []safetensors.Tensor
	for _, spec := range j.problem.Inputs() {
		data := s.sources[spec.Name]
		if j.isActivation(spec.Name) {
			data = data.Split(s.count).At(pass)
		}
		tensors = append(tensors, safetensors.Tensor{Spec: spec, Data: device.NewReader(j.dev, data)})
	}
	for _, spec := range j.problem.Outputs() {
		tensors = append(tensors, safetensors.Tensor{Spec: spec, Data: device.NewReader(j.dev, s.outputs()[spec.Name].At(pass))})
	}
	err := atomicfile.Write(DumpPath(j.options.DumpDir, e.row.Variant), func(w io.Writer) error { return safetensors.Write(w, tensors) })
	if err != nil {
		return harnessError{err}
	}
	return nil
}
