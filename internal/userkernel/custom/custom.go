// Package custom makes a workload of a Python file that gives sizes, inputs and a PyTorch reference.
//
// The file's code never runs in the parent process, which learns the sizes and shapes from a Python process on the CPU.
// Every variant runs in a worker, where the embedded interpreter also draws the inputs and computes the answers.
package custom

import (
	"context"
	"crypto/sha256"
	_ "embed" // for Template
	"encoding/hex"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/fp4bench/fp4bench/internal/fileio/textfile"
	"github.com/fp4bench/fp4bench/internal/userkernel"
	"github.com/fp4bench/fp4bench/internal/userkernel/python"
	"github.com/fp4bench/fp4bench/internal/variants/registry"
	"github.com/fp4bench/fp4bench/internal/workload"
)

const (
	// Command stands where a built-in workload's name would, on the command line and in a cases file.
	Command = "custom"
	// Summary describes the command.
	Summary = "Race kernels at an operation that a Python file defines"

	maxFileMiB = 16
)

// Template is a definition to start from.
//
//go:embed template/definition.py
var Template []byte

// Builtins has the name and the summary of each built-in variant, with the baseline first.
var Builtins = []workload.Variant{
	{Name: userkernel.Reference, Summary: "the file's reference, in eager PyTorch"},
	{Name: userkernel.Compiled, Summary: "the same under torch.compile"},
}

var validName = regexp.MustCompile(`^[A-Za-z0-9][\w.+-]*$`)

// IsFile reports whether an argument names a definition, and no built-in workload.
func IsFile(argument string) bool { return strings.EqualFold(filepath.Ext(argument), ".py") }

// Reader reads definitions, each one once.
type Reader struct {
	Context context.Context
	// Python is the interpreter's path, or "" for the active environment's.
	Python string
	// Limit bounds each call into a definition.
	Limit time.Duration
	// Output receives what a definition prints.
	Output io.Writer

	workloads map[string]*workload.Workload
}

// Read imports a definition, and refuses one that does not run at its default sizes.
func (r *Reader) Read(path string) (*workload.Workload, error) {
	path = filepath.Clean(path)
	name := strings.TrimSuffix(filepath.Base(path), filepath.Ext(path))
	switch {
	case !IsFile(path):
		return nil, fmt.Errorf("%q is not a .py file: `fp4bench template custom` prints a definition", path)
	case !validName.MatchString(name) || name == Command || slices.Contains(registry.Names(), name):
		return nil, fmt.Errorf("%s: a workload is named by its file, and %q is taken or has more than letters, digits and _.+-: rename the file", path, name)
	}
	if known := r.workloads[name]; known != nil && absolute(known.Definition.Path) == absolute(path) {
		return known, nil
	} else if known != nil {
		return nil, fmt.Errorf("both %s and %s would name the workload %s: rename one file", known.Definition.Path, path, name)
	}
	text, err := textfile.Read(path, maxFileMiB)
	if err != nil {
		return nil, err
	}
	interpreter, err := python.Find(r.Context, r.Python)
	if err != nil {
		return nil, err
	}
	// Each file has its own process, as two folders may have modules of one name.
	process, err := python.StartProcess(r.Context, interpreter, r.Limit, r.Output)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	o := &outline{process: process, definition: &workload.Definition{Name: name, Path: path, Text: string(text)}}
	if err := o.load(); err != nil {
		return nil, err
	}
	if r.workloads == nil {
		r.workloads = map[string]*workload.Workload{}
	}
	r.workloads[name] = o.workload()
	return r.workloads[name], nil
}

// absolute names a definition in Python.
func absolute(path string) string {
	path, _ = filepath.Abs(path) // fails only with no current folder, where the file could not have been read
	return path
}

// hash is the file's own SHA-256 if it has no imports.
func hash(d *workload.Definition, imports []string) (string, error) {
	sum := sha256.Sum256([]byte(d.Text))
	for _, path := range imports {
		text, err := os.ReadFile(path)
		if err != nil {
			return "", err
		}
		sum = sha256.Sum256(append(sum[:], text...))
	}
	return hex.EncodeToString(sum[:]), nil
}
