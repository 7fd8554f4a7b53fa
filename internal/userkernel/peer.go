package userkernel

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"go/types"
	"slices"
	"strings"

	"github.com/fp4bench/fp4bench/internal/userkernel/peers"
	"github.com/fp4bench/fp4bench/internal/userkernel/python"
	"github.com/fp4bench/fp4bench/internal/workload"
)

// Library is what a peer's kernel has besides its directives.
type Library struct {
	// Wrapper is the kernel's source, which has no file.
	Wrapper string
	// Package is the library's name on PyPI, and Version the installed one.
	Package, Version string
	// Missing, if set, says how to install it.
	Missing string
}

// Peers returns a kernel for each named peer and each of the workloads that it covers.
func Peers(names, workloads []string) (kernels []Kernel, _ error) {
	for _, name := range names {
		if _, err := peers.Find(name, workloads...); err != nil && (name != peers.All || peers.Names(workloads...) == nil) {
			return nil, fmt.Errorf("--peer: %w", err)
		}
	}
	for _, p := range peers.Known {
		named := slices.Contains(names, p.Name)
		for _, w := range workloads {
			if !p.Covers(w) || !named && !slices.Contains(names, peers.All) {
				continue
			}
			text := p.Wrapper(w)
			hash := sha256.Sum256([]byte(text))
			k := Kernel{
				Path: "<peers>/" + p.File(w), Directives: map[string]string{"name": p.Name}, SHA256: hex.EncodeToString(hash[:]),
				Library: Library{Wrapper: text, Package: p.Package}, optional: !named,
			}
			if err := k.parse(k.Path, strings.Split(text, "\n")); err != nil {
				return nil, err
			}
			kernels = append(kernels, k)
		}
	}
	return kernels, nil
}

// IsOptional reports whether it is a peer that was not named.
func (k Kernel) IsOptional() bool { return k.optional }

func (k Kernel) isPeer() bool { return k.Library.Wrapper != "" }

// LibraryFinder tells the peers among some variants what an interpreter has installed. It asks once, and only if there is a peer.
type LibraryFinder struct {
	// Python is the interpreter's path, or "" for the active environment's.
	Python   string
	versions map[string]string
}

// Update gives each peer its library's version, or the reason to skip it.
func (f *LibraryFinder) Update(ctx context.Context, variants []workload.Variant) (err error) {
	for i, v := range variants {
		g, _ := v.UserKernel.(Group)
		if g == nil || !g[0].isPeer() {
			continue
		}
		if f.versions == nil {
			var packages []string
			for _, p := range peers.Known {
				packages = append(packages, p.Package)
			}
			if f.versions, err = python.Versions(ctx, f.Python, packages); err != nil {
				return err
			}
		}
		k := g[0]
		k.Library.Version = f.versions[k.Library.Package]
		lacking := slices.DeleteFunc(slices.Compact([]string{"torch", k.Library.Package}), func(name string) bool { return f.versions[name] != "" })
		if len(lacking) > 0 {
			k.Library.Missing = "it is not installed: pip install " + strings.Join(lacking, " ")
		}
		variants[i] = Group{k}.Variant()
		variants[i].Optional = v.Optional
	}
	return nil
}

// withoutIdleSweeps leaves out a peer's configurations for other formats, which the user never asked for.
func (k Kernel) withoutIdleSweeps(scopes []*scope) []*scope {
	if !k.isPeer() {
		return scopes
	}
	scopes = slices.DeleteFunc(scopes, func(s *scope) bool { return !s.mayApply() })
	scopes[0].isOnly = len(scopes) == 1
	return scopes
}

// unmet is the part of `requires` that a skipped row shows. A peer's covers all its formats, and is too long for that.
func (s *scope) unmet() string {
	if s.isPeer() {
		for _, condition := range s.list("requires") {
			if holds, _ := s.names.Bool(condition); !holds {
				const longest = 100
				if text := types.ExprString(condition); len(text) <= longest {
					return text
				}
				return fmt.Sprintf("other formats, which `fp4bench template %s --peer %s` lists", s.Workload(), s.Name())
			}
		}
	}
	return s.Directives["requires"]
}
