package model

import (
	"regexp"
	"slices"
	"strings"
)

// otherPartName matches a multimodal model's towers and projectors, and multi-token prediction layers.
var otherPartName = regexp.MustCompile(`vision|visual|audio|image|video|speech|talker|token2wav|projector|connector|resampler|(^|\.)(mtp\w*|mlp1|vpm|vit)\.`)

// IsOutsideDecoder reports, from its name, whether a module belongs to another part of the model.
func IsOutsideDecoder(name string) bool { return otherPartName.MatchString(name) }

// CutExpertNumber turns experts.3.up_proj into experts.up_proj and 3. The number is empty for a name without one.
func CutExpertNumber(name string) (stacked, number string) {
	const word, mostDigits = "experts", 9
	before, after, _ := strings.Cut(name, word+".")
	number, rest, _ := strings.Cut(after, ".")
	if !isNumber(number) || len(number) > mostDigits {
		return name, ""
	}
	return strings.TrimSuffix(before+word+"."+rest, "."), number
}

func isNumber(word string) bool { return word != "" && strings.Trim(word, "0123456789") == "" }

// spelling is how some checkpoints name the modules that transformers renames as it loads them.
type spelling struct {
	// A quantization config uses the spelling if it matches sign and does not match veto.
	sign, veto *regexp.Regexp
	// pairs alternates a fragment of transformers' name with the checkpoint's. The first match wins.
	pairs []string
}

func (s spelling) isUsedIn(text string) bool {
	return s.sign != nil && s.sign.MatchString(text) && (s.veto == nil || !s.veto.MatchString(text))
}

// numberedProjection is w1, or a pattern such as w[123] or w\d.
const numberedProjection = `\bw([123]\b|[\[(]|\\d)`

var (
	deepSeekV4Word = regexp.MustCompile(`\b(attn|ffn|wkv|w[qo]_[ab])\b|` + numberedProjection)

	sparseBlockNames = spelling{sign: regexp.MustCompile(`block_sparse_moe`), pairs: []string{
		".mlp.experts.gate_proj", ".block_sparse_moe.experts.w1", ".mlp.experts.down_proj", ".block_sparse_moe.experts.w2",
		".mlp.experts.up_proj", ".block_sparse_moe.experts.w3",
	}}
	mixtralNames   = spelling{sign: regexp.MustCompile(numberedProjection), veto: regexp.MustCompile(`mlp.experts`), pairs: sparseBlockNames.pairs}
	miniMaxM3Names = spelling{sign: regexp.MustCompile(`block_sparse_moe|index_[qk]_proj`), pairs: slices.Concat(sparseBlockNames.pairs, []string{
		".mlp.shared_experts", ".block_sparse_moe.shared_experts", "indexer.q_proj", "index_q_proj", "indexer.k_proj", "index_k_proj",
	})}
	stepNames       = spelling{sign: regexp.MustCompile(`share_expert`), pairs: []string{"mlp.shared_experts", "share_expert"}}
	deepSeekV4Names = spelling{sign: deepSeekV4Word, veto: regexp.MustCompile(`\b(mlp|self_attn)\b`), pairs: []string{
		"model.layers", "layers", "self_attn", "attn", "mlp", "ffn",
		"compressor.indexer.kv_proj", "indexer.compressor.wkv", "compressor.indexer.gate_proj", "indexer.compressor.wgate",
		"compressor.indexer.scorer", "indexer", "compressor.indexer", "indexer", "compressor.gate_proj", "compressor.wgate",
		"q_a_proj", "wq_a", "q_b_proj", "wq_b", "kv_proj", "wkv", "o_a_proj", "wo_a", "o_b_proj", "wo_b",
		"gate_proj", "w1", "down_proj", "w2", "up_proj", "w3",
	}}
)

// respelling maps transformers' module names to the checkpoint's, which the quantization config uses.
func (c *Config) respelling() *strings.Replacer {
	text := strings.ReplaceAll(strings.Join(c.quantConfig.allTexts(), "\n"), `\.`, ".") // a regular expression's dots too
	var pairs []string
	for _, stored := range []string{"language_model.model.", "model.language_model.", "language_model.", "backbone.", "model."} {
		if strings.Contains(text, stored+"layers") {
			pairs = append(pairs, c.prefix, stored)
			break
		}
	}
	for _, s := range []spelling{c.family().storedNames, sparseBlockNames} {
		if s.isUsedIn(text) {
			pairs = append(pairs, s.pairs...)
		}
	}
	return strings.NewReplacer(pairs...)
}

// withinLayer is the part of a name after the layer index, without any expert index. It is empty for a name with no
// layer index.
func withinLayer(name string) string {
	stacked, _ := CutExpertNumber(name)
	if at := layerNumber.FindStringIndex(stacked); at != nil {
		return stacked[at[1]:]
	}
	return ""
}

// strayEntry finds a projection in the quantization config whose name matches no layer, so that its entry had no
// effect. Fused projections are skipped, as configs often list them beside their parts.
func (q *Quantization) strayEntry(linears []Linear) (entry string, found bool) {
	names, roles := map[string]bool{}, map[Role]bool{}
	for _, l := range linears {
		names[withinLayer(q.respell.Replace(l.Name))] = true
		roles[l.Role] = slices.Contains([]Role{Attention, FFN, Shared}, l.Role) || l.Role == Expert && q.Method != MLX
	}
	for _, entry := range q.quantConfig.allTexts() {
		if strings.ContainsAny(entry, regexSigns) || names[withinLayer(entry)] || IsOutsideDecoder(entry) {
			continue
		}
		l := NewLinear(entry, 0, 0)
		isProjection := l.part.split != unknownSplit && l.part.name != GateUpPart && l.part.name != qkvPart
		if isProjection && roles[l.Role] && l.Layer >= 0 && l.Layer < q.config.LayerCount() {
			return entry, true
		}
	}
	return "", false
}
