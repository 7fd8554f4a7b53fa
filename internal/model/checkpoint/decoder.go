package checkpoint

import (
	"cmp"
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

// module is a linear layer of the decoder. For stacked experts, Layer describes expert 0.
type module struct {
	*Layer
	name string
	// kind holds the role and the layer number, as inferred from the name.
	kind model.Linear
}

// isInDecoder reports, from the name alone, whether a tensor or a module belongs to the decoder proper: not to an
// embedding, the LM head, a vision or audio tower, or a multi-token prediction layer.
func (c *Checkpoint) isInDecoder(name string, layer int64) bool {
	if model.IsOutsideDecoder(name) {
		return false
	}
	if layers := c.Config.LayerCount(); layers > 0 && layer >= layers {
		c.Config.Note("The config has %d layers. The checkpoint's later ones, usually multi-token prediction layers, are left out.", layers)
		return false
	}
	return !vocabularyName.MatchString(name)
}

// decoder describes the linear layers from the headers alone, sorted by name. others is the decoder's remaining matrices.
func (c *Checkpoint) decoder() (all []module, others []model.Linear, err error) {
	c.tensors.Preload()
	type verdict struct {
		kind   model.Linear
		wanted bool
	}
	verdicts := map[string]verdict{} // the experts of a layer share one verdict
	vocabulary, owned := c.Config.Count("vocab_size"), map[string]bool{}
	for _, name := range c.modules() {
		stacked, _ := model.CutExpertNumber(name)
		v, judged := verdicts[stacked]
		if !judged {
			v.kind = model.NewLinear(stacked, 0, 0)
			v.wanted = c.isInDecoder(name, v.kind.Layer)
			verdicts[stacked] = v
		}
		if !v.wanted || owned[name+".weight"] { // a rotation or an adapter inside a layer is no layer itself
			continue
		}
		l, err := c.describe(name, 0)
		if errors.Is(err, errNotLinear) || err == nil && v.kind.Layer < 0 && l.N == vocabulary {
			continue
		}
		if err != nil {
			return nil, nil, err
		}
		for _, tensor := range l.tensorNames {
			owned[tensor] = true
		}
		all = append(all, module{l, name, v.kind})
	}
	if len(all) == 0 {
		return nil, nil, fmt.Errorf("%s holds no linear layer of a decoder", c.path)
	}
	others, err = c.otherMatrices(owned)
	return all, others, err
}

// Layers lists each matrix of the decoder's linear layers, every expert's included, from the headers alone. Before a
// quantised layer is read, it must be looked up again with Layer.
func (c *Checkpoint) Layers() (all []*Layer, err error) {
	modules, _, err := c.decoder()
	if err != nil {
		return nil, err
	}
	for _, m := range modules {
		if !m.IsQuantised() && m.unapplied != nil {
			return nil, c.errorIn(m.Name, m.unapplied)
		}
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
	return all, nil
}

// Model takes shapes and formats from the headers. Only top-k comes from the config.
func (c *Checkpoint) Model() (*model.Model, error) {
	modules, others, err := c.decoder()
	if err != nil {
		return nil, err
	}
	linears, mostExperts := c.linears(modules)
	m := &model.Model{Config: *c.Config, Linears: append(linears, others...)}
	m.Files, m.Stored = c.Files(), c.storedTensors(m, modules, others)
	m.Note("Shapes and formats are those of the safetensors headers.")
	c.warnOfConfig(m, modules)
	if unread := slices.DeleteFunc(modules, func(l module) bool { return l.unapplied == nil }); len(unread) > 0 {
		m.Warn("the values of %d of the layers cannot be read, so only their shapes and formats are used: %s: %v", len(unread), unread[0].name, unread[0].unapplied)
	}
	m.SettleRouters()
	if m.HasExperts() {
		return m, cmp.Or(c.checkTopK(c.Config.ExpertCount()), c.checkTopK(mostExperts))
	}
	return m, nil
}

// linears merges the routed experts' projections that are alike. mostExperts is the largest expert count of any layer.
func (c *Checkpoint) linears(modules []module) (all []model.Linear, mostExperts int64) {
	indexOf, expertsOf := map[model.Linear]int{}, map[string]int64{}
	for _, found := range modules {
		l, copies := found.kind, max(found.stack, 1)
		l.K, l.N, l.Format = found.K, found.N, found.Format
		if l.Role != model.Expert {
			for i := range copies {
				l.Name = found.name
				if found.stack > 0 {
					l.Name = nameInStack(found.name, i)
				}
				all = append(all, l)
			}
			continue
		}
		l.TopK = c.Config.TopK()
		if _, seen := indexOf[l]; !seen {
			indexOf[l], all = len(all), append(all, l)
		}
		all[indexOf[l]].Experts += copies
		expertsOf[l.Name] += copies
		mostExperts = max(mostExperts, expertsOf[l.Name])
	}
	return all, mostExperts
}

// warnOfConfig warns where the config and the tensors disagree.
func (c *Checkpoint) warnOfConfig(m *model.Model, modules []module) {
	shapes, shapesDiffer := c.configShapes(), false
	for _, l := range modules {
		if own, differs := shapes.differs(l.Layer); differs {
			m.Warn("the config makes %s %dx%d, but its tensors are %dx%d, and the tensors take precedence", l.Name, own.K, own.N, l.K, l.N)
			shapesDiffer = true
			break
		}
	}
	if c.quantization.Method != "" && !slices.ContainsFunc(m.Linears, model.Linear.IsQuantised) {
		m.Warn("the quantization config is for %.40s, but no layer is quantised, and the tensors take precedence", c.quantization.Method)
	}
	// Extra weights are no fault, as some checkpoints keep layers that never run.
	stated, held := model.TotalWeights(maps.Values(shapes)), model.TotalWeights(slices.Values(m.Linears))
	if held < stated && !shapesDiffer {
		m.MissingErr = fmt.Errorf("the config gives the decoder %d weights, but its tensors hold only %d", stated, held)
		m.Warn("%v, and only those are listed", m.MissingErr)
	}
	if i := slices.IndexFunc(modules, func(l module) bool { return l.LacksInputScale }); i >= 0 {
		m.Warn("layers without an input_scale, such as %s, keep 16-bit activations, whatever the config's quant_algo", modules[i].name)
	}
}

// configShapes holds the linear layers that the config of a known family implies, keyed by the name from "layers." on.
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
	// A config without a known model_type implies no shapes for the tensors to contradict.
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
