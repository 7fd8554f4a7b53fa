package model

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
)

// Listing is what `model --list` shows. docs/models.md gives its fields.
type Listing struct {
	Name   string  `json:"name"`
	TP     int64   `json:"tp"`
	Layers []Entry `json:"layers"`
	Footprint
	Notes []string `json:"notes,omitempty"`
}

// Extent is the inputs and the outputs of a matrix.
type Extent struct {
	K int64 `json:"k,omitempty"`
	N int64 `json:"n,omitempty"`
}

// Entry is a set of linear layers that differ only in their indices.
type Entry struct {
	Name string `json:"name"`
	Role Role   `json:"role"`
	// Extent is zero in an entry for whole experts, which has Up (fused with any gate) and Down instead.
	Extent
	Up      Extent `json:"up,omitzero"`
	Down    Extent `json:"down,omitzero"`
	Gated   bool   `json:"gated,omitempty"`
	Experts int64  `json:"experts,omitempty"`
	TopK    int64  `json:"top_k,omitempty"`
	Format
	// Weights is the number of weights in one instance.
	Weights int64 `json:"weights"`
	Count   int64 `json:"count"`
	// Layers lists the decoder layers that have the entry, such as 0-2,5.
	Layers string `json:"layers,omitempty"`
}

// pattern replaces each index in a name with *.
func pattern(name string) string {
	words := strings.Split(name, ".")
	for i, word := range words {
		if isNumber(word) {
			words[i] = "*"
		}
	}
	return strings.Join(words, ".")
}

// List has each kind of layer once, unfused, as one of tp shards holds it.
func (m *Model) List(tp int64) (Listing, error) { return m.ListAs(tp, "") }

// ListAs is List under a value of --weights, which may be empty.
func (m Model) ListAs(tp int64, weights string) (Listing, error) {
	if m.FormatErr != nil && weights == "" {
		return Listing{}, m.FormatErr
	}
	if weights != "" {
		m.Note("The layers are listed as --weights %s makes them.", weights)
		m.Linears = slices.Clone(m.Linears)
		for i, l := range m.Linears {
			m.Linears[i].Format = l.FormatUnder(weights)
		}
		m.mergeExperts()
	}
	shard, err := m.Shard(tp)
	if err != nil {
		return Listing{}, err
	}
	footprint := shard.Footprint(tp, weights == "")
	shard.Note("Routers are listed. Embeddings and lm_head are not, and nor are any vision or audio towers.")
	return Listing{Name: m.Name, TP: tp, Layers: shard.entries(), Footprint: footprint, Notes: shard.Notes}, nil
}

// mergeExperts joins the experts of a layer that differed only in the formats that they no longer have.
func (m *Model) mergeExperts() {
	var merged []Linear
	indexOf := map[Linear]int{}
	for _, l := range m.Linears {
		kind := l
		kind.Experts = 0
		if i, seen := indexOf[kind]; seen && l.Role == Expert {
			merged[i].Experts += l.Experts
		} else {
			indexOf[kind], merged = len(merged), append(merged, l)
		}
	}
	m.Linears = merged
}

func (m *Model) entries() (all []Entry) {
	linears := slices.Clone(m.Linears)
	slices.SortStableFunc(linears, func(a, b Linear) int { return cmp.Or(inExecutionOrder(a, b), cmp.Compare(a.Layer, b.Layer)) })
	for i, l := range linears {
		linears[i].Format = l.WithActivations(l.ActQuant)
	}
	experts := map[string][]Linear{}
	for _, l := range linears {
		if l.Role == Expert {
			experts[l.Module()] = append(experts[l.Module()], l)
		}
	}
	indexOf, layersOf := map[Entry]int{}, map[int][]int64{}
	add := func(e Entry, layer int64) {
		if _, seen := indexOf[e]; !seen {
			indexOf[e], all = len(all), append(all, e)
		}
		all[indexOf[e]].Count++
		if layer >= 0 {
			layersOf[indexOf[e]] = append(layersOf[indexOf[e]], layer)
		}
	}
	for _, l := range linears {
		if l.Role != Expert {
			add(l.entry(), l.Layer)
			continue
		}
		for _, e := range expertEntries(experts[l.Module()]) {
			add(e, l.Layer)
		}
		delete(experts, l.Module())
	}
	for i := range all {
		all[i].Layers = ranges(layersOf[i])
	}
	return all
}

func (l Linear) entry() Entry {
	name := l.Name
	if l.Role == Expert {
		name = l.Module() + ".*." + leafOf(l.Name)
	}
	return Entry{Name: pattern(name), Role: l.Role, Extent: Extent{l.K, l.N}, Experts: l.Experts, TopK: l.TopK, Format: l.Format, Weights: l.Weights()}
}

// expertEntries merges a layer's expert projections into one entry if they agree in format and expert count. Otherwise
// each projection gets an entry.
func expertEntries(projections []Linear) (apart []Entry) {
	var together Entry
	alike := true
	for i, l := range projections {
		apart = append(apart, l.entry())
		if i == 0 {
			together = Entry{Name: pattern(l.Module()), Role: Expert, Experts: l.Experts, TopK: l.TopK, Format: l.Format}
		}
		together.Weights += l.Weights()
		together.Gated = together.Gated || l.part.name == GatePart || l.part.name == GateUpPart
		side := &together.Up
		if l.part.name == DownPart {
			side = &together.Down
		}
		repeated := i > 0 && projections[i-1].Name == l.Name
		alike = alike && !repeated && l.Format == together.Format && l.Experts == together.Experts && l.part.split != unknownSplit
		*side = Extent{l.K, side.N + l.N}
	}
	if alike && len(apart) > 1 {
		return []Entry{together}
	}
	return apart
}

// ranges writes numbers as 0-2,5.
func ranges(numbers []int64) string {
	numbers = slices.Compact(slices.Sorted(slices.Values(numbers)))
	var runs []string
	for first := 0; first < len(numbers); {
		last := first
		for last+1 < len(numbers) && numbers[last+1] == numbers[last]+1 {
			last++
		}
		run := fmt.Sprint(numbers[first])
		if last > first {
			run += fmt.Sprint("-", numbers[last])
		}
		runs, first = append(runs, run), last+1
	}
	return strings.Join(runs, ",")
}
