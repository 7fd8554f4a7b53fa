package userkernel

import (
	"crypto/sha256"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/fp4bench/fp4bench/internal/gpu/device"
	"github.com/fp4bench/fp4bench/internal/quant"
	"github.com/fp4bench/fp4bench/internal/result"
	"github.com/fp4bench/fp4bench/internal/run/bench"
	"github.com/fp4bench/fp4bench/internal/tensor"
	"github.com/fp4bench/fp4bench/internal/testutil/benchtest"
	"github.com/fp4bench/fp4bench/internal/variants/registry"
	"github.com/fp4bench/fp4bench/internal/workload"
	"github.com/fp4bench/fp4bench/internal/workload/sweep"
)

func searched(t *testing.T, name, requires string) (*workload.Workload, []sweep.Case) {
	t.Helper()
	k := Kernel{Directives: map[string]string{"workload": name, "requires": requires}}
	w, err := registry.Find(name)
	must(t, err)
	dev := device.NewCPU()
	cases := k.SearchCases(w, dev)
	for _, c := range cases {
		problem, err := w.Open(c, dev, 0)
		must(t, err)
		if !k.scopes(problem, c, dev.Info())[0].applies() || w.Search.Validate(c) != nil {
			t.Errorf("%s does not meet %s", c, requires)
		}
	}
	return w, cases
}

func TestTheSearchFindsEachKindOfCaseWithinARequirement(t *testing.T) {
	_, cases := searched(t, "gemv", `weights == "int4" && group == 128 && k % 1024 == 0 && n % 256 == 0`)
	for kind, is := range map[string]func(sweep.Case) bool{
		"smallest":     func(c sweep.Case) bool { return c.Int("k") == 1024 && c.Int("n") == 256 && c.Int("batch") == 1 },
		"ragged":       func(c sweep.Case) bool { return c.Int("n") > 256 && c.Int("n")%512 != 0 },
		"several rows": func(c sweep.Case) bool { return c.Int("batch") > 16 && c.Int("batch")%2 == 1 },
		"long K":       func(c sweep.Case) bool { return c.Int("k") > 16384 && c.Int("k")%2048 != 0 },
		"one-hot":      func(c sweep.Case) bool { return c.Text("data") == "one-hot" },
		"cancelling":   func(c sweep.Case) bool { return c.Text("data") == "cancelling" },
	} {
		if !slices.ContainsFunc(cases, is) {
			t.Errorf("no case is %s: %v", kind, cases)
		}
	}
}

func TestTheSearchReachesALowBound(t *testing.T) {
	for requires, want := range map[string]string{"batch <= 4": "/batch=4/", "batch < 17": "/batch=16/", "batch % 8 == 0 && batch <= 64": "/batch=64/", "n <= 1024": "/n=1024/"} {
		if _, cases := searched(t, "gemv", `weights == "nvfp4" && `+requires); !strings.Contains(fmt.Sprint(cases), want) {
			t.Errorf("%s gets %v", requires, cases)
		}
	}
}

func TestTheSearchMeetsOddRequirements(t *testing.T) {
	for _, test := range [][2]string{
		{"gemv", "k == 11008 && n == 4096 && batch <= 4"},
		{"gemv", "k == 4096 && n == 14336 || k == 5120 && n == 1280"},
		{"gemv", "k % 96 == 0 && k % 128 == 0 && n % (3 * sms) == 0, batch > 32"},
		{"gemv", "k == n && k % group == 0 && k > 3000"},
		{"gemv", `weights == "mxfp4" && k % 48 == 0`},
		{"ffn", "hidden % 512 == 0 && inter % 1792 == 0 && m >= 5 && m <= 16"},
		{"cast", "size % 2048 == 0 && size > 100000"},
		{"quantize", `scheme == "mxfp4" && size % 1000 == 0`},
		{"quantize", `scheme == "mxfp8" && scale_layout == "swizzled" && k % 128 == 0`},
		{"quantize", `scheme == "fp8-token" && k == 5120`},
	} {
		if _, cases := searched(t, test[0], test[1]); len(cases) == 0 {
			t.Errorf("found no case for %s", test[1])
		}
	}
}

func TestAKernelGetsEveryValueThatItDoesNotRuleOut(t *testing.T) {
	for _, test := range [][3]string{{"ffn", `activation != "gelu"`, "gelu-tanh"}, {"quantize", `scheme == "nvfp4"`, "modelopt"}} {
		if _, cases := searched(t, test[0], test[1]); !strings.Contains(fmt.Sprint(cases), test[2]) {
			t.Errorf("%s gets %v", test[1], cases)
		}
	}
}

func TestTheSearchCatchesWhatANarrowRequirementHides(t *testing.T) {
	w, cases := searched(t, "gemv", `weights == "int4" && dtype == "f16" && group == 128 && k % 256 == 0 && n % 32 == 0 && n < 100`)
	for name, limits := range map[string]func(k, batch int64) (int64, int64){
		"right":           func(k, batch int64) (int64, int64) { return k, batch },
		"only row 0":      func(k, _ int64) (int64, int64) { return k, 1 },
		"drops K's tail":  func(k, batch int64) (int64, int64) { return max(k/512*512, 256), batch },
		"stops at K=8192": func(k, batch int64) (int64, int64) { return min(k, 8192), batch },
	} {
		wrong := slices.ContainsFunc(cases, func(c sweep.Case) bool {
			s := quant.Shape{K: c.Int("k"), N: c.Int("n"), Format: quant.Int4, Group: 128, DType: tensor.F16}
			depth, rows := limits(s.K, c.Int("batch"))
			row := benchtest.RunUserKernel(t, w, c, bench.Options{Settings: result.Settings{Profile: true}}, workload.Claims{}, func(h tensor.Host) {
				s.EachColumn(h, func(column quant.Column) {
					for row := range rows {
						var sum float64
						for k := range depth {
							sum += float64(tensor.F16.Value(h["a"], row*s.K+k)) * float64(column.Levels[k]*column.Scales[k/s.Group])
						}
						tensor.F16.SetValue(h["output"], row*s.N+column.Index, float32(sum))
					}
				})
			})
			return row.Status != result.OK
		})
		if wrong == (name == "right") {
			t.Errorf("a kernel that is %q was found wrong: %v", name, wrong)
		}
	}
}

func TestARowSavesTheSourcesHashAndDefines(t *testing.T) {
	const text = "// fp4bench workload: gemv\n// fp4bench entry: e\n// fp4bench args: a\n// fp4bench grid: 1\n// fp4bench block: 1\n// fp4bench tolerance: 0.01\n"
	k, err := Read(saved(t, "mine.cu", text), []string{"-Iheaders", "-DSTAGES=4"})
	must(t, err)
	want := result.Source{SourceSHA256: fmt.Sprintf("%x", sha256.Sum256([]byte(text))), Defines: []string{"STAGES=4"}, Tolerance: 0.01}
	if got := (Group{k}).unloaded().Variant().Source; !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v", got)
	}
}
