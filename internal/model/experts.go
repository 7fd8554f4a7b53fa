package model

import (
	"fmt"
	"slices"
)

// ExpertLayer describes the MoE layers that share one shape and format.
type ExpertLayer struct {
	expertKind
	// Modules names the layers of this kind.
	Modules []string
}

type expertKind struct {
	Format
	Hidden, Inter, Experts, TopK int64
	Gated                        bool
	// Mixed says that some of the layer's matrices are not in Format.
	Mixed bool
}

// ExpertLayers lists each distinct MoE layer once.
func (m *Model) ExpertLayers() (all []ExpertLayer, _ error) {
	var modules []string
	kinds := map[string]*expertKind{}
	for _, l := range m.Linears {
		if l.Role != Expert {
			continue
		}
		if l.TopK == 0 {
			return nil, m.errNoTopK()
		}
		if kinds[l.Module()] == nil {
			kinds[l.Module()], modules = &expertKind{Format: l.Format, TopK: l.TopK}, append(modules, l.Module())
		}
		kinds[l.Module()].add(l)
	}
	for _, module := range modules {
		i := slices.IndexFunc(all, func(e ExpertLayer) bool { return e.expertKind == *kinds[module] })
		if i < 0 {
			i, all = len(all), append(all, ExpertLayer{expertKind: *kinds[module]})
		}
		all[i].Modules = append(all[i].Modules, module)
	}
	return all, nil
}

func (e *expertKind) add(l Linear) {
	e.Mixed = e.Mixed || l.Format != e.Format
	switch l.part.name {
	case GatePart, GateUpPart:
		e.Gated = true
	case DownPart:
		e.Hidden, e.Inter, e.Experts = l.N, l.K, e.Experts+l.Experts
	}
}

func (m *Model) errNoTopK() error {
	return fmt.Errorf("the model has experts, and %w", m.text.missing(expertsPerToken))
}

// CheckTopK refuses a top-k above the expert count, where a count of 0 means unknown.
func CheckTopK(topK, experts int64) error {
	if experts > 0 && topK > experts {
		return fmt.Errorf("a token is routed to %d experts, but there are only %d", topK, experts)
	}
	return nil
}
