// Package peers has the libraries that --peer races, and a Python wrapper for each workload that one covers.
package peers

import (
	"embed"
	"fmt"
	"regexp"
	"slices"
	"strings"
)

// All is the name that stands for every peer.
const All = "all"

// Peer is a library.
type Peer struct {
	Name string
	// Package is its name on PyPI.
	Package string
	// Summaries says what it runs, for each workload that it covers.
	Summaries map[string]string
}

// Known lists the peers in the order of their rows.
var Known = []Peer{
	{"pytorch", "torch", map[string]string{
		"gemv": "linear, the int4 kernel, _scaled_mm and _int_mm",
		"moe":  "grouped GEMMs in FP8, or in bf16 on dequantised weights",
	}},
	{"torchao", "torchao", map[string]string{
		"gemv":     "its int4, int8 and FP8 tensors, compiled",
		"quantize": "its NVFP4 and MX quantisers, compiled",
	}},
	{"gemlite", "gemlite", map[string]string{"gemv": "its autotuned Triton kernels"}},
	{"humming", "humming-kernels", map[string]string{
		"gemv": "its GEMM and its quantiser",
		"moe":  "its indexed GEMMs and its fused activation",
	}},
}

// Names lists the peers that cover one of the workloads.
func Names(workloads ...string) (names []string) {
	for _, p := range Known {
		if slices.ContainsFunc(workloads, p.Covers) {
			names = append(names, p.Name)
		}
	}
	return names
}

// Covers reports whether the peer has a wrapper for the workload.
func (p Peer) Covers(workload string) bool { return p.Summaries[workload] != "" }

// Find refuses a name that is not of a peer of one of the workloads.
func Find(name string, workloads ...string) (Peer, error) {
	names, which := Names(workloads...), strings.Join(workloads, " or ")
	switch {
	case len(names) == 0:
		return Peer{}, fmt.Errorf("%s has no peers: `fp4bench list` shows the workloads that do", which)
	case !slices.Contains(names, name):
		return Peer{}, fmt.Errorf("%s has no peer %q: choose from %s", which, name, strings.Join(names, ", "))
	}
	return Known[slices.IndexFunc(Known, func(p Peer) bool { return p.Name == name })], nil
}

//go:embed wrappers/*.py
var wrappers embed.FS

// File is the name of the peer's wrapper for a workload.
func (p Peer) File(workload string) string { return p.Name + "_" + workload + ".py" }

var importLine = regexp.MustCompile(`(?m)^from (\w+) import .*\n`)

// Wrapper is a whole kernel file: the modules that the wrappers share replace their imports.
func (p Peer) Wrapper(workload string) string {
	inlined := map[string]bool{}
	var read func(file string) (string, error)
	read = func(file string) (string, error) {
		text, err := wrappers.ReadFile("wrappers/" + file)
		return importLine.ReplaceAllStringFunc(string(text), func(line string) string {
			module := importLine.FindStringSubmatch(line)[1]
			if inlined[module] {
				return ""
			}
			shared, err := read(module + ".py")
			if err != nil {
				return line // a library's
			}
			inlined[module] = true
			return strings.TrimPrefix(shared, "import torch\n")
		}), err
	}
	text, _ := read(p.File(workload)) // a test reads them all
	return extraBlankLines.ReplaceAllString(text, "\n\n\n")
}

var extraBlankLines = regexp.MustCompile(`\n{4,}`)
