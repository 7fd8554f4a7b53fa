package sweep

import (
	"fmt"
	"testing"

	"github.com/fp4bench/fp4bench/internal/workload/count"
)

var testFlags = []Flag{
	{Name: "size", Default: "1000", CPUDefault: "10"},
	{Name: "dtype", Choices: []string{"bf16", "f16"}},
	{Name: "routing", Choices: []string{"uniform", "skewed"}, Default: "skewed", OrFile: true},
}

func TestAGivenValueOverridesTheDevicesDefault(t *testing.T) {
	given := NewValues(testFlags, map[string]string{"size": "7"}, true)
	for want, v := range map[string]Values{
		"1000 bf16 skewed": NewValues(testFlags, nil, false),
		"10 bf16 skewed":   NewValues(testFlags, nil, true),
		"7 bf16 skewed":    given,
		"10 f16 skewed":    given.With(map[string]string{"size": "", "dtype": "f16"}),
	} {
		if got := fmt.Sprintf("%d %s %s", v.Int("size"), v.Text("dtype"), v.Text("routing")); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}

func TestListsKeepTheirOrderAndDropRepeats(t *testing.T) {
	v := NewValues(testFlags, map[string]string{"size": "2^4,16,3", "dtype": " F16,bf16,f16"}, false)
	cases, err := Combine(v.Counts("size", count.ParseList), v.Choices("dtype"))
	expectCases(t, cases, err, "size=16/dtype=f16", "size=16/dtype=bf16", "size=3/dtype=f16", "size=3/dtype=bf16")
}

func TestABadListNamesItsFlag(t *testing.T) {
	v := NewValues(testFlags, map[string]string{"size": "0", "dtype": "f16,f64"}, false)
	expectError(t, v.Counts("size", count.ParseList).Err, "--size: 0 is too small")
	expectError(t, v.Choices("dtype").Err, `--dtype: "f64" is not one of bf16, f16`)
}

func TestAValueThatIsNoChoiceNamesAFile(t *testing.T) {
	for value, want := range map[string]bool{"trace.json": true, "./uniform": true, "Uniform,skewed": false, "": false} {
		if got := testFlags[2].NamesFile(value); got != want {
			t.Errorf("%q: got %v", value, got)
		}
	}
	if testFlags[1].NamesFile("trace.json") {
		t.Error("a flag without OrFile takes a file")
	}
}
