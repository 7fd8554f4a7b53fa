package moe

import (
	"fmt"
	"slices"

	"github.com/fp4bench/fp4bench/internal/gpu/device"
	"github.com/fp4bench/fp4bench/internal/gpu/launch"
	"github.com/fp4bench/fp4bench/internal/tensor"
	"github.com/fp4bench/fp4bench/internal/weights"
	"github.com/fp4bench/fp4bench/internal/workload"
	"github.com/fp4bench/fp4bench/kernels"
)

// pass is a variant's work on a GPU.
type pass struct {
	launches []launch.Launch
	// operands are those beside the problem's own.
	operands    []workload.Operand
	description string
	// roundsWeights says that each weight is rounded to 16 bits, with its scale in it.
	roundsWeights bool
}

// loopedPlans gives each chosen expert launches of its own. Their sizes can be fixed beforehand, as the loads of
// every pass are those of the pattern. Which experts and rows those are is worked out on the host, and not timed.
func loopedPlans(p *problem) ([]workload.Plan, error) {
	gpu, onGPU := p.dev.(device.Launcher)
	if !onGPU {
		return p.cpuPlans(p.assignments(), false)
	}
	plan := planner{p.shape, gpu.Facts()}
	loads := byExpert(p.pattern())
	all := groups{table: kernels.At(table), octets: plan.octets()}
	var gateUps, downs []launch.Launch
	for _, l := range loads {
		own := groups{all.table.Plus(all.tableBytes()), tensor.CeilDiv(int64(len(l.assignments)), all.rows()), all.octets, false}
		gateUps, downs = append(gateUps, plan.gateUp(own, false)), append(downs, plan.groupedDown(own))
		all.count += own.count
	}
	operands := plan.workspaces(gateRows, upRows, gatedRows, resultsRows)
	if len(loads) > 0 {
		known := workload.Prepared("known routing", all.tableBytes(), func(b device.Buffers) error { return p.writeTables(b, "known routing", all.rows()) })
		known.Name, known.PerPass = table, true
		operands = append(operands, known)
	}
	return p.gpuPlans(gpu, pass{
		launches: slices.Concat(gateUps, []launch.Launch{plan.activate()}, downs, []launch.Launch{plan.sum()}), operands: operands,
		description: fmt.Sprintf("%d experts in turn, flattered by knowing them beforehand", len(loads)),
	})
}

// writeTables sorts the ids of each pass on the host.
func (p *problem) writeTables(b device.Buffers, into string, groupRows int64) error {
	data, err := device.Download(p.dev, b[expertIDs])
	if err != nil {
		return err
	}
	var tables []int32
	for ids := range slices.Chunk(tensor.View[int32](data), int(p.assignments())) {
		tables = append(tables, tableOf(inGroups(byExpert(ids), groupRows), groupRows)...)
	}
	return p.dev.Write(b[into], tensor.View[byte](tables))
}

func sortedPlans(p *problem) ([]workload.Plan, error) {
	gpu, onGPU := p.dev.(device.Launcher)
	if !onGPU {
		return p.cpuPlans(2*kernels.OctetRows, false)
	}
	plan := planner{p.shape, gpu.Facts()}
	g := plan.sortedGroups(plan.octets())
	return p.gpuPlans(gpu, pass{
		launches:    []launch.Launch{plan.sort(g), plan.gateUp(g, false), plan.activate(), plan.groupedDown(g), plan.sum()},
		operands:    append(plan.workspaces(gateRows, upRows, gatedRows, resultsRows), workload.Scratch(table, g.tableBytes())...),
		description: fmt.Sprintf("groups of %d rows", g.rows()),
	})
}

func tunedPlans(p *problem) ([]workload.Plan, error) {
	gpu, onGPU := p.dev.(device.Launcher)
	if !onGPU {
		return p.cpuPlans(p.assignments(), true)
	}
	tuned := planner{p.shape, gpu.Facts()}.tuned()
	for i := 1; i < len(tuned.launches); i++ {
		tuned.launches[i].Overlap = gpu.Facts().CanOverlap()
	}
	return p.gpuPlans(gpu, tuned)
}

// tuned follows a rule and not a trial, because the order of the sums, and so the output's bits, depend on it.
func (p planner) tuned() pass {
	// Up to here, under one assignment in eight is expected to find its expert chosen already. Reading those again
	// takes the place of two launches.
	if (p.tokens-1)*p.topK <= p.experts/4 {
		each := groups{kernels.Null, p.assignments(), 1, false}
		return pass{
			launches: []launch.Launch{p.gateUp(each, true), p.downSum()}, operands: p.workspaces(gatedRows), description: "no sort, and the sum fused",
		}
	}
	g := p.tunedGroups()
	return pass{
		launches:      []launch.Launch{p.sort(g), p.gateUp(g, true), p.groupedDown(g), p.sum()},
		operands:      append(p.workspaces(gatedRows, resultsRows), workload.Scratch(table, g.tableBytes())...),
		description:   fmt.Sprintf("groups of %d rows", g.rows()),
		roundsWeights: p.gate.Format.IsInteger() && g.octets > kernels.MostExactOctets,
	}
}

func (p planner) workspaces(names ...string) (operands []workload.Operand) {
	for _, name := range names {
		width := p.inter
		if name == resultsRows {
			width = p.hidden
		}
		operands = append(operands, workload.Scratch(name, p.assignments()*int64(rowsOf(name, width).Pitch)*p.dtype.Size())...)
	}
	return operands
}

// gpuPlans adds what every variant needs: the problem's tensors with the weights packed, and any padding of x.
func (p *problem) gpuPlans(gpu device.Launcher, work pass) ([]workload.Plan, error) {
	operands, touched := append(workload.Reads(p.Activations()...), workload.Writes(p.output())), p.passBytes()
	for _, w := range p.projections() {
		for _, o := range w.packedOperands(gpu) {
			operands, touched = append(operands, o), touched+o.Bytes/p.experts*p.touchedExperts()
		}
	}
	if plan := (planner{p.shape, gpu.Facts()}); plan.needsPadding() {
		operands = append(operands, workload.Scratch(paddedInput, p.tokens*int64(plan.inputRows().Pitch)*p.dtype.Size())...)
		work.launches = slices.Insert(work.launches, 0, plan.pad())
	}
	return []workload.Plan{{
		Config: work.description, Operands: append(operands, work.operands...), TouchedBytes: touched,
		Run: device.OnGPU(gpu, work.launches...), Check: p.ownCheck(work.roundsWeights),
	}}, nil
}

// packedOperands is the projection in gemv's layout, an expert after another, and the stacks that stay as they are.
func (p projection) packedOperands(gpu device.Launcher) []workload.Operand {
	layout := weights.Pack(p.Shape)
	operands := []workload.Operand{workload.Prepared(p.packedName(), p.experts*p.packedBytes(), func(b device.Buffers) error {
		for expert := range p.experts {
			own := p.expert(b, expert)
			own[weights.Packed] = b[p.packedName()].Split(p.experts).At(expert)
			if err := gpu.Launch(own, layout.Repack()); err != nil {
				return err
			}
		}
		return nil
	})}
	for _, one := range p.ofOne() {
		if one.Name == bias || one.Name == weights.GlobalScale.Name {
			operands = append(operands, workload.Reads(p.stack(one))...)
		}
	}
	return operands
}
