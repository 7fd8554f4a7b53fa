package model

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/fp4bench/fp4bench/internal/quant"
	"github.com/fp4bench/fp4bench/internal/tensor"
)

// valueBytes is the size of an activation, a cached key or value, and a weight that is not quantised.
const valueBytes = 2

// Footprint is what one shard of a model keeps in memory. A field is zero if the model's files do not tell.
type Footprint struct {
	// WeightBytes includes scales, embeddings and the head.
	WeightBytes     int64 `json:"weight_bytes,omitempty"`
	KVBytesPerToken int64 `json:"kv_bytes_per_token,omitempty"`
	Head            Head  `json:"head,omitzero"`
}

// Head is the LM head.
type Head struct {
	Extent
	Format
	// Tied says that its weights are the embedding's.
	Tied bool `json:"tied,omitempty"`
}

// Stored describes a model's tensors, beyond its linear layers' shapes.
type Stored struct {
	Head Head
	// VocabularyBytes is the embeddings and the head, which shards divide. Each shard holds all of OtherBytes.
	VocabularyBytes, OtherBytes float64
	// LayerScale is the bytes of the linear layers' tensors over their LayerBytes, as each library has its own layout.
	LayerScale float64
}

// bytes is the size of a matrix in the format, with its scales and zero points.
func (f Format) bytes(k, n int64) float64 {
	codes := float64(k) * float64(n) * float64(f.Bits) / 8
	groups := float64(n)
	if f.Group != WholeRow {
		groups *= float64(tensor.CeilDiv(k, cmp.Or(f.Group, UsualGroup)))
	}
	switch {
	case !f.IsQuantised():
		return codes
	case f.Kind == Integer:
		return codes + groups*(valueBytes+float64(f.Bits)/8)
	case slices.Contains(quant.WeightFormats(), f.Kind):
		return float64(tensor.TotalBytes(quant.Scheme{Weights: quant.Format(f.Kind)}.Shape(k, n).Tensors()...))
	}
	return codes + groups*float64(tensor.F32.Size())
}

// LayerBytes is the size of the linear layers, with all their experts.
func (m *Model) LayerBytes() (total float64) {
	for _, l := range m.Linears {
		total += l.bytes(l.K, l.N) * float64(max(l.Experts, 1))
	}
	return total
}

// Footprint is that of a model that is one of tp shards. ownFormats is false if its layers were given other formats than
// its files have.
func (m *Model) Footprint(tp int64, ownFormats bool) Footprint {
	f, stored := Footprint{KVBytesPerToken: m.cachedValues() * valueBytes}, m.Stored
	if stored == nil {
		stored = m.statedTensors()
	}
	if stored == nil {
		m.Note("The size of the weights and of the LM head is not known, as %v.", m.text.missing(vocabularySize))
		return f
	}
	layers := m.LayerBytes()
	if ownFormats {
		layers *= stored.LayerScale
	}
	const most = 1 << 62
	f.WeightBytes = int64(min(math.Round(layers+stored.VocabularyBytes/float64(tp)+stored.OtherBytes), most))
	f.Head = stored.Head
	f.Head.N = tensor.CeilDiv(f.Head.N, tp)
	return f
}

// TiesEmbeddings is true by default, as transformers 4 writes tie_word_embeddings only where it is false.
func (c *Config) TiesEmbeddings() bool {
	const field = "tie_word_embeddings"
	text, top := c.text.word(field), c.top.word(field)
	return text == "true" || top == "true" || text == "" && top == ""
}

// statedTensors is what the config implies. It is nil without the size of the vocabulary.
func (m *Model) statedTensors() *Stored {
	hidden, words := m.Count(hiddenSize), m.Count(vocabularySize)
	if hidden == 0 || words == 0 {
		return nil
	}
	head, embedding := Head{Extent{hidden, words}, Unquantised, m.TiesEmbeddings()}, Unquantised
	q := m.Quantization()
	if q.Method == MLX {
		embedding = q.FormatOf(m.prefix + "embed_tokens")
	}
	perLayer := m.Count("hidden_size_per_layer_input") * m.LayerCount()
	bytes := embedding.bytes(hidden, words) + embedding.bytes(perLayer, m.Count("vocab_size_per_layer_input"))
	if head.Format = embedding; !head.Tied {
		head.Format = q.headFormat()
		bytes += head.bytes(hidden, words)
	}
	const normsInALayer = 2
	return &Stored{Head: head, VocabularyBytes: bytes, OtherBytes: float64(normsInALayer * m.LayerCount() * hidden * valueBytes), LayerScale: 1}
}

// headFormat is 16 bits unless the config asks for more: only MLX quantises the head by default.
func (q *Quantization) headFormat() Format {
	const head = "lm_head"
	named := slices.ContainsFunc(q.quantConfig.allTexts(), func(text string) bool { return strings.Contains(text, head) })
	targeted := (q.Method == CompressedTensors || q.Method == ModelOpt) && named && q.Of("language_model."+head).IsQuantised()
	if q.Method == MLX || q.Setting(head) == "true" || targeted {
		return q.FormatOf(head)
	}
	return Unquantised
}

// cachedValues counts what a token adds to the KV cache. A sliding window's layer counts in full.
func (m *Model) cachedValues() (total int64) {
	widths, layers := map[string]map[string]int64{}, map[string]int64{}
	for _, l := range m.Linears {
		switch {
		case l.Role == Compressor:
			m.Note("The size of the KV cache is not known, as the model compresses it along the sequence.")
			return 0
		case l.Role == Indexer && slices.Contains([]string{"wk", "k_proj", "index_k_proj"}, l.part.name):
			total += l.N
		case l.Role == Attention:
			if widths[l.Module()] == nil {
				widths[l.Module()], layers[l.Module()] = map[string]int64{}, l.Layer
			}
			widths[l.Module()][l.part.name] = l.N
			if l.part.name == outputPart {
				widths[l.Module()][outputPart] = l.K
			}
		}
	}
	for module, width := range widths {
		if !m.cachesKeys(layers[module], width) {
			continue
		}
		total += width["kv down"] + width[keyPart] + cmp.Or(width[valuePart], width[keyPart])
		if width[qkvPart] > 0 { // the queries are as wide as the output projection's input
			total += max(width[qkvPart]-width[outputPart], 0)
		}
	}
	return total
}

// cachesKeys is false for a layer that shares another's cache, and for linear attention under attention's module names.
func (m *Model) cachesKeys(layer int64, parts map[string]int64) bool {
	config, kinds := m.Config, m.text.list("layer_types")
	if layer >= 0 && layer < int64(len(kinds)) && strings.Contains(fmt.Sprint(kinds[layer]), "linear") || parts["b_proj"]+parts["output_gate"] > 0 {
		return false
	}
	s := scope{Config: &config, layer: layer}
	return s.holds("ownKeys") || s.err != nil
}

// AllReduceBytes is the size of the partial sums that tensor parallelism reduces for one token: one vector after each
// layer's attention, one after its dense FFN, and one after its routed and shared experts together.
func (m *Model) AllReduceBytes() (total int64) {
	type block struct {
		layer int64
		role  Role
	}
	widths := map[block]int64{}
	for _, l := range m.Linears {
		if l.part.split == inputs || l.part.split == headInputs {
			b := block{l.Layer, l.Role}
			if l.Role == Shared {
				b.role = Expert
			}
			widths[b] = max(widths[b], l.N)
		}
	}
	for _, width := range widths {
		total += width * valueBytes
	}
	return total
}
