// Package userkernel turns a user's kernel into a variant: CUDA source, PTX, a cubin, a
// shared library or a Python file.
package userkernel

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"go/ast"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/fp4bench/fp4bench/internal/fileio/textfile"
	"github.com/fp4bench/fp4bench/internal/result"
	"github.com/fp4bench/fp4bench/internal/workload"
)

const (
	// sidecar is the suffix of a separate file of directives, as in mine.cubin.fp4bench.
	sidecar = ".fp4bench"

	scaleLayout = "scale-layout"

	maxFileMiB      = 256
	maxDirectiveLen = 1000
)

// The kinds of kernel file.
const source, ptx, cubin, library, script = ".cu", ".ptx", ".cubin", ".so", ".py"

var (
	commonKeys = []string{
		"workload", "name", "requires", "sweep", "in-place", "workspace", "zeroed", "precision", "tolerance", "deterministic", "batch-invariant", "recipe", scaleLayout,
	}
	yesOrNoKeys = []string{"in-place", "deterministic", "batch-invariant"}
	launchKeys  = []string{"entry", "args", "grid", "block", "shared"}
	libraryKeys = []string{"args", "prepare-args", "prepared"}
	// mostExpressions has each directive that takes expressions, with how many it allows.
	mostExpressions = map[string]int{
		"requires": 16, "args": 256, "prepare-args": 256, "zeroed": 16, "grid": 3, "block": 3, "shared": 1, "workspace": 1, "prepared": 1,
	}

	directiveLine = regexp.MustCompile(`^[\s/*#]*fp4bench\s+([\w-]+)\s*:(.*?)(?://.*|\*/\s*)?$`)
	validName     = regexp.MustCompile(`^[A-Za-z0-9][\w.+-]{0,39}$`)
)

// Kernel is a kernel file with its directives, the `fp4bench KEY: VALUE` lines.
type Kernel struct {
	Path       string
	Directives map[string]string
	Sweeps     []Sweep
	// Precision has the words of its directive and of --precision, sorted.
	Precision []string
	// Options are the compiler's -I and -D, for source.
	Options []string
	// SHA256 is the hash of the file.
	SHA256 string
	// Definition is set if its workload is a custom one.
	Definition *workload.Definition
	// Builtin is Reference or Compiled if it is that workload's own reference, and no file of a kernel.
	Builtin string
	// Library is set in a peer. An optional one, which `--peer all` added, may skip every case.
	Library  Library
	optional bool
}

// The built-in variants of a custom workload.
const (
	Reference = "reference"
	Compiled  = "compiled"
)

var builtinConfigs = map[string]string{Reference: "eager PyTorch", Compiled: "torch.compile"}

// BuiltinOf is a custom workload's reference as a kernel, which runs in a worker as any Python does.
func BuiltinOf(d *workload.Definition, name string) Group {
	return Group{{Path: d.Path, Directives: map[string]string{"workload": d.Name, "name": name}, Definition: d, Builtin: name}}
}

// Read parses the directives in the kernel's sidecar file, or else in its comments.
func Read(path string, options []string) (Kernel, error) {
	k := Kernel{Path: filepath.Clean(path), Directives: map[string]string{}}
	if !slices.Contains([]string{source, ptx, cubin, library, script}, k.kind()) {
		return k, fmt.Errorf("--kernel %q: the name must end in .py, .cu, .ptx, .cubin or .so", path)
	}
	info, err := os.Stat(path)
	switch {
	case err != nil:
		return k, fmt.Errorf("--kernel %s: %w", path, errors.Unwrap(err))
	case !info.Mode().IsRegular() || info.Size() == 0:
		return k, fmt.Errorf("--kernel %s: it is empty, or not a plain file", path)
	case k.kind() == source:
		k.Options = options
	}
	k.SHA256, err = hashFile(path)
	if err != nil {
		return k, fmt.Errorf("--kernel %s: %w", path, errors.Unwrap(err))
	}
	holder := path + sidecar
	if _, err := os.Stat(holder); errors.Is(err, fs.ErrNotExist) && k.kind() != cubin && k.kind() != library {
		holder = path
	} else if err != nil {
		return k, fmt.Errorf("--kernel %s: a binary needs its directives in %s\n`fp4bench template WORKLOAD` shows some", path, holder)
	}
	lines, err := textfile.ReadLines(holder, maxFileMiB)
	if err != nil {
		return k, err
	}
	err = k.parse(holder, lines)
	return k, err
}

