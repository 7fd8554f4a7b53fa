package moe

import (
	"errors"
	"slices"

	"github.com/fp4bench/fp4bench/internal/gpu/device"
	"github.com/fp4bench/fp4bench/internal/gpu/launch"
	"github.com/fp4bench/fp4bench/internal/ops"
	moeop "github.com/fp4bench/fp4bench/internal/ops/moe"
	"github.com/fp4bench/fp4bench/internal/quant"
	"github.com/fp4bench/fp4bench/internal/tensor"
	"github.com/fp4bench/fp4bench/internal/workload"
	"github.com/fp4bench/fp4bench/internal/workload/check"
	"github.com/fp4bench/fp4bench/kernels"
)

// loopedPlans launches each chosen expert's GEMMs separately. The grids can be fixed in advance, as every pass has the pattern's
// token counts. The host works out which experts and rows those are, outside the timing.
func loopedPlans(p *problem) ([]workload.Plan, error) {
	if p.data == realRouting {
		return nil, workload.Unsupported("loads that differ from pass to pass, as its launches are fixed on the host")
	}
	gpu, onGPU := p.dev.(device.Launcher)
	if !onGPU {
		return p.cpuPlans(p.Assignments(), false)
	}
	var loads []int64
	for _, l := range p.loads() {
		loads = append(loads, int64(len(l.assignments)))
	}
	pass, groupRows, tableBytes := p.Looped(gpu.Facts(), loads)
	plan := p.PlanOf(gpu, pass)
	if len(loads) > 0 {
		known := workload.Prepared("known routing", tableBytes, func(b device.Buffers) error { return p.writeTables(b, "known routing", groupRows) })
		known.Name, known.PerPass = moeop.Table, true
		plan.Operands = append(plan.Operands, known)
	}
	return []workload.Plan{plan}, nil
}

// writeTables sorts the ids of each pass on the host.
func (p *problem) writeTables(b device.Buffers, into string, groupRows int64) error {
	data, err := device.Download(p.dev, b[expertIDs])
	if err != nil {
		return err
	}
	var tables []int32
	for ids := range slices.Chunk(tensor.View[int32](data), int(p.Assignments())) {
		tables = append(tables, tableOf(inGroups(byExpert(ids), groupRows), groupRows)...)
	}
	return p.dev.Write(b[into], tensor.View[byte](tables))
}

func sortedPlans(p *problem) ([]workload.Plan, error) {
	gpu, onGPU := p.dev.(device.Launcher)
	if !onGPU {
		return p.cpuPlans(2*kernels.N8Rows, false)
	}
	return []workload.Plan{p.PlanOf(gpu, p.Sorted(gpu.Facts()))}, nil
}

func tunedPlans(p *problem) ([]workload.Plan, error) {
	gpu, onGPU := p.dev.(device.Launcher)
	if !onGPU {
		return p.cpuPlans(p.Assignments(), true)
	}
	if !p.everyTiling {
		return []workload.Plan{p.PlanOf(gpu, p.TunedPass(gpu.Facts()))}, nil
	}
	var plans []workload.Plan
	for _, c := range p.Candidates(gpu.Facts()) {
		plans = append(plans, p.PlanOf(gpu, c.Pass()))
	}
	return plans, nil
}

// TunedPass implements workload.Operator.
func (p *problem) TunedPass(gpu launch.GPU) ops.Pass { return p.Plan(gpu) }

// TunedWeights implements workload.QuantisedLayer.
func (p *problem) TunedWeights() ([]ops.Weight, error) {
	if p.Up.Format == quant.Unquantised {
		return nil, errors.New("a layer takes only quantised weights")
	}
	return p.Weights(), nil
}

// PlanOf implements workload.Modelled. It counts only the chosen experts' weights as touched.
func (p *problem) PlanOf(gpu device.Launcher, pass ops.Pass) workload.Plan {
	weights := p.Weights()
	operands := slices.Concat(workload.Reads(p.Activations()...), []workload.Operand{workload.Writes(p.output())}, workload.WeightOperands(gpu, weights))
	plan := workload.PlanOf(gpu, pass, operands, p.ownCheck(check.RoundingOf(pass)))
	plan.TouchedBytes = p.passBytes()
	for _, w := range weights[:len(weights)-len(p.staticScales())] {
		plan.TouchedBytes += w.Bytes / p.Experts * p.touchedExperts()
	}
	return plan
}
