package checkpoint

import (
	"errors"
	"fmt"
	"path/filepath"
	"strings"

	"github.com/fp4bench/fp4bench/internal/model"
	"github.com/fp4bench/fp4bench/internal/model/safetensors"
)

// ReadModel describes a model from its safetensors headers, or from its config if there are no weights. Given the path
// of a config file, it reads only the config.
func ReadModel(path string) (m *model.Model, err error) {
	if strings.EqualFold(filepath.Ext(path), ".json") && !strings.HasSuffix(path, ".index.json") {
		return modelOfConfig(path)
	}
	err = Use(path, func(c *Checkpoint) error {
		m, err = c.Model()
		if err != nil && c.Config.Files != nil {
			return fmt.Errorf("%w\nto go by the config alone, name %s", err, c.Config.Path)
		}
		return err
	})
	if errors.Is(err, safetensors.ErrNoWeights) {
		return modelOfConfig(path)
	}
	return m, err
}

func modelOfConfig(path string) (*model.Model, error) {
	config, err := model.Read(path)
	if err != nil {
		return nil, err
	}
	config.Note("Shapes and formats are the config's.")
	m, err := config.Model()
	if err != nil {
		return nil, fmt.Errorf("%s: %w", config.Path, err)
	}
	return m, nil
}