func (k *Kernel) parse(holder string, lines []string) error {
	for i, line := range lines {
		if match := directiveLine.FindStringSubmatch(line); match != nil {
			if err := k.add(match[1], strings.TrimSpace(match[2])); err != nil {
				return fmt.Errorf("%s:%d: %w", holder, i+1, err)
			}
		}
	}
	if err := k.complete(); err != nil {
		return fmt.Errorf("%s: %w", holder, err)
	}
	return k.checkSweeps()
}

func hashFile(path string) (string, error) {
	file, err := os.Open(path)
	if err != nil {
		return "", err
	}
	defer file.Close()
	hash := sha256.New()
	_, err = io.Copy(hash, file)
	return hex.EncodeToString(hash.Sum(nil)), err
}

// source is what a result row records about the kernel.
func (k Kernel) source() result.Source {
	s := result.Source{SourceSHA256: k.SHA256, Tolerance: k.tolerance(), Precision: k.Precision, LibraryVersion: k.Library.Version}
	if k.Definition != nil {
		s.DefinitionSHA256 = k.Definition.SHA256
	}
	for _, option := range k.Options {
		if macro, defines := strings.CutPrefix(option, "-D"); defines {
			s.Defines = append(s.Defines, macro)
		}
	}
	return s
}

func (k Kernel) kind() string { return strings.ToLower(filepath.Ext(k.Path)) }

// Name is the variant's name.
func (k Kernel) Name() string {
	return cmp.Or(k.Directives["name"], strings.TrimSuffix(filepath.Base(k.Path), filepath.Ext(k.Path)))
}

// Workload is the name of the workload that the kernel solves.
func (k Kernel) Workload() string { return k.Directives["workload"] }

// Files lists the kernel file and its sidecar, which may not exist.
func (k Kernel) Files() []string {
	if k.isPeer() {
		return nil
	}
	return []string{k.Path, k.Path + sidecar}
}

func (k *Kernel) add(key, value string) error {
	keys := slices.Concat(commonKeys, launchKeys)
	switch k.kind() {
	case library:
		keys = slices.Concat(commonKeys, libraryKeys)
	case script:
		keys = commonKeys
		value, _, _ = strings.Cut(value, "#")
		value = strings.TrimSpace(value)
	}
	switch {
	case !slices.Contains(keys, key):
		return fmt.Errorf("a %s kernel has no directive %q: choose from %s", k.kind(), key, strings.Join(keys, ", "))
	case k.Directives[key] != "":
		return fmt.Errorf("%s is given twice", key)
	case value == "" || len(value) > maxDirectiveLen:
		return fmt.Errorf("%s needs a value, of up to %d characters", key, maxDirectiveLen)
	case slices.Contains(yesOrNoKeys, key) && value != "yes" && value != "no":
		return fmt.Errorf("%s is yes or no", key)
	case key == "precision":
		words, err := ParsePrecision(value)
		if err != nil {
			return fmt.Errorf("precision: %w", err)
		}
		k.Precision = words
	case key == "sweep":
		return k.addSweep(value)
	}
	k.Directives[key] = value
	if isFraction := k.tolerance() > 0 && k.tolerance() < 1; key == "tolerance" && !isFraction {
		return errors.New("tolerance is a fraction between 0 and 1, like 0.004")
	}
	if most, isList := mostExpressions[key]; isList {
		list, err := parseExprs(value)
		if err != nil {
			return fmt.Errorf("%s: %w", key, err)
		} else if len(list) > most {
			return fmt.Errorf("%s has %d values, and takes at most %d", key, len(list), most)
		}
	}
	return nil
}

func (k *Kernel) addSweep(text string) error {
	s, err := ParseSweep(text)
	if err != nil {
		return fmt.Errorf("sweep: %w", err)
	}
	if k.sweepNamed(s.Name) >= 0 {
		return fmt.Errorf("%s is swept twice", s.Name)
	}
	k.Sweeps = append(k.Sweeps, s)
	return nil
}

func (k Kernel) complete() error {
	needed, template := []string{"workload", "args", "entry", "grid", "block"}, "fp4bench template WORKLOAD"
	switch k.kind() {
	case library:
		needed = needed[:2]
	case script:
		needed, template = needed[:1], template+" --lang torch"
	}
	for _, key := range needed {
		if k.Directives[key] == "" {
			return fmt.Errorf("there is no line `fp4bench %s: ...`\n`%s` prints a kernel with all that is needed", key, template)
		}
	}
	if !validName.MatchString(k.Name()) {
		return fmt.Errorf("%q cannot name a variant: add `fp4bench name: ...` with up to 40 letters, digits and _.+-", k.Name())
	}
	return nil
}

// list parses a directive's expressions. add has checked their syntax.
func (k Kernel) list(key string) []ast.Expr {
	list, _ := parseExprs(k.Directives[key])
	return list
}
