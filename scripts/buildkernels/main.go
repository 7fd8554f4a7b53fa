// Command buildkernels implements scripts/build-kernels.sh, which runs it in the kernels folder.
package main

import (
	"bytes"
	"encoding/json"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"

	"github.com/klauspost/compress/zstd"
	"golang.org/x/sync/errgroup"

	"github.com/fp4bench/fp4bench/kernels/manifest"
)

var here = os.DirFS(".")

type options struct {
	check bool
	arch  string
}

func main() {
	var o options
	flag.BoolVar(&o.check, "check", false, "compile afresh, and fail unless the committed builds are the result")
	flag.StringVar(&o.arch, "arch", "", "build for one `architecture` only, such as 90a, while experimenting")
	flag.Parse()
	if err := o.run(flag.Args()); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func (o options) run(names []string) error {
	if err := checkCompiler(); err != nil {
		return err
	}
	sources, err := findSources(names)
	if err != nil {
		return err
	}
	var builds errgroup.Group
	builds.SetLimit(runtime.NumCPU())
	for _, source := range sources {
		builds.Go(func() error { return o.build(source) })
	}
	if err := builds.Wait(); err != nil || o.check {
		return err
	}
	return generateGo()
}

func moduleName(source string) string { return strings.TrimSuffix(filepath.Base(source), ".cu") }

// findSources takes names of modules or of their folders. No names means every module.
func findSources(names []string) ([]string, error) {
	all, err := filepath.Glob("*/*.cu")
	if err != nil || len(names) == 0 {
		return all, err
	}
	var sources []string
	for _, name := range names {
		named := slices.DeleteFunc(slices.Clone(all), func(s string) bool { return name != moduleName(s) && name != filepath.Dir(s) })
		if len(named) == 0 {
			return nil, fmt.Errorf("there is no module or folder of modules named %s", name)
		}
		sources = append(sources, named...)
	}
	slices.Sort(sources)
	return slices.Compact(sources), nil
}

func (o options) build(source string) error {
	name := moduleName(source)
	flags := compilerFlags(name, o.arch)
	if !o.check && isCurrent(name, flags) {
		return nil
	}
	fmt.Println("compiling", name)
	module, image, err := compile(source, flags)
	if err != nil {
		return fmt.Errorf("%s: %w", source, err)
	}
	text, err := json.MarshalIndent(module, "", "\t")
	if err != nil {
		return err
	}
	text = append(text, '\n')
	if !o.check {
		return save(name, text, image)
	}
	// Comparing manifests covers the fatbin too: they record its hash, which a Go test checks.
	committed, err := os.ReadFile(manifest.Path(name))
	if err != nil || !bytes.Equal(committed, text) {
		return fmt.Errorf("kernels/%s is stale: remove it and run scripts/build-kernels.sh", manifest.Path(name))
	}
	return nil
}

func isCurrent(name string, flags []string) bool {
	module, err := manifest.Read(here, manifest.Path(name))
	if err != nil {
		return false
	}
	_, err = os.Stat(manifest.ImagePath(name))
	return err == nil && module.Recipe == recipe(flags) && len(module.ChangedSources(here)) == 0
}

func save(name string, text, image []byte) error {
	// A window that spans the fatbin deduplicates code across its architectures.
	encoder, err := zstd.NewWriter(nil, zstd.WithEncoderLevel(zstd.SpeedBestCompression), zstd.WithWindowSize(32<<20))
	if err != nil {
		return err
	}
	if err := os.WriteFile(manifest.ImagePath(name), encoder.EncodeAll(image, nil), 0o666); err != nil {
		return err
	}
	return os.WriteFile(manifest.Path(name), text, 0o666)
}

func generateGo() error {
	modules, err := manifest.ReadAll(here)
	if err != nil {
		return err
	}
	source, err := manifest.Generate(modules)
	if err != nil {
		return err
	}
	return os.WriteFile("generated.go", source, 0o666)
}
