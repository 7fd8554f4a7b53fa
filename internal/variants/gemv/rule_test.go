package gemv

import (
	"cmp"
	"flag"
	"fmt"
	"slices"
	"testing"

	"github.com/fp4bench/fp4bench/internal/result"
	"github.com/fp4bench/fp4bench/internal/run/bench"
	"github.com/fp4bench/fp4bench/internal/testutil/benchtest"
	"github.com/fp4bench/fp4bench/internal/weights"
	"github.com/fp4bench/fp4bench/internal/workload"
	"github.com/fp4bench/fp4bench/kernels"
)

var (
	ruleShapes  = flag.String("shape", "4096x4096,8192x28672,8192x1280,14336x512", "BenchmarkTheRule's shapes")
	ruleBatches = flag.String("batch", "1,16,32,64,128,256,1024", "its batches")
	ruleWeights = flag.String("weights", "int4", "its formats")
	ruleRivals  = flag.Int("rivals", 10, "the most wgmma tilings that it times")
)

// rivals has the rule's own choice, and then those that its cost model ranks next, each with its estimate.
func rivals(p planner) (all []product) {
	add := func(rival product, ns float64) {
		rival.description = fmt.Sprintf("%s (%.1f µs by the model, %d to a cluster)", rival.description, ns/1e3, rival.clusterBlocks)
		all = append(all, rival)
	}
	all = append(all, p.choose())
	if p.suitsDirect() {
		for _, s := range p.directSplits()[1:] {
			add(p.splitDirect(s), p.directCost(s))
		}
		add(p.direct(), p.directCost(unsplit))
	}
	if p.gpu.HasWgmma() && p.rows > kernels.OctetRows {
		covers := p.covers()
		slices.SortFunc(covers, func(a, b cover) int { return cmp.Compare(p.coverCost(a), p.coverCost(b)) })
		for _, c := range covers[:min(len(covers), *ruleRivals)] {
			add(p.wgmmaCover(c), p.coverCost(c))
		}
	}
	return all
}

// BenchmarkTheRule times the rule's choice beside its rivals, for setting the cost model's constants.
func BenchmarkTheRule(b *testing.B) {
	gpu := benchtest.GPU(b)
	cases, err := Workload.Expand(map[string]string{"shape": *ruleShapes, "batch": *ruleBatches, "weights": *ruleWeights, "dtype": "bf16"}, false)
	benchtest.Must(b, err)
	raced := workload.Define("rivals", "", func(p *problem) (plans []workload.Plan, _ error) {
		own := planner{weights.Pack(p.Shape), p.batch, gpu.Facts()}
		for _, rival := range rivals(own) {
			plans = append(plans, p.tunedPlan(gpu, own.Layout, own.pass(rival)))
		}
		return plans, nil
	})
	fmt.Println("SMs by the blocks in a cluster:", gpu.Facts().ClusterSMs)
	options := bench.Options{Settings: result.Settings{Timing: result.KernelTiming, Cache: result.ColdCache, Rounds: 1}}
	for _, c := range cases {
		file, err := bench.Run(b.Context(), gpu, []bench.Request{{Workload: Workload, Case: c, Variants: []workload.Variant{raced}}}, options)
		benchtest.Must(b, err)
		row := file.Results[0]
		fmt.Printf("%s: %s %s, the fastest in %.2f µs, the limit %.2f\n", c, row.Status, row.Reason, row.MedianNS/1e3, row.RooflineNS()/1e3)
		for _, trial := range row.Trials {
			fmt.Printf("%9.2f µs  %s\n", trial.MedianNS/1e3, trial.Config)
		}
	}
}
