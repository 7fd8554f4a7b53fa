package model

import (
	"encoding/json"
	"fmt"
	"go/ast"
	"slices"
	"strconv"
)

// aliases lists the names that a field has in different families.
var aliases = map[string][]string{
	"num_experts":         {"num_local_experts", "num_experts", "n_routed_experts", "moe_num_experts"},
	expertsPerToken:       {expertsPerToken, "top_k_experts", "num_experts_per_token", "experts_per_token", "moe_topk", "moe_top_k", "moe_k"},
	queryHeads:            {queryHeads, "n_head", "n_heads", "num_heads"},
	kvHeads:               {kvHeads, "num_attention_groups"},
	"share_expert_dim":    {"share_expert_dim", "share_expert_dims"},
	"decoder_sparse_step": {"decoder_sparse_step", "interleave_moe_layer_step"},
	"n_groups":            {"mamba_n_groups", "n_groups"},
	"layers_block_type":   {"layers_block_type", "layer_types", "hybrid_override_pattern"},
	"indexer_types":       {"indexer_types", "index_topk_pattern"},
}

// required reads a field that must be present and positive.
func (s *scope) required(field string) value {
	// transformers leaves a field out of text_config when it has the default value.
	if number, has := s.family().defaults[field]; has && s.text.prefix != "" && !s.text.has(field) {
		s.Note("%s is absent, so it is %d, the default for %s.", s.text.path(field), number, s.modelType)
		return value{number: number, field: field}
	}
	number, err := s.text.number(field, 1)
	s.fail(err)
	return value{number: number, field: field}
}

// optional reads a field that most families may leave out. It gives 0 if the field is absent or null.
func (s *scope) optional(field string) value {
	_, written := s.text.fields[field]
	switch {
	case !written && slices.Contains(s.family().required, field):
		return s.required(field)
	case !s.text.has(field):
		return value{}
	}
	number, err := s.text.number(field, 0)
	s.fail(err)
	return value{number: number, field: field}
}

// entries reads a list, or a string with one letter per layer.
func (s *scope) entries(field string) (all []any) {
	letters, isString := s.text.fields[field].(string)
	if !isString {
		return s.text.list(field)
	}
	for _, letter := range letters[:min(len(letters), maxLayers+1)] {
		all = append(all, string(letter))
	}
	return all
}

// entry returns the current layer's item of a list. The list may be longer than the decoder, as the extra items are for
// multi-token prediction layers.
func (s *scope) entry(field string) any {
	all := s.entries(field)
	switch {
	case !s.text.has(field):
		s.fail(s.text.missing(field))
	case s.layer >= int64(len(all)):
		s.fail(s.text.wrong(field, "a list with an entry for each layer"))
	default:
		return all[s.layer]
	}
	return nil
}

func (s *scope) each(field string) value {
	if s.text.list(field) == nil {
		return s.required(field)
	}
	number := s.entry(field)
	if !isWhole(number, 1) {
		s.fail(s.text.wrong(field, "a list of sizes"))
		return value{}
	}
	return value{number: int64(number.(float64)), field: field}
}

func (s *scope) isListed(field string) bool {
	layers, isList := s.text.fields[field].([]any)
	if text, isText := s.text.fields[field].(string); isText && len(text) < 8*maxLayers { // such as "3,4,5"
		isList = json.Unmarshal([]byte("["+text+"]"), &layers) == nil
	}
	if s.text.has(field) && !isList || len(layers) > maxLayers || slices.ContainsFunc(layers, func(item any) bool { return !isWhole(item, 0) }) {
		s.fail(s.text.wrong(field, "a list of layer numbers"))
		return false
	}
	return slices.Contains(layers, any(float64(s.layer)))
}

// override reads a field from the current layer's entry in per_layer_config, whose keys transformers pads with zeros.
func (s *scope) override(field string, otherwise ast.Expr) value {
	all := s.text.child("per_layer_config")
	for width := range len(strconv.Itoa(maxLayers)) {
		if own := all.child(fmt.Sprintf("%0*d", width+1, s.layer)); own.has(field) {
			number, err := own.number(field, 1)
			s.fail(err)
			return value{number: number, field: field}
		}
	}
	return s.evaluate(otherwise)
}
