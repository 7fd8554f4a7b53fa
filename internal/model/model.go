package model

import (
	"errors"
	"fmt"
	"iter"
	"slices"
	"strconv"
)

const (
	maxLayers = 4096
	// maxMatrices counts every expert's matrices separately. The largest open models have about a tenth as many.
	maxMatrices = 1 << 20
)

// Model is a decoder's linear layers. Notes added to a copy do not reach the original.
type Model struct {
	Config
	Linears []Linear
	// FormatErr says why the formats are not known. Every layer then counts as not quantised.
	FormatErr error
	// MissingErr says that the checkpoint lacks some of the layers, so that their sum would be too low.
	MissingErr error
	// ExpertRanks, if above 1, makes Shard divide the routed experts among that many ranks, and keep each whole.
	ExpertRanks int64
	// Stored is nil for a model that was read from its config alone.
	Stored *Stored
}

// Model builds the linear layers of a known family, with their formats. If roles are given, it builds only the layers
// that have them.
func (c Config) Model(wanted ...Role) (*Model, error) {
	m, err := c.Shapes(wanted...)
	if err != nil {
		return nil, err
	}
	q := c.Quantization()
	m.FormatErr = q.Err()
	if q.Method == "" || m.FormatErr != nil {
		return m, nil
	}
	formatted := q.applyAll(m.Linears)
	m.FormatErr = q.Err()
	if m.FormatErr != nil {
		return m, nil
	}
	const remedy = "so the formats are not known from the config alone: give the folder with the weights"
	if entry, found := q.strayEntry(m.Linears); found {
		m.FormatErr = fmt.Errorf("the quantization config names %.120q, which matches no known layer, %s", entry, remedy)
		return m, nil
	}
	if len(wanted) == 0 && !slices.ContainsFunc(formatted, Linear.IsQuantised) && !q.coversNoLayer() {
		m.FormatErr = fmt.Errorf("the quantization config is for %.40s, but it quantises none of the known layers, %s", q.Method, remedy)
		return m, nil
	}
	m.Linears = formatted
	if err := q.Unapplied(); err != nil {
		m.Warn("the layers' values cannot be read, so only their shapes and formats are used: %v", err)
	}
	return m, nil
}

// Shapes is Model without the formats.
func (c Config) Shapes(wanted ...Role) (*Model, error) {
	f, known := families[c.Type()]
	if !known {
		return nil, fmt.Errorf("the layers of model_type %.80q are not known, but `fp4bench model` can read them from the weights\n"+
			"or, if they are built like Llama's or Mixtral's, remove model_type from a copy of the file", c.modelType)
	}
	blocks := f.blocks
	if blocks == nil {
		blocks = usualBlocks
	}
	m := &Model{Config: c}
	b := builder{scope: scope{Config: &m.Config}}
	b.value(hiddenSize)
	layers := b.value("layers")
	if layers.number > maxLayers {
		return nil, fmt.Errorf("%s gives more than %d layers, which is the limit", c.text.path(layers.field), maxLayers)
	}
	templates := templatesOf(blocks, wanted)
	for b.layer = 0; b.layer < layers.number; b.layer++ {
		for _, t := range templates {
			if !t.outside {
				b.add(t, fmt.Sprintf("%slayers.%d.", c.prefix, b.layer))
			}
		}
	}
	for _, t := range templates {
		if t.outside {
			b.add(t, c.prefix)
		}
	}
	if b.err == nil && len(b.linears) == 0 {
		if slices.Equal(wanted, []Role{Expert}) {
			return nil, errors.New("the model has no experts: time its layers with gemv or ffn")
		}
		if slices.Equal(wanted, FFNRoles) {
			return nil, errors.New("the model has no dense or shared FFN: time its experts with moe")
		}
		return nil, errors.New("the config gives the model no layer to time")
	}
	m.Linears = b.linears
	return m, b.err
}

// TotalWeights is the number of weights in all the layers.
func TotalWeights(linears iter.Seq[Linear]) (total int64) {
	for l := range linears {
		total += l.Weights()
	}
	return total
}

// HasExperts reports whether any layer is a routed expert's.
func (m *Model) HasExperts() bool {
	return slices.ContainsFunc(m.Linears, func(l Linear) bool { return l.Role == Expert })
}

// SettleRouters reclassifies the routers of a model without experts as Other: there, a matrix named gate is no router.
func (m *Model) SettleRouters() {
	if m.HasExperts() {
		return
	}
	for i, l := range m.Linears {
		if l.Role == Router {
			m.Linears[i].Role, m.Linears[i].part.split = Other, unknownSplit
		}
	}
}

// template is one matrix of a block, with the role and the part that its name implies.
type template struct {
	block
	matrix
	role Role
	part part
}

func templatesOf(blocks []block, wanted []Role) (all []template) {
	for _, b := range blocks {
		for _, m := range b.matrices {
			role, p := classify(m.name)
			if len(wanted) == 0 || slices.Contains(wanted, role) {
				all = append(all, template{b, m, role, p})
			}
		}
	}
	return all
}

type builder struct {
	scope
	linears  []Linear
	matrices int64
}

func (b *builder) add(t template, prefix string) {
	if b.err != nil || !b.holds(t.when) {
		return
	}
	k, n := b.value(t.k), b.value(t.n)
	l := Linear{Name: prefix + t.name, Role: t.role, Layer: b.layer, K: k.number, N: n.number, Format: Unquantised, part: t.part, widthField: n.field}
	if t.part.split == inputs {
		l.widthField = k.field
	}
	if t.outside {
		l.Layer = -1
	}
	if t.routed {
		l.TopK, l.Experts = b.value("topK").number, b.value("experts").number
		b.fail(CheckTopK(l.TopK, l.Experts))
	}
	copies := int64(1)
	if t.copies != "" {
		copies = b.value(t.copies).number
	}
	b.matrices += copies * max(l.Experts, 1)
	switch {
	case max(l.K, l.N) > maxSize:
		b.fail(fmt.Errorf("%s would have more than %d inputs or outputs, which is the limit", l.Name, maxSize))
	case b.matrices > maxMatrices:
		b.fail(fmt.Errorf("the model would have more than %d matrices, which is the limit", maxMatrices))
	case t.copies == "":
		b.linears = append(b.linears, l)
	default:
		for i := range copies {
			l.Name = prefix + t.name + "." + strconv.FormatInt(i, 10)
			b.linears = append(b.linears, l)
		}
	}
}
