package compare

import (
	"fmt"
	"strings"
	"testing"

	"github.com/fp4bench/fp4bench/internal/result"
)

// launches reads words such as a4, for the kernel a on a grid of 4.
func launches(text string) (all []result.Launch) {
	for word := range strings.FieldsSeq(text) {
		all = append(all, result.Launch{Kernel: word[:1], Grid: [3]int64{int64(word[1] - '0'), 1, 1}})
	}
	return all
}

func TestLaunchesArePairedAcrossTheSides(t *testing.T) {
	word := func(l *result.Launch) string {
		if l == nil {
			return ""
		}
		return fmt.Sprint(l.Kernel, l.Grid[0])
	}
	for _, test := range [][3]string{
		{"a1 b2", "a1 b2", ""},
		{"a1 b2", "b2 a1", ""},
		{"", "a1", ""},
		{"a1", "", ""},
		{"a1 b2", "a1 b3", "b2>b3"},
		{"a1 a2", "a3 a1", "a2>a3"},
		{"a1 b2", "c1 a1 b2", ">c1"},
		{"a1 b2", "b2", "a1>"},
		{"a1 b2", "a1 c2", "b2>c2"},
		{"a1 b2", "c1", ">c1 a1> b2>"},
		{"a1", "a1 a1", ">a1"},
	} {
		var got []string
		for _, change := range launchChanges(launches(test[0]), launches(test[1])) {
			got = append(got, word(change.Base)+">"+word(change.New))
		}
		if strings.Join(got, " ") != test[2] {
			t.Errorf("%q to %q: got %q, want %q", test[0], test[1], got, test[2])
		}
	}
}

func TestASidesLaunchesAreThoseOfMostRuns(t *testing.T) {
	runs := side{nil}
	for _, text := range []string{"", "", "", "a1", "a2", "a2"} {
		runs = append(runs, &result.Row{Status: result.OK, Launches: launches(text)})
	}
	if got := runs.usualLaunches(); len(got) != 1 || got[0].Grid[0] != 2 {
		t.Errorf("got %v", got)
	}
}
