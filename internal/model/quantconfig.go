package model

import (
	"cmp"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"strings"
)

// findQuantConfig looks where transformers, MLX and early compressed-tensors put the quantization config.
func findQuantConfig(top, text object) (object, error) {
	for _, field := range []string{"quantization_config", "quantization", "compression_config"} {
		for _, holder := range []object{top, text} {
			switch {
			case holder.child(field).fields != nil:
				return holder.child(field), nil
			case !isEmpty(holder.fields[field]):
				return object{}, holder.wrong(field, "an object")
			}
		}
	}
	return object{}, nil
}

// sideFiles lists the files beside config.json in which some libraries keep or repeat their quantization config.
var sideFiles = []struct{ name, method, under string }{
	{"hf_quant_config.json", ModelOpt, "quantization"},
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
		method, sideMethod := methodOf(c.quantConfig), cmp.Or(side.word("quant_method"), file.method)
		if method != "" && method != sideMethod && method != file.method {
			continue
		}
		c.Files, c.quantConfigSources = append(c.Files, path), append(c.quantConfigSources, sources...)
		if err := c.mergeQuantConfig(side, file.method); err != nil {
			return err
		}
	}
	return nil
}

func (c *Config) mergeQuantConfig(side object, method string) error {
	own := c.quantConfig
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
	c.quantConfig = own
	return nil
}

// methodOf is empty for a model that is not quantised.
func methodOf(quantConfig object) string {
	method := quantConfig.word("quant_method")
	switch {
	case len(quantConfig.fields) == 0:
		return ""
	case quantConfig.has("quant_algo") || strings.HasPrefix(method, ModelOpt):
		return ModelOpt
	case quantConfig.has("config_groups"):
		return CompressedTensors
	case method == "" && (quantConfig.has("load_in_4bit") || quantConfig.has("load_in_8bit")):
		return BitsAndBytes
	case method == "" && (quantConfig.has("desc_act") || quantConfig.has("checkpoint_format")): // as early AutoGPTQ wrote them
		return GPTQ
	case method == "" && quantConfig.has("zero_point"):
		return AWQ
	case method == "":
		return MLX
	}
	return method
}
