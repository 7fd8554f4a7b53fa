package bench

import (
	"hash/crc32"
	"maps"
	"math"
	"slices"

	"github.com/fp4bench/fp4bench/internal/gpu/device"
	"github.com/fp4bench/fp4bench/internal/tensor"
	"github.com/fp4bench/fp4bench/internal/workload"
	"github.com/fp4bench/fp4bench/internal/workload/synth"
)

// guardPatterns names the source that guards are compared with: one guard of each value.
const guardPatterns = "guard patterns"

// decoy is a pass that never runs. Prepare steps see its activations, so they cannot precompute an answer.
var decoy = synth.Passes{First: math.MaxUint64, Count: 1}

// nextPasses numbers an entry's next passes. The numbers follow from its name and its count of passes alone,
// so the same seed gives the same pass the same input, whatever runs beside it.
func (e *entry) nextPasses(count int64) synth.Passes {
	start := uint64(crc32.ChecksumIEEE([]byte(e.row.Variant))) << 31
	passes := synth.Passes{First: start + uint64(e.passesRun) + 1, Count: count}
	e.passesRun += count
	return passes
}

func (j *job) isActivation(name string) bool {
	return slices.ContainsFunc(j.problem.Activations(), func(s tensor.Spec) bool { return s.Name == name })
}

// sourceBytes is the size of each source that is not prepared.
func (j *job) sourceBytes() map[string]int64 {
	slots := j.mostSlots()
	sizes := map[string]int64{guardPatterns: 2 * guardBytes}
	for _, spec := range slices.Concat(j.problem.Inputs(), j.problem.Kept(slots)) {
		sizes[spec.Name] = spec.Bytes()
		if j.isActivation(spec.Name) {
			sizes[spec.Name] *= slots
		}
	}
	if slices.ContainsFunc(j.live(), (*entry).preparesUserData) {
		for _, spec := range j.problem.Inputs() {
			sizes[lentName(spec.Name)] = spec.Bytes()
		}
	}
	return sizes
}

func (e *entry) preparesUserData() bool {
	return e.userKernel && slices.ContainsFunc(e.configurations, func(c *configuration) bool {
		return c.Prepare != nil || slices.ContainsFunc(c.Operands, func(o workload.Operand) bool { return o.Prepare != nil })
	})
}

func (j *job) preparedBytes(o workload.Operand) int64 {
	if o.PerPass {
		return j.mostSlots() * o.Bytes
	}
	return o.Bytes
}

func (j *job) makeSources() error {
	j.sources, j.prepareNS = device.Buffers{}, map[string]float64{}
	sizes := j.sourceBytes()
	for _, name := range slices.Sorted(maps.Keys(sizes)) {
		b, err := j.dev.Alloc(sizes[name])
		if err != nil {
			return err
		}
		j.sources[name] = b
	}
	return j.dev.Do(func() error {
		for _, value := range []byte{poison, writtenGuard} {
			if err := j.dev.Set(j.guardPattern(value), value); err != nil {
				return err
			}
		}
		return j.problem.Fill(j.sources)
	})
}

// sourcesOf returns the sources, with the activations and what a plan derives from them cut to a number of passes.
func (j *job) sourcesOf(plan *workload.Plan, passes int64) device.Buffers {
	sources := maps.Clone(j.sources)
	for _, spec := range j.problem.Activations() {
		sources[spec.Name] = sources[spec.Name].Slice(0, passes*spec.Bytes())
	}
	for _, o := range plan.Operands {
		if b, made := sources[o.Source]; made && o.PerPass {
			sources[o.Source] = b.Slice(0, passes*o.Bytes)
		}
	}
	return sources
}

// draw writes the activations of some passes into the sources, and returns those.
func (j *job) draw(plan *workload.Plan, passes synth.Passes) (device.Buffers, error) {
	sources := j.sourcesOf(plan, passes.Count)
	if err := j.problem.Draw(sources, passes); err != nil {
		return nil, err
	}
	for _, o := range plan.Operands {
		if _, made := sources[o.Source]; made && o.PerPass {
			if err := o.Prepare(sources); err != nil {
				return nil, err
			}
		}
	}
	return sources, nil
}

// prepare makes the sources that the entry's plan derives from the inputs, unless another plan already has.
func (j *job) prepare(e *entry) error {
	for _, o := range e.plan().Operands {
		if _, done := j.sources[o.Source]; done || o.Prepare == nil {
			continue
		}
		b, err := j.dev.Alloc(j.preparedBytes(o))
		if err != nil {
			return err
		}
		j.sources[o.Source] = b
		j.prepareNS[o.Source], err = j.timePreparing(e, o)
		if err != nil {
			delete(j.sources, o.Source)
			_ = j.dev.Free(b) // after a crash this fails too
			return err
		}
	}
	return nil
}

// lentName names the copy of an input that a user kernel prepares from.
func lentName(input string) string { return "lent " + input }

// lend swaps the inputs for copies, which stay for the whole case. The references read the originals, so a
// user's kernel never gets their addresses.
func (j *job) lend(sources device.Buffers, prepared ...string) (device.Buffers, error) {
	lent := device.Buffers{}
	for _, name := range prepared {
		lent[name] = sources[name]
	}
	for _, spec := range j.problem.Inputs() {
		lent[spec.Name] = j.sources[lentName(spec.Name)]
		if err := j.dev.Copy(lent[spec.Name], sources[spec.Name]); err != nil {
			return nil, err
		}
	}
	return lent, nil
}

func (j *job) timePreparing(e *entry, o workload.Operand) (ns float64, err error) {
	// The first call may load a module, so the second is the one timed.
	for range 2 {
		sources, err := j.draw(e.plan(), decoy)
		if err == nil && e.userKernel {
			sources, err = j.lend(sources, o.Source)
		}
		if err != nil {
			return 0, err
		}
		if err := j.wait(); err != nil {
			return 0, err
		}
		ns, err = device.WallTime(func() error { return j.do(e, func() error { return o.Prepare(sources) }) })
		if err != nil {
			return 0, err
		}
	}
	return ns, nil
}
