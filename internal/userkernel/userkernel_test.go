package userkernel

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/fp4bench/fp4bench/internal/gpu/device"
	"github.com/fp4bench/fp4bench/internal/result"
	"github.com/fp4bench/fp4bench/internal/variants/registry"
	"github.com/fp4bench/fp4bench/internal/workload"
)

const launchDirectives = `// fp4bench workload: gemv
// fp4bench entry: e
// fp4bench block: 32
`

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// saved writes the text as a kernel file and as the directives beside it.
func saved(t *testing.T, name, text string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), name)
	must(t, os.WriteFile(path, []byte(text), 0o600))
	if strings.HasSuffix(name, library) {
		must(t, os.WriteFile(path+sidecar, []byte(text), 0o600))
	}
	return path
}

// planned is the kernel's plan for its workload's default case on the CPU, which needs no GPU to describe.
func planned(t *testing.T, name, text string) (plan workload.Plan, err error) {
	t.Helper()
	k, err := Read(saved(t, name, text), nil)
	if err != nil {
		return plan, err
	}
	w, err := registry.Find(k.Workload())
	must(t, err)
	w, err = Join(w, []Kernel{k})
	if err != nil {
		return plan, err
	}
	cases, err := w.Expand(nil, true)
	must(t, err)
	problem, err := w.Open(cases[0], device.NewCPU(), 0)
	must(t, err)
	plans, err := w.Variants[len(w.Variants)-1].Plans(problem, cases[0], result.Device{})
	if err != nil {
		return plan, err
	}
	return plans[0], nil
}

func TestDirectivesReadAlikeHoweverSaved(t *testing.T) {
	const clean = launchDirectives + "// fp4bench args: a, k\n// fp4bench grid: n / 2\n"
	want := map[string]string{"workload": "gemv", "entry": "e", "block": "32", "args": "a, k", "grid": "n / 2"}
	for name, text := range map[string]string{
		"clean":          clean,
		"CRLF and a BOM": "\ufeff" + strings.ReplaceAll(clean, "\n", "\r\n"),
		"UTF-16":         "\xff\xfe" + strings.Join(strings.Split(clean, ""), "\x00") + "\x00",
		"block comments": strings.NewReplacer("//", "\t/*", "\n", " */\n").Replace(clean),
		"remarks":        "// fp4bench gemv --kernel this.cu\n" + strings.ReplaceAll(clean, "\n", "  // why\n"),
	} {
		k, err := Read(saved(t, "k.cu", text), nil)
		if diff := cmp.Diff(want, k.Directives); err != nil || diff != "" {
			t.Errorf("%s: %v\n%s", name, err, diff)
		}
	}
}

func TestMistakenDirectivesAreNamed(t *testing.T) {
	const complete = "args: a|grid: 1|"
	for directives, want := range map[string]string{
		"args: a":                      "no line `fp4bench grid",
		"gird: 1":                      `k.cu:4: a .cu kernel has no directive "gird"`,
		"block: 64":                    "block is given twice",
		"grid:":                        "grid needs a value",
		"grid: 1, 2, 3, 4":             "takes at most 3",
		"grid: cdiv(n":                 "k.cu:4: grid: ",
		"in-place: true":               "yes or no",
		"tolerance: NaN":               "between 0 and 1",
		"prepared: 8":                  `no directive "prepared"`,
		complete + "name: a/b":         "cannot name a variant",
		complete + "in-place: yes":     "cannot take the place of its input",
		complete + "zeroed: a":         "only outputs and the workspace",
		complete + "requires: n == 3":  "it requires n == 3",
		complete + "workspace: 0 - 1":  "workspace: -1 is outside",
		"args: a|grid: 1, 65536":       "grid: 65536 is outside 1 to 65535",
		"args: a|grid: n / (batch-1)":  "zero",
		"args: a, weight|grid: 1":      "and the tensors a, output, qweight, qzeros, scales",
		"args: a, workspace|grid: 1":   "workspace",
		"args: a|grid: 1|shared: size": "size",
	} {
		text := launchDirectives + "// fp4bench " + strings.ReplaceAll(directives, "|", "\n// fp4bench ")
		if _, err := planned(t, "k.cu", text); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", directives, err, want)
		}
	}
}

func TestALibraryHoldsOnlyWhatItsPassUses(t *testing.T) {
	plan, err := planned(t, "k.so", `fp4bench workload: gemv
fp4bench prepared: 100 * bits
fp4bench prepare-args: qweight, prepared
fp4bench workspace: group
fp4bench args: a, prepared, workspace, output`)
	must(t, err)
	var names []string
	for _, o := range plan.Operands {
		names = append(names, o.Name)
	}
	if got := fmt.Sprint(names, plan.Operands[2].Bytes, plan.Operands[3].Bytes); got != "[a output workspace prepared] 128 400" {
		t.Error(got)
	}
}

func TestArgumentsMustFitTheParameters(t *testing.T) {
	for _, test := range []struct {
		size int64
		arg  argument
		fits bool
	}{
		{8, argument{buffer: "a"}, true},
		{4, argument{buffer: "a"}, false},
		{8, argument{number: 1 << 40}, true},
		{4, argument{number: 1<<32 - 1}, true},
		{4, argument{number: 1 << 32}, false},
		{1, argument{number: -128}, true},
		{1, argument{number: -129}, false},
		{16, argument{}, false},
	} {
		if err := matchParameters("e", []int64{test.size}, []argument{test.arg}); (err == nil) != test.fits {
			t.Errorf("%+v: %v", test, err)
		}
	}
	if matchParameters("e", []int64{8, 8}, []argument{{}}) == nil {
		t.Error("a missing argument passed")
	}
}

func TestTemplatesTakeTheDefaultCase(t *testing.T) {
	for _, workload := range registry.Names() {
		for language, name := range map[string]string{"cuda": "mine.cu", "triton": "mine.py", "torch": "mine.py"} {
			text, err := Template(workload, language)
			must(t, err)
			if _, err := planned(t, name, string(text)); err != nil {
				t.Errorf("%s in %s: %v", workload, language, err)
			}
		}
	}
}
