package model

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
)

// Projection is a matrix as a serving engine runs it, with q, k and v fused, and gate and up fused. It runs Calls times
// per token.
type Projection struct {
	Name string
	Role Role
	K, N int64
	Format
	Calls int64
}

// fusedParts lists the projections that share an input, in the order that they are concatenated.
var fusedParts = [][]string{{queryPart, keyPart, valuePart}, {GatePart, UpPart}}

// partOrder is the execution order within a layer.
var partOrder = []string{
	"q down", "q up", queryPart, keyPart, valuePart, qkvPart, "kv down", "kv up", "output gate", outputPart, "output down", "output up",
	GatePart, UpPart, GateUpPart, DownPart,
}

func inExecutionOrder(a, b Linear) int {
	return cmp.Or(
		cmp.Compare(slices.Index(Roles, a.Role), slices.Index(Roles, b.Role)),
		cmp.Compare(slices.Index(partOrder, a.part.name), slices.Index(partOrder, b.part.name)),
	)
}

// title is a short name for the matrix, the same in every layer.
func (l Linear) title() string {
	switch l.Role {
	case Attention, FFN:
		return l.part.name
	case Router:
		if l.part.name == "shared_expert_gate" {
			return "shared expert's gate"
		}
		return string(Router)
	case Other:
		return strings.TrimSuffix(leafOf(strings.TrimSuffix(pattern(l.Name), ".*")), "_proj")
	}
	return string(l.Role) + " " + l.part.name
}

// Projections lists each kind of matrix once, except those of routed experts: ExpertLayers has them.
func (m *Model) Projections() (all []Projection) {
	indexOf := map[Projection]int{}
	for _, l := range fuse(m.unrouted()) {
		p := Projection{Name: l.title(), Role: l.Role, K: l.K, N: l.N, Format: l.Format}
		if _, seen := indexOf[p]; !seen {
			indexOf[p], all = len(all), append(all, p)
		}
		all[indexOf[p]].Calls++
	}
	return all
}

// unrouted returns the linear layers that every token runs, in execution order.
func (m *Model) unrouted() []Linear {
	linears := slices.DeleteFunc(slices.Clone(m.Linears), func(l Linear) bool { return l.Role == Expert })
	slices.SortStableFunc(linears, inExecutionOrder)
	return linears
}

// fuse concatenates the matrices of a block that share an input and a format.
func fuse(linears []Linear) (fused []Linear) {
	type key struct {
		module string
		set    int
		k      int64
		format Format
	}
	indexOf := map[key]int{}
	for _, l := range linears {
		set := slices.IndexFunc(fusedParts, func(parts []string) bool { return slices.Contains(parts, l.part.name) })
		together := key{l.Module(), set, l.K, l.Format}
		i, seen := indexOf[together]
		if set < 0 || !seen {
			indexOf[together], fused = len(fused), append(fused, l)
			continue
		}
		fused[i].N += l.N
		fused[i].part.name = strings.Replace(fused[i].part.name+"+"+l.part.name, "q+k+v", qkvPart, 1)
	}
	return fused
}

// GatedFFN is a gated feed-forward block, which runs Calls times per token.
type GatedFFN struct {
	Name                 string
	Hidden, Inter, Calls int64
	// Field names the unsharded Inter in messages.
	Field string
}

// FFNRoles are the roles of the layers that GatedFFNs needs.
var FFNRoles = []Role{FFN, Shared}

// GatedFFNs lists each kind of dense or shared FFN once.
func (m *Model) GatedFFNs() (all []GatedFFN, err error) {
	gated, indexOf := map[string]bool{}, map[GatedFFN]int{}
	for _, l := range m.unrouted() {
		if l.part.name == GatePart || l.part.name == GateUpPart {
			gated[l.Module()] = true
		}
		if l.part.name != DownPart {
			continue
		}
		if !gated[l.Module()] {
			return nil, fmt.Errorf("%s has no gate: time its projections with gemv", l.Module())
		}
		f := GatedFFN{Name: strings.TrimSuffix(l.title(), DownPart) + "FFN", Hidden: l.N, Inter: l.K, Field: l.widthName()}
		if _, seen := indexOf[f]; !seen {
			indexOf[f], all = len(all), append(all, f)
		}
		all[indexOf[f]].Calls++
	}
	return all, nil
}
