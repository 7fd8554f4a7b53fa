package checkpoint

import (
	"fmt"
	"regexp"
	"slices"

	"github.com/fp4bench/fp4bench/internal/model"
	"github.com/fp4bench/fp4bench/internal/tensor"
)

var (
	inNumberedBlock = regexp.MustCompile(`(^|\.)\d+\.`)
	// noGEMMOperand matches multi-dimensional tensors that are applied element-wise, looked up or convolved.
	noGEMMOperand = regexp.MustCompile(`norm|conv\w*\.(conv\.)?weight$|bias|rope|rotary|inv_freq|A_log|` +
		`(^|[._])(ln\w?|ape|scale|decay|pos|position|sinks?|mask|alibi|time_(first|faaaa)|r_k)([._]|$)`)
)

// otherMatrices lists the matrices in decoder layers that belong to no linear layer, such as those of
// hyper-connections. A stacked or possibly packed one is refused, because its cost is unknown.
func (c *Checkpoint) otherMatrices(owned map[string]bool) (all []model.Linear, _ error) {
	for _, name := range c.tensorNames() {
		if owned[name] || !inNumberedBlock.MatchString(name) {
			continue
		}
		stacked, _ := model.CutExpertNumber(name)
		kind := model.NewLinear(stacked, 0, 0)
		if noGEMMOperand.MatchString(name) || !c.isInDecoder(stacked, kind.Layer) {
			continue
		}
		spec, _, err := c.tensors.Tensor(name)
		if err != nil {
			return nil, err
		}
		axes := slices.DeleteFunc(slices.Clone(spec.Shape), func(extent int64) bool { return extent <= 1 })
		isDepthwise := len(spec.Shape) == 3 && spec.Shape[1] == 1
		switch {
		case len(axes) < 2 || isDepthwise || spec.DType == tensor.I64:
		case len(axes) > 2 || !spec.DType.IsFloat() || kind.Role == model.Expert || slices.Max(axes) > maxExtent:
			return nil, c.errorIn(name, fmt.Errorf("it is %s %v, and belongs to no layer that fp4bench knows", spec.DType, spec.Shape))
		default:
			all = append(all, model.OtherMatrix(name, axes[1], axes[0]))
		}
	}
	return all, nil
}
