package modeltime

import (
	"github.com/fp4bench/fp4bench/internal/model"
	"github.com/fp4bench/fp4bench/internal/variants/gemv"
	"github.com/fp4bench/fp4bench/internal/variants/moe"
	"github.com/fp4bench/fp4bench/internal/workload/policy"
	"github.com/fp4bench/fp4bench/internal/workload/sweep"
)

// wholeModel runs the layers of `gemv --model` and those of `moe --model` together.
func wholeModel() sweep.ModelUse {
	use := gemv.ModelUse
	use.Covers = "The sum covers the decoder's linear layers on one shard, with synthetic weights. It leaves out attention itself, " +
		"norms, activations, embeddings, the LM head and traffic between shards."
	use.Layers = func(m *model.Model, tp int64, point sweep.Values) ([]sweep.Layer, error) {
		layers, err := gemv.ModelUse.Layers(m, tp, point)
		if err != nil {
			return nil, err
		}
		experts, err := moe.ShardLayers(m, point.Text("batch"), policy.DType(m, point))
		return append(layers, experts...), err
	}
	return use
}
