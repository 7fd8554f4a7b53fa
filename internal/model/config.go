// Package model describes the linear layers of a language model's decoder: their names, shapes and formats, as a
// Hugging Face config.json gives them, and what one tensor-parallel shard holds of them.
// A field is read when it is needed, so a config fails only the workloads that use what it lacks.
package model

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/fp4bench/fp4bench/internal/fileio/hub"
)

// FileName is that of a model's config in its folder.
const FileName = "config.json"

// nestings lists the sub-configs in which a multimodal model describes its decoder, each with the prefix of the
// decoder's module names.
var nestings = []struct{ field, prefix string }{
	{"text_config", "model.language_model."}, {"llm_config", "language_model.model."}, {"language_config", "language.model."},
}

// Config is a model's config.json. Its errors do not name the file: the caller does.
type Config struct {
	Path, Name string
	// Files lists Path, and the files beside it that were read.
	Files []string
	// Notes lists the assumptions made so far where the file is silent. Warnings lists the places where a layer is
	// timed as something that it is not.
	Notes, Warnings []string

	// top is the whole file, and text is the decoder's config. They differ only in a multimodal model.
	top, text object
	// quantConfig is the quantization config. It has no fields if the model is not quantised.
	quantConfig    object
	quantConfigErr error
	// quantConfigSources lists the objects that quantConfig was merged from.
	quantConfigSources []object
	prefix             string
	modelType          string
}

// Read takes a config.json or the folder that holds one.
func Read(path string) (*Config, error) {
	if info, err := os.Stat(path); err == nil && info.IsDir() {
		path = filepath.Join(hub.Snapshot(path), FileName)
	}
	top, err := readObject(path)
	if err != nil {
		return nil, err
	}
	c, err := newConfig(top)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	c.Path, c.Name, c.Files = path, nameOf(path), []string{path}
	if filepath.Base(path) == FileName {
		c.quantConfigErr = cmp.Or(c.quantConfigErr, c.readSideFiles(filepath.Dir(path)))
	}
	return c, nil
}

// Absent stands in for the config of a folder that has only weights.
func Absent(folder string) *Config {
	c := &Config{Path: folder, Name: hub.Name(folder)}
	c.quantConfigErr = c.readSideFiles(folder)
	return c
}

func newConfig(top object) (*Config, error) {
	c := &Config{top: top, text: top, prefix: "model."}
	for _, nesting := range nestings {
		if top.has(nesting.field) {
			c.text, c.prefix = top.child(nesting.field), nesting.prefix
			if c.text.fields == nil {
				return nil, top.wrong(nesting.field, "an object")
			}
			break
		}
	}
	c.modelType = cmp.Or(c.text.word("model_type"), c.top.word("model_type"))
	if outer := c.top.word("model_type"); families[outer].nested != nil { // transformers ignores their decoders' own types
		c.modelType = outer
	}
	for field, place := range c.family().nested {
		if parent, name, _ := strings.Cut(place, "."); c.text.child(parent).has(name) {
			c.text.fields[field] = c.text.child(parent).fields[name]
		}
	}
	c.quantConfig, c.quantConfigErr = findQuantConfig(c.top, c.text)
	c.quantConfigSources = []object{c.quantConfig}
	if c.text.has("quantization_config") { // the decoder's own, in addition to the top-level one
		c.quantConfigSources = append(c.quantConfigSources, c.text.child("quantization_config"))
	}
	return c, nil
}

// nameOf names a model after its folder, or after its config file if that is not config.json.
func nameOf(path string) string {
	if base := filepath.Base(path); base != FileName {
		return strings.TrimSuffix(base, ".json")
	}
	return hub.Name(filepath.Dir(path))
}

// Type is the decoder's model_type without any _text suffix. It is empty in a hand-written config.
func (c *Config) Type() string { return strings.TrimSuffix(c.modelType, "_text") }

// family falls back to Llama's for an unknown model_type.
func (c *Config) family() family { return families[c.Type()] }

// Note adds to Notes, once.
func (c *Config) Note(format string, args ...any) { c.Notes = withLine(c.Notes, format, args...) }

// Warn adds to Warnings, once.
func (c *Config) Warn(format string, args ...any) { c.Warnings = withLine(c.Warnings, format, args...) }

// withLine appends a line unless it is there already. It never writes to the array, which copies of the Config share.
func withLine(lines []string, format string, args ...any) []string {
	if line := fmt.Sprintf(format, args...); !slices.Contains(lines, line) {
		return append(slices.Clip(lines), line)
	}
	return lines
}

// Count is the value of the first of these fields that is present, or 0 unless that is a positive integer.
func (c *Config) Count(names ...string) int64 {
	value, _ := c.text.number(c.text.firstOf(names...), 1)
	return value
}

// LayerCount is the number of the decoder's layers, or 0 if the config does not give it.
func (c *Config) LayerCount() int64 { return c.Count(layerCount) }

// ExpertCount is how many experts a layer has, or 0 if the config does not give it.
func (c *Config) ExpertCount() int64 { return c.Count(aliases["num_experts"]...) }

// TopK is the number of experts per token, or 0 if the config does not give it.
func (c *Config) TopK() int64 { return c.Count(aliases[expertsPerToken]...) }

// DType is "f16" or "bf16", or "" for a model that names neither.
func (c *Config) DType() string {
	name := cmp.Or(c.text.word("dtype"), c.text.word("torch_dtype"), c.top.word("dtype"), c.top.word("torch_dtype"))
	return map[string]string{"float16": "f16", "bfloat16": "bf16"}[name]
}
