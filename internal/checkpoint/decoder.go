package checkpoint

import (
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/maruel/natural"

	"github.com/fp4bench/fp4bench/internal/model"
)

// Embeddings and the LM head have the shape of a linear layer.
var vocabularyName = regexp.MustCompile(`(^|[._])(embed|embedding|embeddings|wte|wpe|lm_head)([._]|$)|^(model\.)?(head|output|output_layer)$`)

// module is one of the decoder's: a layer, or a stack of them of which it describes the first.
type module struct {
	*Layer
	name string
	// kind is what the name tells.
	kind model.Linear
}

// decoder describes the linear layers from the headers alone, in the order of their names.
func (c *Checkpoint) decoder() (all []module, err error) {
	c.tensors.Preload()
	type verdict struct {
		kind   model.Linear
		wanted bool
	}
	verdicts := map[string]verdict{} // a layer's experts share theirs
	layers, vocabulary := c.Config.LayerCount(), c.Config.Count("vocab_size")
	for _, name := range c.modules() {
		stacked, _ := model.CutExpertNumber(name)
		v, judged := verdicts[stacked]
		if !judged {
			v.kind = model.NewLinear(stacked, 0, 0)
			beyond := layers > 0 && v.kind.Layer >= layers
			v.wanted = !beyond && !vocabularyName.MatchString(name) && !model.IsOutsideDecoder(name)
			if beyond && !model.IsOutsideDecoder(name) {
				c.Config.Note("The config has %d layers. Those of the checkpoint that come after them, which usually guess further tokens, are left out.", layers)
			}
			verdicts[stacked] = v
		}
		if !v.wanted {
			continue
		}
		l, err := c.describe(name, 0)
		if errors.Is(err, errNotLinear) || err == nil && v.kind.Layer < 0 && l.N == vocabulary {
			continue
		}
		if err != nil {
			return nil, err
		}
		all = append(all, module{l, name, v.kind})
	}
	if len(all) == 0 {
		return nil, fmt.Errorf("%s holds no linear layer of a decoder", c.path)
	}
	return all, nil
}

// Layers lists each matrix of the decoder, and so each expert's, from the headers alone. A quantised one must be
// found again with Layer before it is read.
func (c *Checkpoint) Layers() (all []*Layer, err error) {
	modules, err := c.decoder()
	for _, m := range modules {
		all = append(all, m.Layer)
		for expert := int64(1); expert < m.stack; expert++ {
			l, err := c.describe(m.name, expert)
			if err != nil {
				return nil, err
			}
			all = append(all, l)
		}
	}
	slices.SortFunc(all, func(a, b *Layer) int { return natural.Compare(a.Name, b.Name) })
	return all, err
}

// Model takes shapes and formats from the headers. Only a token's count of experts comes from the config.
func (c *Checkpoint) Model() (*model.Model, error) {
	modules, err := c.decoder()
	if err != nil {
		return nil, err
	}
	m := &model.Model{Config: *c.Config}
	m.Files = c.Files()
	m.Note("Shapes and formats are those of the safetensors headers.")
	shapes, indexOf := c.configShapes(), map[model.Linear]int{}
	for _, found := range modules {
		l := found.kind
		l.K, l.N, l.Format = found.K, found.N, found.Format
		i, seen := indexOf[l]
		if !seen {
			i, indexOf[l], m.Linears = len(m.Linears), len(m.Linears), append(m.Linears, l)
			if own, differs := shapes.differs(found.Layer); differs && len(m.Warnings) == 0 {
				m.Warn("the config makes %s %dx%d, but its tensors are %dx%d, and the tensors count", found.Name, own.K, own.N, l.K, l.N)
			}
		}
		if l.Role == model.Expert {
			m.Linears[i].Experts, m.Linears[i].TopK = m.Linears[i].Experts+max(found.stack, 1), c.Config.TopK()
		}
	}
	if c.settings.Method != "" && !slices.ContainsFunc(m.Linears, model.Linear.IsQuantised) {
		m.Warn("the config has settings of %.40s, but no layer is quantised, and the tensors count", c.settings.Method)
	}
	// More is no fault, as some checkpoints keep layers that never run.
	stated, held := model.TotalWeights(maps.Values(shapes)), model.TotalWeights(slices.Values(m.Linears))
	if held < stated && len(m.Warnings) == 0 {
		m.Warn("the config gives the decoder %d weights, but its tensors hold only %d, and the tensors count: some may be missing", stated, held)
	}
	m.SettleRouters()
	if m.HasExperts() {
		return m, c.checkTopK(c.Config.ExpertCount())
	}
	return m, nil
}

// configShapes holds the layers that a known family's config gives, by their names from "layers." on.
type configShapes map[string]model.Linear

func nameInDecoder(name string) string {
	stacked, _ := model.CutExpertNumber(name)
	return stacked[max(strings.Index(stacked, "layers."), 0):]
}

func (c *Checkpoint) configShapes() configShapes {
	if c.shapes != nil {
		return c.shapes
	}
	c.shapes = configShapes{}
	// Any other config says nothing that the tensors could contradict.
	if m, err := c.Config.Shapes(); err == nil && c.Config.Type() != "" {
		for _, l := range m.Linears {
			c.shapes[nameInDecoder(l.Name)] = l
		}
	}
	return c.shapes
}

func (shapes configShapes) differs(l *Layer) (own model.Linear, differs bool) {
	own, listed := shapes[nameInDecoder(l.Name)]
	return own, listed && !model.IsOutsideDecoder(l.Name) && (own.K != l.K || own.N != l.N)
}
