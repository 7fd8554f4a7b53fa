package checkpoint

import (
	"fmt"
	"slices"
	"strings"

	"github.com/fp4bench/fp4bench/internal/model"
)

// FFN is a feed-forward block: a dense one, or one expert. It has Gate and Up, or GateUp, or with no gate only Up.
type FFN struct {
	Name                   string
	Hidden, Inter          int64
	Gate, Up, GateUp, Down *Layer
	// Interleaved says that the gate is GateUp's even rows, instead of its first half.
	Interleaved bool
}

// Layers lists the FFN's projections in execution order.
func (f *FFN) Layers() []*Layer {
	return slices.DeleteFunc([]*Layer{f.Gate, f.Up, f.GateUp, f.Down}, func(l *Layer) bool { return l == nil })
}

// Layer is the index of the decoder layer that holds the FFN, or model.AnyLayer.
func (f *FFN) Layer() int64 { return model.LayerOf(f.Down.Name) }

// CheckNoBias fails with the given reason if a projection has a non-zero bias. Some GPTQ libraries save a zero bias for
// a layer that has none.
func (f *FFN) CheckNoBias(reason string) error {
	for _, l := range f.Layers() {
		values, err := l.Bias()
		if err != nil {
			return err
		}
		if slices.ContainsFunc(values, func(x float32) bool { return x != 0 }) {
			return fmt.Errorf("%s has a bias, %s", l.Name, reason)
		}
	}
	return nil
}

// FFN finds a block by its own name, or by that of one of its projections.
func (c *Checkpoint) FFN(name string) (*FFN, error) {
	if projection := moduleOf(name); model.FFNPart(projection) != "" {
		name = parentOf(projection)
	}
	f := &FFN{Name: name}
	layers := map[string]*Layer{}
	for _, part := range []string{model.GatePart, model.UpPart, model.GateUpPart, model.DownPart} {
		projection, found := c.projection(name, part)
		if !found {
			continue
		}
		l, err := c.Layer(projection)
		if err != nil {
			return nil, err
		}
		layers[part] = l
	}
	f.Gate, f.Up, f.GateUp, f.Down = layers[model.GatePart], layers[model.UpPart], layers[model.GateUpPart], layers[model.DownPart]
	if f.Down == nil || (f.Up == nil) == (f.GateUp == nil) {
		return nil, c.unknown("FFN", name, c.ffnNames())
	}
	if f.Gate != nil && f.GateUp != nil {
		return nil, c.errorIn(name, fmt.Errorf("it has two gates, %s and %s", f.Gate.Name, f.GateUp.Name))
	}
	f.Hidden, f.Inter, f.Interleaved = f.Down.N, f.Down.K, f.GateUp != nil && c.Config.InterleavesGateUp(f.GateUp.Name)
	for _, l := range f.Layers() {
		outputs := f.Inter
		if l == f.GateUp {
			outputs *= 2
		}
		if l != f.Down && (l.K != f.Hidden || l.N != outputs) {
			return nil, c.errorIn(name, fmt.Errorf("%s is %dx%d, which does not suit a down projection of %dx%d", l.Name, l.K, l.N, f.Inter, f.Hidden))
		}
	}
	if strings.HasSuffix(name, fmt.Sprint("layers.", f.Layer())) { // as in OPT, whose fc1 and fc2 lie beside attention
		return f, nil
	}
	return f, c.accountForBlock(name, f.Layers())
}

func parentOf(name string) string { return name[:max(strings.LastIndexByte(name, '.'), 0)] }

// projection finds the gate, up or down projection of an FFN under any of its known names.
func (c *Checkpoint) projection(ffn, part string) (name string, found bool) {
	for _, leaf := range model.FFNPartNames(part) {
		name := ffn + "." + leaf
		if stacked, _ := model.CutExpertNumber(name); c.hasModule(name) || c.hasModule(stacked) {
			return name, true
		}
	}
	return "", false
}

func (c *Checkpoint) ffnNames() (names []string) {
	for _, name := range c.modules() {
		if model.FFNPart(name) == model.DownPart {
			names = append(names, parentOf(name))
		}
	}
	return names
}

// Experts is the routed experts of one MoE layer, all of one shape.
type Experts struct {
	Each []*FFN
	// TopK is the number of experts per token, or 0 if the config does not say.
	TopK int64
}

// Experts finds an MoE layer by a name such as model.layers.0.mlp.experts, whether its experts are stacked or separate
// modules.
func (c *Checkpoint) Experts(name string) (*Experts, error) {
	count, err := c.countExperts(name)
	if err != nil {
		return nil, err
	}
	if stated := c.Config.ExpertCount(); stated != 0 && stated != count {
		return nil, c.contradiction(name, fmt.Sprint(stated, " experts"), fmt.Sprint(count))
	}
	if err := c.checkTopK(count); err != nil {
		return nil, err
	}
	e := &Experts{TopK: c.Config.TopK()}
	var projections []*Layer
	for i := range count {
		f, err := c.FFN(fmt.Sprint(name, ".", i))
		if err != nil {
			return nil, err
		}
		e.Each, projections = append(e.Each, f), append(projections, f.Layers()...)
		if first := e.Each[0]; f.Hidden != first.Hidden || f.Inter != first.Inter {
			return nil, c.errorIn(name, fmt.Errorf("expert %d differs in shape from expert 0", i))
		}
	}
	return e, c.accountForBlock(name, projections)
}

// checkTopK checks the config's top-k against an expert count, where 0 means unknown.
func (c *Checkpoint) checkTopK(experts int64) error {
	if err := model.CheckTopK(c.Config.TopK(), experts); err != nil {
		return fmt.Errorf("%s: %w", c.Config.Path, err)
	}
	return nil
}

func (c *Checkpoint) countExperts(name string) (count int64, err error) {
	if down, found := c.projection(name, model.DownPart); found {
		l, err := c.describe(down, 0)
		if err != nil {
			return 0, err
		}
		count = l.stack
	}
	var known []string
	for _, ffn := range c.ffnNames() {
		layer, number := model.CutExpertNumber(ffn)
		if layer == name && number != "" {
			count++
		}
		if strings.HasSuffix(layer, "experts") {
			known = append(known, layer)
		}
	}
	if count == 0 {
		return 0, c.unknown("layer of experts", name, slices.Compact(known))
	}
	return count, nil
}
