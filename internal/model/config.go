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

// nestings lists where a model with other parts describes its decoder, and how its modules' names then begin.
var nestings = []struct{ field, prefix string }{
	{"text_config", "model.language_model."}, {"llm_config", "language_model.model."}, {"language_config", "language.model."},
}

// Config is a model's config.json. Its errors leave it to the caller to name the file.
type Config struct {
	Path, Name string
	// Files lists Path, and the files beside it that were read.
	Files []string
	// Notes lists what was taken to hold of the fields read so far, where the file does not say.
	// Warnings lists where a layer is timed as something that it is not.
	Notes, Warnings []string

	// text describes the decoder. It is top, unless the model also has other parts.
	top, text object
	// settings says how the weights are quantised. It has no fields if they are not.
	settings    object
	settingsErr error
	// settingsSources lists the objects that settings was merged from.
	settingsSources []object
	prefix          string
	modelType       string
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
		c.settingsErr = c.readSideFiles(filepath.Dir(path))
	}
	return c, nil
}

// Absent stands in for the config of a folder that has only weights.
func Absent(folder string) *Config {
	c := &Config{Path: folder, Name: hub.Name(folder)}
	c.settingsErr = c.readSideFiles(folder)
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
	c.settings = findSettings(c.top, c.text)
	c.settingsSources = []object{c.settings}
	if c.text.has("quantization_config") { // a decoder's own, beside the whole model's
		c.settingsSources = append(c.settingsSources, c.text.child("quantization_config"))
	}
	return c, nil
}

// nameOf calls a model after its folder, or after its file if that was renamed.
func nameOf(path string) string {
	if base := filepath.Base(path); base != FileName {
		return strings.TrimSuffix(base, ".json")
	}
	return hub.Name(filepath.Dir(path))
}

// Type is the decoder's model_type, less any _text. It is empty in a config that was written by hand.
func (c *Config) Type() string { return strings.TrimSuffix(c.modelType, "_text") }

// family is Llama's for a type that is not known.
func (c *Config) family() family { return families[c.Type()] }

// Note adds to Notes, once.
func (c *Config) Note(format string, args ...any) { c.Notes = withLine(c.Notes, format, args...) }

// Warn adds to Warnings, once.
func (c *Config) Warn(format string, args ...any) { c.Warnings = withLine(c.Warnings, format, args...) }

// withLine leaves the lines of any copy of the config alone.
func withLine(lines []string, format string, args ...any) []string {
	if line := fmt.Sprintf(format, args...); !slices.Contains(lines, line) {
		return append(slices.Clip(lines), line)
	}
	return lines
}

// Count is the first of these fields that holds a count, or 0.
func (c *Config) Count(names ...string) int64 {
	value, _ := c.text.number(c.text.firstOf(names...), 1)
	return value
}

// LayerCount is the number of the decoder's layers, or 0 if the config does not give it.
func (c *Config) LayerCount() int64 { return c.Count(layerCount) }

// ExpertCount is how many experts a layer has, or 0 if the config does not give it.
func (c *Config) ExpertCount() int64 { return c.Count(aliases["num_experts"]...) }

// TopK is how many experts a token passes in a layer, or 0 if the config does not give it.
func (c *Config) TopK() int64 { return c.Count(aliases[expertsPerToken]...) }

// DType is "f16" or "bf16", or "" for a model that names neither.
func (c *Config) DType() string {
	name := cmp.Or(c.text.word("dtype"), c.text.word("torch_dtype"), c.top.word("dtype"), c.top.word("torch_dtype"))
	return map[string]string{"float16": "f16", "bfloat16": "bf16"}[name]
}
