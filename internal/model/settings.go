package model

import (
	"cmp"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"strings"
)

// findSettings looks where transformers, MLX and the first compressed-tensors put them.
func findSettings(top, text object) object {
	for _, field := range []string{"quantization_config", "quantization", "compression_config"} {
		for _, holder := range []object{top, text} {
			if holder.has(field) {
				return holder.child(field)
			}
		}
	}
	return object{}
}

// sideFiles lists the files in which some libraries repeat their settings, or alone keep them.
var sideFiles = []struct{ name, method, under string }{
	{"hf_quant_config.json", modelOpt, "quantization"},
	{"quantize_config.json", GPTQ, ""},
	{"quant_config.json", AWQ, ""},
}

// readSideFiles fills in what config.json leaves out. A file of another method is a leftover, which loaders ignore too.
func (c *Config) readSideFiles(folder string) error {
	for _, file := range sideFiles {
		path := filepath.Join(folder, file.name)
		if _, err := os.Stat(path); err != nil {
			continue
		}
		whole, err := readObject(path)
		if err != nil {
			return err
		}
		whole.prefix = file.name + "'s "
		side, sources := whole, []object{whole}
		if whole.has(file.under) {
			side = whole.child(file.under)
			delete(whole.fields, file.under)
			sources = append(sources, side)
		}
		method, sideMethod := methodOf(c.settings), cmp.Or(side.word("quant_method"), file.method)
		if method != "" && method != sideMethod && method != file.method {
			continue
		}
		c.Files, c.settingsSources = append(c.Files, path), append(c.settingsSources, sources...)
		if err := c.mergeSettings(side, file.method); err != nil {
			return err
		}
	}
	return nil
}

func (c *Config) mergeSettings(side object, method string) error {
	own := c.settings
	for _, field := range []string{"bits", "group_size", "checkpoint_format", "format", "quant_algo"} {
		if own.has(field) && side.has(field) && own.word(field) != side.word(field) {
			return fmt.Errorf("%s is %.40s, but %s is %.40s", own.path(field), own.word(field), side.path(field), side.word(field))
		}
	}
	fields := map[string]any{"quant_method": method}
	maps.Copy(fields, side.fields)
	for name, value := range own.fields {
		if value != nil {
			fields[name] = value
		}
	}
	if own.fields == nil {
		own = side
	} else {
		own.text = fmt.Appendf(nil, "[%s,%s]", own.text, side.text)
	}
	own.fields = fields
	c.settings = own
	return nil
}

// methodOf is empty for a model that is not quantised.
func methodOf(settings object) string {
	method := settings.word("quant_method")
	switch {
	case len(settings.fields) == 0:
		return ""
	case settings.has("quant_algo") || strings.HasPrefix(method, modelOpt):
		return modelOpt
	case settings.has("config_groups"):
		return CompressedTensors
	case method == "" && (settings.has("load_in_4bit") || settings.has("load_in_8bit")):
		return BitsAndBytes
	case method == "" && (settings.has("desc_act") || settings.has("checkpoint_format")): // as early AutoGPTQ wrote them
		return GPTQ
	case method == "" && settings.has("zero_point"):
		return AWQ
	case method == "":
		return MLX
	}
	return method
}
