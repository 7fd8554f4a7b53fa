// Package mutate damages files in seeded ways, for the tests of their readers.
package mutate

import (
	"encoding/json"
	"maps"
	"math/rand/v2"
	"slices"
)

// Mutator gives the same damage for the same seed.
type Mutator struct{ *rand.Rand }

// New starts from a seed.
func New(seed uint64) Mutator { return Mutator{rand.New(rand.NewPCG(seed, 0))} }

// Bytes is a copy that is cut short, or has a few bytes changed.
func (m Mutator) Bytes(data []byte) []byte {
	if m.IntN(4) == 0 {
		return slices.Clone(data[:m.IntN(len(data))])
	}
	data = slices.Clone(data)
	for range 1 + m.IntN(3) {
		data[m.IntN(len(data))] = byte(m.Uint32())
	}
	return data
}

var oddValues = []any{
	nil, true, false, -1, 0, 1, 2, 3, 7, 0.5, 1 << 20, int64(1) << 31, int64(1) << 62, 1e300,
	"", "x", "re:(", "*[", "../x", "/x", "U8", "I32", "I8", "F32", "F8_E4M3",
	[]any{}, []any{0}, []any{1, 0}, []any{0, 0, 0}, []any{"x", nil}, map[string]any{}, map[string]any{"bits": 0},
}

// JSON drops or replaces a few values. The text mostly stays valid, to reach the checks behind the parser.
func (m Mutator) JSON(text []byte) []byte {
	var tree any
	if json.Unmarshal(text, &tree) != nil || m.IntN(8) == 0 {
		return m.Bytes(text)
	}
	for range 1 + m.IntN(2) {
		tree = m.changed(tree, true)
	}
	text, _ = json.Marshal(tree) // it holds only what JSON can
	return text
}

// changed returns a damaged copy of the node.
func (m Mutator) changed(node any, isRoot bool) any {
	descends := isRoot || m.IntN(8) > 0
	switch node := node.(type) {
	case map[string]any:
		if descends && len(node) > 0 {
			node = maps.Clone(node)
			key := slices.Sorted(maps.Keys(node))[m.IntN(len(node))]
			node[key] = m.changed(node[key], false)
			if m.IntN(8) == 0 {
				delete(node, key)
			}
			return node
		}
	case []any:
		if descends && len(node) > 0 {
			node = slices.Clone(node)
			i := m.IntN(len(node))
			node[i] = m.changed(node[i], false)
			return node
		}
	}
	return oddValues[m.IntN(len(oddValues))]
}
