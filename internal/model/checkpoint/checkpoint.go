// Package checkpoint reads the linear layers of a model's safetensors files, and converts them from each quantisation
// library's layout to that of package quant. docs/formats.md lists the layouts.
package checkpoint

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/agnivade/levenshtein"

	"github.com/fp4bench/fp4bench/internal/fileio/hub"
	"github.com/fp4bench/fp4bench/internal/model"
	"github.com/fp4bench/fp4bench/internal/model/safetensors"
)

// Checkpoint is an open model folder, of which only the config and the index have been read. A Checkpoint is not safe
// for concurrent use, but its layers are.
type Checkpoint struct {
	Config *model.Config

	path         string
	tensors      *safetensors.Folder
	quantization *model.Quantization
	// unapplied, if set, is why no layer's weights can be read: an unsupported config field, or an adapter.
	unapplied error
	// tensorNames is sorted.
	tensorNames func() []string
	// shapes is built on first use.
	shapes configShapes
}

// Open takes a model's folder, or one safetensors file or index in it.
func Open(path string) (*Checkpoint, error) {
	tensors, err := safetensors.OpenFolder(path)
	if err != nil {
		return nil, err
	}
	folder := hub.Snapshot(path)
	if info, err := os.Stat(folder); err == nil && !info.IsDir() {
		folder = filepath.Dir(folder)
	}
	config := model.Absent(folder)
	if _, err := os.Lstat(filepath.Join(folder, model.FileName)); !errors.Is(err, fs.ErrNotExist) {
		config, err = model.Read(folder)
		if err != nil {
			return nil, errors.Join(err, tensors.Close())
		}
	}
	quantization := config.Quantization()
	return &Checkpoint{
		Config: config, path: path, tensors: tensors, quantization: quantization, tensorNames: sync.OnceValue(tensors.Names),
		unapplied: cmp.Or(quantization.Unapplied(), checkNoAdapter(folder)),
	}, nil
}

// Use opens a checkpoint, calls use, and closes it.
func Use(path string, use func(*Checkpoint) error) (err error) {
	c, err := Open(path)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, c.Close()) }()
	return use(c)
}

// Close closes the files. The checkpoint's layers cannot be read afterwards.
func (c *Checkpoint) Close() error { return c.tensors.Close() }

// Files lists the config files, the index and the shards.
func (c *Checkpoint) Files() []string { return slices.Concat(c.Config.Files, c.tensors.Files()) }

// mainEndings are the name suffixes of a linear layer's main tensor, which holds its weights. Some belong to
// unsupported layouts.
var mainEndings = []string{".qweight", ".weight_packed", ".weight", "_blocks", ".blocks", ".B", ".q_weight", ".trellis", ".W_q", ".codes", "_weight"}

// moduleOf returns the module name for a layer's main tensor, and "" for any other tensor. Stacked experts are a bare
// parameter, whose name is also the module's.
func moduleOf(tensorName string) string {
	for _, ending := range mainEndings {
		if module, found := strings.CutSuffix(tensorName, ending); found {
			return module
		}
	}
	if model.FFNPart(tensorName) != "" {
		return tensorName
	}
	return ""
}

// modules lists the modules that may be linear layers, judged by name alone.
func (c *Checkpoint) modules() (all []string) {
	for _, name := range c.tensorNames() {
		if module := moduleOf(name); module != "" && !strings.Contains(module[strings.LastIndexByte(module, '.')+1:], "norm") {
			all = append(all, module)
		}
	}
	slices.Sort(all)
	return slices.Compact(all)
}

func (c *Checkpoint) hasModule(name string) bool {
	return c.tensors.Has(name) && moduleOf(name) == name ||
		slices.ContainsFunc(mainEndings, func(ending string) bool { return c.tensors.Has(name + ending) })
}

// Layer finds a linear layer by the name of its module or of its main tensor, and checks it against the config. A
// stacked expert is named as if the experts were separate modules: experts.3.down_proj.
func (c *Checkpoint) Layer(name string) (*Layer, error) {
	l, err := c.find(name)
	if err != nil {
		return nil, err
	}
	if l.unapplied != nil {
		return nil, c.errorIn(l.Name, l.unapplied)
	}
	if err := l.inspect(); err != nil {
		return nil, c.errorIn(l.Name, err)
	}
	if !l.IsQuantised() && l.stated.IsQuantised() && !c.hasQuantisedTensors() {
		return nil, c.contradiction(l.Name, l.stated.Describe(), "no layer is quantised")
	}
	if own, differs := c.configShapes().differs(l); differs {
		return nil, c.contradiction(l.Name, fmt.Sprintf("%dx%d", own.K, own.N), fmt.Sprintf("%dx%d", l.K, l.N))
	}
	return l, nil
}

func (c *Checkpoint) find(name string) (*Layer, error) {
	if stacked, _ := model.CutExpertNumber(name); !c.hasModule(name) && (c.tensors.Has(name) || c.tensors.Has(stacked)) {
		name = cmp.Or(moduleOf(name), name)
	}
	if c.hasModule(name) {
		l, err := c.describe(name, 0)
		if err == nil && l.stack > 0 {
			return nil, fmt.Errorf("%s: %s holds %d experts: name one, such as %s", c.path, name, l.stack, l.Name)
		}
		return l, err
	}
	if stacked, number := model.CutExpertNumber(name); c.hasModule(stacked) {
		expert, _ := strconv.ParseInt(number, 10, 64) // it has only a few digits
		return c.describe(stacked, expert)
	}
	return nil, c.unknown("linear layer", name, c.modules())
}

func (c *Checkpoint) errorIn(layer string, err error) error {
	return fmt.Errorf("%s: %s: %w", c.path, layer, err)
}

func (c *Checkpoint) contradiction(layer, said, found string) error {
	return c.errorIn(layer, contradiction(said, found))
}

func contradiction(said, found string) error {
	return fmt.Errorf("the config contradicts the tensors: it says %s, and they show %s", said, found)
}

func (c *Checkpoint) hasQuantisedTensors() bool {
	return slices.ContainsFunc(c.tensorNames(), func(name string) bool { return strings.Contains(name, "scale") || strings.HasSuffix(name, "absmax") })
}

// unknown is the error for a name that was not found. It suggests the names that contain the attempt, and then the
// nearest by edit distance.
func (c *Checkpoint) unknown(kind, attempt string, names []string) error {
	const shown, longestCompared = 5, 128
	if len(names) == 0 {
		return fmt.Errorf("%s holds no %s", c.path, kind)
	}
	clip := func(name string) string { return name[:min(len(name), longestCompared)] }
	distance := map[string]int{}
	for _, name := range names {
		if !strings.Contains(name, attempt) {
			distance[name] = levenshtein.ComputeDistance(clip(name), clip(attempt))
		}
	}
	slices.SortStableFunc(names, func(a, b string) int { return cmp.Or(distance[a]-distance[b], len(a)-len(b)) })
	near := strings.ReplaceAll(strings.Join(names[:min(len(names), shown)], ", "), "\n", `\n`)
	return fmt.Errorf("%s has no %s named %.200q\nthe nearest are %s", c.path, kind, attempt, near)
}
