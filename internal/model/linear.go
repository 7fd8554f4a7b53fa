package model

import (
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// Role is the part of a decoder layer that a matrix belongs to.
type Role string

// The roles.
const (
	Attention       Role = "attention"
	Indexer         Role = "indexer"
	Compressor      Role = "compressor"
	LinearAttention Role = "linear-attention"
	FFN             Role = "ffn"
	Router          Role = "router"
	Latent          Role = "latent"
	Expert          Role = "expert"
	Shared          Role = "shared"
	Other           Role = "other"
)

// Roles is in the order that tables show them.
var Roles = []Role{Attention, Indexer, Compressor, LinearAttention, FFN, Router, Latent, Expert, Shared, Other}

// roleNames is matched in order against a module's name within its decoder layer.
var roleNames = []struct {
	role    Role
	pattern *regexp.Regexp
}{
	{Router, regexp.MustCompile(`(^|\.)(gate|gate\.wg|router|router\.\w+|shared_expert_gate)$`)},
	{Shared, regexp.MustCompile(`shared?_(expert|mlp)`)},
	{Expert, regexp.MustCompile(`(^|\.)(experts\.|switch_mlp\.|(in|out)put_linear$|moe\.(gate|up|down)_proj$)`)},
	{Indexer, regexp.MustCompile(`indexer|index_[qk]_proj$`)},
	{Compressor, regexp.MustCompile(`compressor`)},
	{Latent, regexp.MustCompile(`latent_proj$`)},
	{LinearAttention, regexp.MustCompile(`linear_attn|mamba|mixer\.(in|out)_proj$`)},
	{Attention, regexp.MustCompile(`attn|attention|mixer\.[qkvo]_proj$`)},
	{FFN, regexp.MustCompile(`mlp|feed_forward|ffn|mixer\.(up|down)_proj$|^fc[12]$`)},
}

// split is how tensor parallelism shards a matrix: outputs is column-parallel, and inputs is row-parallel.
type split int

const (
	// unknownSplit is for an unrecognised name. The matrix is not sharded.
	unknownSplit split = iota
	// whole means replicated on every shard.
	whole
	outputs
	inputs
	// Attention is sharded by head. There may be fewer KV heads than shards.
	queryOutputs
	kvOutputs
	qkvOutputs
	headInputs
)

// part is which projection of its block a matrix is, and how it is sharded.
type part struct {
	name  string
	split split
}

// The parts that are named in more than one place.
const (
	GatePart   = "gate"
	UpPart     = "up"
	GateUpPart = "gate+up"
	DownPart   = "down"

	queryPart, keyPart, valuePart, qkvPart, outputPart = "q", "k", "v", "qkv", "output"
)

func partsNamed(names map[part]string) map[string]part {
	parts := map[string]part{}
	for p, spellings := range names {
		for name := range strings.FieldsSeq(spellings) {
			parts[name] = p
		}
	}
	return parts
}

var (
	attentionParts = partsNamed(map[part]string{
		{queryPart, queryOutputs}:     "q_proj wq",
		{keyPart, kvOutputs}:          "k_proj wk",
		{valuePart, kvOutputs}:        "v_proj wv",
		{qkvPart, qkvOutputs}:         "qkv_proj wqkv query_key_value c_attn W_pack",
		{outputPart, headInputs}:      "o_proj wo out_proj dense c_proj",
		{"output gate", queryOutputs}: "g_proj",
		{"q down", whole}:             "q_a_proj wq_a",
		{"q up", queryOutputs}:        "q_b_proj wq_b",
		{"kv down", whole}:            "kv_a_proj_with_mqa kv_proj wkv_a wkv",
		{"kv up", queryOutputs}:       "kv_b_proj wkv_b",
		{"output down", outputs}:      "o_a_proj wo_a",
		{"output up", inputs}:         "o_b_proj wo_b",
	})
	ffnParts = partsNamed(map[part]string{
		{GatePart, outputs}:   "gate_proj w1",
		{UpPart, outputs}:     "up_proj w3 fc1 c_fc dense_h_to_4h",
		{GateUpPart, outputs}: "gate_up_proj input_linear w13 shared_w13 w13_dn",
		{DownPart, inputs}:    "down_proj w2 fc2 c_proj dense_4h_to_h output_linear shared_w2 w2_md",
	})
)

// FFNPart tells from a name which projection of an FFN a matrix is. It returns "" for any other name.
func FFNPart(name string) string { return ffnParts[leafOf(name)].name }

// FFNPartNames lists the leaf module names of one FFN projection, such as gate_proj and w1.
func FFNPartNames(part string) []string {
	return slices.DeleteFunc(sortedKeys(ffnParts), func(leaf string) bool { return ffnParts[leaf].name != part })
}

func leafOf(name string) string { return name[strings.LastIndexByte(name, '.')+1:] }

// Linear is one linear layer, or the same projection of many experts.
type Linear struct {
	// Name is the module's name, without any expert index.
	Name string
	Role Role
	// Layer is the number of the decoder layer that holds it, or -1.
	Layer int64
	// K counts its inputs, and N its outputs.
	K, N int64
	Format
	// Experts is the number of experts that have this projection in this format, and TopK is the layer's experts per
	// token. Both are 0 outside routed experts. TopK is also 0 if the config does not give it.
	Experts, TopK int64

	part part
	// widthField names the config field that gave an FFN's unsharded width, if a single field did.
	widthField string
}

// layerNumber finds the layer in names such as model.layers.3.mlp and transformer.h.3.attn.
var layerNumber = regexp.MustCompile(`(?:^|\.)(?:layers?|h|blocks)\.(\d{1,9})\.`)

// NewLinear infers a matrix's role from its name alone, so it also works for unknown families.
func NewLinear(name string, k, n int64) Linear {
	l := Linear{Name: name, Role: Other, Layer: -1, K: k, N: n, Format: Unquantised}
	inner := leafOf(name)
	if at := layerNumber.FindStringSubmatchIndex(name); at != nil {
		l.Layer, _ = strconv.ParseInt(name[at[2]:at[3]], 10, 64) // it has only a few digits
		inner = name[at[1]:]
	}
	l.Role, l.part = classify(inner)
	return l
}

// LayerOf is the number of the decoder layer that a name lies in, or AnyLayer.
func LayerOf(name string) int64 { return NewLinear(name, 0, 0).Layer }

// OtherMatrix describes a bare parameter, whose name tells nothing of its role.
func OtherMatrix(name string, k, n int64) Linear {
	return Linear{Name: name, Role: Other, Layer: LayerOf(name), K: k, N: n, Format: Unquantised, part: part{name: leafOf(name)}}
}

func classify(inner string) (Role, part) {
	role, leaf := Other, leafOf(inner)
	for _, named := range roleNames {
		if named.pattern.MatchString(inner) {
			role = named.role
			break
		}
	}
	p, known := part{}, false
	switch role {
	case Attention:
		p, known = attentionParts[leaf]
	case FFN, Expert, Shared:
		p, known = ffnParts[leaf]
	case LinearAttention:
		p, known = part{leaf, inputs}, leaf == "out_proj"
		if strings.HasPrefix(leaf, "in_proj") {
			p.split, known = outputs, true
		}
	case Router, Indexer, Compressor, Latent:
		p, known = part{leaf, whole}, true
	}
	if !known {
		p = part{leaf, unknownSplit}
	}
	return role, p
}

// Weights is the number of weights, summed over all the experts.
func (l Linear) Weights() int64 { return l.K * l.N * max(l.Experts, 1) }

// Module is the name of the parent module.
func (l Linear) Module() string { return l.Name[:max(strings.LastIndexByte(l.Name, '.'), 0)] }

// FormatUnder is the layer's format under a value of --weights, which may be empty. A router keeps its own, and a chosen
// format has no act-order.
func (l Linear) FormatUnder(weights string) Format {
	f := l.Format
	if weights != "" && l.Role != Router {
		f = f.WithWeights(weights)
		f.ActOrder = false
	}
	// No library quantises Gemma 3n's small coefficient layers, whose K does not fill a block.
	if f.HasWholeBlocks() && l.Role == Other && l.K%f.Group != 0 {
		return Unquantised
	}
	return f
}
