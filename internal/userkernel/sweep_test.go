package userkernel

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/fp4bench/fp4bench/internal/gpu/device"
	"github.com/fp4bench/fp4bench/internal/variants/cast"
	"github.com/fp4bench/fp4bench/internal/workload/sweep"
)

func read(t *testing.T, name, text string) Kernel {
	t.Helper()
	k, err := Read(saved(t, name, text), nil)
	must(t, err)
	return k
}

func TestASweepMakesEveryCombination(t *testing.T) {
	k := read(t, "k.py", "# fp4bench workload: cast\n# fp4bench sweep: A = 1, 2,1  # why\n# fp4bench sweep: B=x\ndef run(A, B, C): pass")
	for _, text := range []string{"B=y,z", "C=-1", "D=1", "ru=1"} {
		s, err := ParseSweep(text)
		must(t, err)
		k, _, err = k.WithSweep(s)
		must(t, err)
	}
	if got := fmt.Sprint(combine(k.Sweeps)); got != "[A=1 B=y C=-1 A=1 B=z C=-1 A=2 B=y C=-1 A=2 B=z C=-1]" {
		t.Error(got)
	}
}

func TestMistakenSweepsAreNamed(t *testing.T) {
	const seven = "=1,2,3,4,5,6,7"
	for directives, want := range map[string]string{
		"sweep: A":              "not a name and its values",
		"sweep: 1A=1":           "not a name and its values",
		"sweep: A=1,,2":         `"" is not a number or a word`,
		"sweep: A=1 B=2":        "one name to each sweep",
		"sweep: A=1|sweep: A=2": "A is swept twice",
		"sweep: n=1,2":          "one of the case's own names",
		"sweep: a=1,2":          "one of the case's own names",
		"sweep: A" + seven + "|sweep: B" + seven + "|sweep: C" + seven: "the limit of 256",
		"sweep: A=0,1|requires: A > 1":                                 "it requires A > 1",
		"sweep: A=-1,-2|shared: A":                                     "no configuration can run; with A=-1: shared: -1 is outside",
	} {
		text := launchDirectives + "// fp4bench " + strings.ReplaceAll("args: a|grid: 1|"+directives, "|", "\n// fp4bench ")
		if _, err := planned(t, "k.cu", text); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", directives, err, want)
		}
	}
}

func TestTheSearchMeetsASweptRequirement(t *testing.T) {
	k := read(t, "k.py", "# fp4bench workload: cast\n# fp4bench sweep: TILE=1000,777\n# fp4bench requires: size % TILE == 0 && size > 5000")
	cases := k.SearchCases(cast.Workload, device.NewCPU())
	unmet := func(c sweep.Case) bool { return c.Int("size")%1000 != 0 && c.Int("size")%777 != 0 }
	if len(cases) == 0 || slices.ContainsFunc(cases, unmet) {
		t.Errorf("found %v", cases)
	}
}

func TestASweepTakesRanges(t *testing.T) {
	if s, err := ParseSweep("STAGES=0..2, 8"); err != nil || strings.Join(s.Values, " ") != "0 1 2 8" {
		t.Errorf("got %v, %v", s, err)
	}
	if _, err := ParseSweep("STAGES=1..300"); err == nil {
		t.Error("a range past the limit was accepted")
	}
}
