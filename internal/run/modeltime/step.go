package modeltime

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/fp4bench/fp4bench/internal/model"
	"github.com/fp4bench/fp4bench/internal/result"
	"github.com/fp4bench/fp4bench/internal/tensor"
	"github.com/fp4bench/fp4bench/internal/variants/gemv"
	"github.com/fp4bench/fp4bench/internal/variants/moe"
	"github.com/fp4bench/fp4bench/internal/workload/policy"
	"github.com/fp4bench/fp4bench/internal/workload/source"
	"github.com/fp4bench/fp4bench/internal/workload/sweep"
)

// wholeModel runs the layers of `gemv --model` and those of `moe --model` together.
func (o Options) wholeModel() sweep.ModelUse {
	use := gemv.ModelUse
	use.Covers = "The sum covers the decoder's linear layers on one shard, with synthetic weights. It leaves out attention itself, " +
		"norms, activations, embeddings, the LM head and traffic between shards."
	use.Layers = func(m *model.Model, tp int64, point sweep.Values) ([]sweep.Layer, error) {
		layers, err := gemv.ModelUse.Layers(m, tp, point)
		if err != nil {
			return nil, err
		}
		for _, layer := range layers {
			layer.Flags["batch"] = fmt.Sprint(replicaTokens(m, tp, point))
		}
		experts, err := moe.ShardLayers(m, point.Text("batch"), policy.DType(m, point))
		return append(layers, experts...), err
	}
	use.Complete = o.complete
	return use
}

// replicaTokens is the batch outside the routed experts. Ranks beyond tp are data-parallel replicas, which share the step's.
func replicaTokens(m *model.Model, tp int64, point sweep.Values) int64 {
	return tensor.CeilDiv(point.Int("batch"), max(m.ExpertRanks/tp, 1))
}

// complete adds to a step what a choice of format rests on besides its time. It returns the LM head's case, if it has one.
func (o Options) complete(shard *model.Model, point sweep.Values, step *result.Model) []sweep.Case {
	formats := formatsByWeights(shard)
	var labels []string
	for _, f := range formats {
		if !slices.Contains(labels, f.Label()) {
			labels = append(labels, f.Label())
		}
	}
	step.Format, step.SQNR = strings.Join(labels, " + "), sqnrOf(formats[0], o.Losses)
	step.Params["dtype"] = policy.DType(shard, point)
	footprint := shard.Footprint(step.TP, !point.Given("weights") && !point.Given("group-size"))
	step.WeightBytes, step.KVBytesPerToken = footprint.WeightBytes, footprint.KVBytesPerToken
	if step.TP > 1 && step.EP <= step.TP { // replicas exchange tokens by all-to-all
		step.AllReduceBytes = step.Tokens * shard.AllReduceBytes()
	}
	if footprint.Head.K == 0 {
		return nil
	}
	head, err := headCase(shard, footprint.Head, point.With(map[string]string{"batch": fmt.Sprint(replicaTokens(shard, step.TP, point))}))
	if err != nil {
		shard.Warn("the LM head is not timed: %v", err)
		return nil
	}
	step.Head = result.Layer{Name: headName, Shape: head.Map(), Calls: 1, Variant: head.Only}
	return []sweep.Case{head}
}

const headName = "LM head"

// headCase keeps the head's own format, as quantisation libraries leave it alone by default.
func headCase(shard *model.Model, head model.Head, point sweep.Values) (sweep.Case, error) {
	own := point.With(map[string]string{source.ActQuantFlag.Name: ""})
	format, err := source.ModelActivations(shard, model.Linear{Name: "lm_head", Format: head.Format}, head.Format, own)
	if err != nil {
		return sweep.Case{}, err
	}
	layer := gemv.ProjectionLayer(shard, model.Projection{Name: headName, K: head.K, N: head.N, Format: format}, point)
	if layer.Untimed != "" {
		return sweep.Case{}, fmt.Errorf("gemv does not run %s", format.Label())
	}
	layer.Variant = cmp.Or(layer.Variant, result.StandIn)
	return gemv.ModelUse.CaseOf(layer, point)
}

// formatsByWeights lists the layers' formats, the commonest first, without the routers'.
func formatsByWeights(m *model.Model) (formats []model.Format) {
	weights := map[model.Format]int64{}
	for _, l := range m.Linears {
		if l.Role == model.Router {
			continue
		}
		if weights[l.Format] == 0 {
			formats = append(formats, l.Format)
		}
		weights[l.Format] += l.Weights()
	}
	slices.SortStableFunc(formats, func(a, b model.Format) int { return cmp.Compare(weights[b], weights[a]) })
	return formats
}
