package kernels

import (
	"bytes"
	"go/ast"
	"go/parser"
	"go/token"
	"go/types"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/fp4bench/fp4bench/kernels/manifest"
)

const rebuild = "run scripts/build-kernels.sh"

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestModulesWereBuiltFromTheseSources(t *testing.T) {
	here := os.DirFS(".")
	unused, err := fs.Glob(here, "*/*.cu*")
	must(t, err)
	if len(unused) == 0 {
		t.Fatal("found no sources")
	}
	for _, module := range Modules() {
		if changed := module.ChangedSources(here); len(changed) > 0 {
			t.Errorf("%s changed since %s was built: %s", changed, module.Name, rebuild)
		}
		unused = slices.DeleteFunc(unused, func(path string) bool { return module.Hashes[path] != "" })
	}
	if len(unused) > 0 {
		t.Errorf("no module has %s: %s", unused, rebuild)
	}
}

// manifest.SourceHash ignores line numbers, so a build that embedded them could go stale unnoticed.
func TestNoBuildDependsOnLineNumbers(t *testing.T) {
	sources, err := filepath.Glob("*/*.cu*")
	must(t, err)
	usesLine := regexp.MustCompile(`__LINE__|__builtin_LINE|\bassert\(`)
	for _, path := range sources {
		text, err := os.ReadFile(path)
		must(t, err)
		if use := usesLine.Find(text); use != nil {
			t.Errorf("%s has %s", path, use)
		}
	}
	for _, module := range Modules() {
		image, err := Image(module.Name)
		must(t, err)
		if bytes.Contains(image, []byte(".debug_line")) {
			t.Errorf("%s was built with line information", module.Name)
		}
	}
}

func TestEachImageIsItsManifestsAndIsWholeAndSmall(t *testing.T) {
	for _, module := range Modules() {
		image, err := Image(module.Name)
		must(t, err)
		if manifest.Hash(image) != module.ImageHash {
			t.Errorf("the image of %s is not the one that its manifest describes", module.Name)
		}
		// The PTX is readable only if nvcc did not compress the fatbin, and only then can every CUDA 12 driver load it.
		if !bytes.Contains(image, []byte(".target sm_75")) {
			t.Errorf("%s has no plain portable build: %s", module.Name, rebuild)
		}
		for name, kernel := range module.Kernels {
			for _, arch := range []int{750, 800, 900, 1000, 1200} {
				// Only Hopper has wgmma, which replaces ffn's mma.sync kernels of eight n8 tiles.
				usesWgmma := strings.Contains(module.Name, "wgmma") || strings.Contains(module.Name, "persistent") || strings.HasPrefix(name, "gemm8_")
				wanted := arch == 900 || !usesWgmma
				if strings.HasPrefix(name, "ffn_") && strings.HasSuffix(name, ", 8>") {
					wanted = arch != 900
				}
				if wanted && kernel.Builds[arch].Registers == 0 {
					t.Errorf("%s has no build for %d: %s", name, arch, rebuild)
				}
			}
		}
		committed, err := built.ReadFile(manifest.ImagePath(module.Name))
		must(t, err)
		if len(committed) > 1e6 {
			t.Errorf("%s takes %d bytes in the repository: split it", module.Name, len(committed))
		}
	}
}

// The setmaxnreg budgets assume that count. With fewer registers in the pool, setmaxnreg.inc blocks for ever.
func TestWgmmaKernelsStartWithAllTheRegistersThatTheirBoundAllows(t *testing.T) {
	for _, module := range Modules() {
		for name, kernel := range module.Kernels {
			build, blocksPerSM := kernel.Builds[900], []int64{1}
			if strings.HasPrefix(name, "moe_") && build.MaxThreads == 3*WarpgroupLanes {
				blocksPerSM = []int64{2, 3}
			}
			fills := func(blocks int64) bool { return build.Registers == 64<<10/blocks/build.MaxThreads/8*8 }
			if strings.Contains(name, "wgmma<") && !slices.ContainsFunc(blocksPerSM, fills) {
				t.Errorf("%s starts with %+v", name, build)
			}
		}
	}
}

func TestTheGoSideIsWhatTheManifestsGive(t *testing.T) {
	want, err := manifest.Generate(Modules())
	must(t, err)
	got, err := os.ReadFile("generated.go")
	must(t, err)
	if !bytes.Equal(got, want) {
		t.Error("generated.go does not follow from the manifests: " + rebuild)
	}
}

// Go lets a literal leave a field at zero, which would hide a parameter that a kernel has gained.
func TestEveryPlannerSetsEveryField(t *testing.T) {
	fieldCount := map[string]int{}
	for _, module := range Modules() {
		for name, s := range module.Structs {
			fieldCount[name] = len(s.Fields)
		}
	}
	files, seen := token.NewFileSet(), map[string]bool{}
	must(t, filepath.WalkDir("../internal", func(path string, _ fs.DirEntry, err error) error {
		if err != nil || !strings.HasSuffix(path, ".go") || strings.HasSuffix(path, "_test.go") {
			return err
		}
		file, err := parser.ParseFile(files, path, nil, parser.SkipObjectResolution)
		must(t, err)
		for node := range ast.Preorder(file) {
			name, fields := structLiteral(node)
			if want, isParams := fieldCount[name]; isParams && fields != want {
				t.Errorf("%s: %d of the %d fields of %s are set", files.Position(node.Pos()), fields, want, name)
			}
			seen[name] = true
		}
		return nil
	}))
	for name := range fieldCount {
		if !seen[name] {
			t.Errorf("no planner fills in %s", name)
		}
	}
}

// structLiteral gives the name in kernels.Name{...} and the fields that it sets, or "" for any other node.
func structLiteral(node ast.Node) (name string, fields int) {
	if literal, ok := node.(*ast.CompositeLit); ok {
		if selector, ok := literal.Type.(*ast.SelectorExpr); ok && types.ExprString(selector.X) == "kernels" {
			return selector.Sel.Name, len(literal.Elts)
		}
	}
	return "", 0
}
