//go:build unix

package gate

import (
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/fp4bench/fp4bench/internal/fileio/atomicfile"
	"github.com/fp4bench/fp4bench/internal/result"
	"github.com/fp4bench/fp4bench/internal/result/compare"
	"github.com/fp4bench/fp4bench/internal/testutil/resulttest"
)

// fakeTool stands in for `fp4bench suite`. It prints its flags, and copies its revision's run.json to --out.
const fakeTool = `#!/bin/sh
echo "$(cat name) ran $*" >&2
for out; do :; done
cp run.json "$out"
exit "$(cat status)"
`

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func read(t *testing.T, path ...string) string {
	t.Helper()
	text, err := os.ReadFile(filepath.Join(path...))
	must(t, err)
	return string(text)
}

func runTaking(ns float64) *result.File {
	return resulttest.File(resulttest.Row(1000, "tuned", ns, ns, ns, ns, ns))
}

// fixture is a repository in the current folder, and options that gate its last commit against the one before.
type fixture struct {
	Options
	t       *testing.T
	log     strings.Builder
	notices string
}

func newFixture(t *testing.T) *fixture {
	t.Helper()
	if _, err := exec.LookPath("git"); err != nil {
		t.Skip("needs git")
	}
	t.Chdir(t.TempDir())
	outcome := func(w io.Writer, c *compare.Comparison) error {
		_, err := fmt.Fprint(w, c.Outcome)
		return err
	}
	f := &fixture{t: t}
	f.Options = Options{
		Base: "HEAD^", New: "HEAD", Build: "cp tool.sh tool && chmod +x tool", Tool: "tool", Repeats: 1,
		Compare: compare.Options{Threshold: compare.DefaultThreshold}, Out: filepath.Join(t.TempDir(), "out"),
		Reports: Reports{outcome, outcome, func(w io.Writer, messages string) error {
			_, err := io.WriteString(w, messages)
			return err
		}},
		Inputs: func(string) ([]string, error) { return nil, nil },
		Log:    &f.log, Notice: func(notice string) { f.notices += notice + "\n" },
	}
	f.git("init")
	f.commit("old", runTaking(1000), 0)
	return f
}

func (f *fixture) git(args ...string) {
	f.t.Helper()
	_, err := repository{}.git(f.t.Context(), args...)
	must(f.t, err)
}

// commit adds a revision whose tool saves the run, and exits with the status.
func (f *fixture) commit(name string, run *result.File, status int) {
	f.t.Helper()
	for path, text := range map[string]string{"tool.sh": fakeTool, "name": name, "status": fmt.Sprint(status), "cases.txt": "cast"} {
		must(f.t, os.WriteFile(path, []byte(text), 0o600))
	}
	must(f.t, atomicfile.Write("run.json", run.Write))
	f.git("add", ".")
	f.git("-c", "user.name=test", "-c", "user.email=test@example.com", "commit", "--no-gpg-sign", "-m", name)
}

func (f *fixture) run() (*compare.Comparison, error) { return Run(f.t.Context(), f.Options) }

func wantError(t *testing.T, err error, text string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), text) {
		t.Errorf("got %v, want %q", err, text)
	}
}

func TestEachRevisionRunsItsOwnToolAlternately(t *testing.T) {
	f := newFixture(t)
	f.commit("slow", runTaking(2000), 0)
	f.Repeats, f.SuiteFlags = 3, []string{"--runs=5"}
	c, err := f.run()
	must(t, err)
	var order []string
	for line := range strings.Lines(f.log.String()) {
		if name, _, isSuite := strings.Cut(line, " ran suite --runs=5 --label commit="); isSuite {
			order = append(order, name)
		}
	}
	if !slices.Equal(order, []string{"old", "slow", "slow", "old", "old", "slow"}) || f.notices != "" {
		t.Errorf("the log is:\n%s%s", &f.log, f.notices)
	}
	if c.Rows[0].Verdict != compare.Slower || read(t, f.Out, "summary.md") != "fail" || read(t, f.Out, "comparison.html") != "fail" {
		t.Errorf("got %+v", c)
	}
	saved, err := result.Load(filepath.Join(f.Out, "new"))
	must(t, err)
	if len(saved) != 3 || saved[2].Results[0].MedianNS != 2000 || exists(filepath.Join(f.Out, claimFile)) {
		t.Errorf("saved %d runs, or left the claim", len(saved))
	}
}

func TestAToolGetsOnlyItsOwnCasesEvenIfThisProgramCannotReadThem(t *testing.T) {
	f := newFixture(t)
	f.commit("next", runTaking(1000), 0)
	f.Cases, f.Inputs = "cases.txt", func(string) ([]string, error) { return nil, errors.New("no such variant") }
	_, err := f.run()
	must(t, err)
	if strings.Count(f.log.String(), "ran suite --cases cases.txt --label") != 2 || !strings.Contains(f.notices, "no such variant") {
		t.Errorf("the log is:\n%s%s", &f.log, f.notices)
	}
}

func TestAnAbsoluteToolServesBothSidesWithANotice(t *testing.T) {
	f := newFixture(t)
	f.commit("next", runTaking(1000), 0)
	f.Build, f.Tool = "", filepath.Join(t.TempDir(), "shared")
	must(t, os.WriteFile(f.Tool, []byte(fakeTool), 0o700))
	c, err := f.run()
	must(t, err)
	if c.Outcome != compare.Pass || !strings.Contains(f.notices, "both sides run the same code") {
		t.Errorf("got %s, with %q", c.Outcome, f.notices)
	}
}

func TestAMissingToolStopsTheGateBeforeAnyRun(t *testing.T) {
	f := newFixture(t)
	f.commit("next", runTaking(1000), 0)
	// sh is on PATH, which must not stand in for the checkout's.
	f.Build, f.Tool = "if grep -q old name; then cp tool.sh sh && chmod +x sh; fi", "sh"
	_, err := f.run()
	wantError(t, err, "--tool: new has no program sh")
	if strings.Contains(f.log.String(), "== run") || read(t, f.Out, "summary.md") != err.Error() {
		t.Errorf("the log is:\n%s", &f.log)
	}
}

func TestOnlyACompleteRunIsJudged(t *testing.T) {
	for _, test := range []struct {
		status           int
		complete, judged bool
	}{{1, true, true}, {1, false, false}, {3, true, false}} {
		f, wrong := newFixture(t), runTaking(1000)
		wrong.Results[0].Status, wrong.Complete = result.Wrong, test.complete
		f.commit("wrong", wrong, test.status)
		c, err := f.run()
		failed, stopped := errors.AsType[*StepError](err)
		switch {
		case test.judged && (err != nil || c.Rows[0].Verdict != compare.Wrong):
			t.Errorf("%+v: got %+v, %v", test, c, err)
		case test.judged:
		case !stopped || !failed.IsSuite || failed.State.ExitCode() != test.status:
			t.Errorf("%+v: got %v", test, err)
		case !strings.HasPrefix(read(t, f.Out, "summary.md"), "wrong ran suite") || exists(filepath.Join(f.Out, "base")):
			t.Errorf("%+v: the summary lacks the suite's messages, or runs were saved", test)
		}
	}
}

func TestCasesThatReadTheWorkingTreeAreRefused(t *testing.T) {
	f := newFixture(t)
	f.commit("next", runTaking(1000), 0)
	f.Tool, f.Cases, f.Inputs = "", "cases.txt", func(string) ([]string, error) { return []string{realPath("name")}, nil }
	_, err := f.run()
	wantError(t, err, "the cases read name from the working tree")
}

func TestBadOptionsAreRefused(t *testing.T) {
	for want, options := range map[string]Options{
		"needs --cases":                      {Repeats: 1},
		"--repeats 0":                        {Cases: "cases.txt"},
		"--repeats 1001":                     {Cases: "cases.txt", Repeats: maxRepeats + 1},
		"--shard cannot be used with --tool": {Tool: "tool", Repeats: 1, Shard: &result.Shard{Index: 1, Count: 2}},
	} {
		_, err := Run(t.Context(), options)
		wantError(t, err, want)
	}
}

// claiming is a gate of two made-up commits that writes to the folder.
func claiming(out string, shard *result.Shard) *gate {
	return &gate{
		Options: Options{Out: out, Shard: shard},
		sides:   [2]side{{name: "base", commit: strings.Repeat("a", 40)}, {name: "new", commit: strings.Repeat("b", 40)}},
	}
}

func TestAFolderTakesOneWholeGateAtATime(t *testing.T) {
	out := t.TempDir()
	first := claiming(out, nil)
	must(t, first.claimOut())
	wantError(t, claiming(out, nil).claimOut(), "another gate is running")
	wantError(t, claiming(out, &result.Shard{Index: 1, Count: 2}).claimOut(), "another gate is running")
	first.close()
	must(t, os.WriteFile(filepath.Join(out, "earlier.json"), nil, 0o600))
	wantError(t, claiming(out, nil).claimOut(), "is not empty")
}

func TestARequeuedShardReplacesOnlyItsOwnAttempt(t *testing.T) {
	out := t.TempDir()
	shard := func(index, count int) *gate { return claiming(out, &result.Shard{Index: index, Count: count}) }
	first, neighbour, requeued := shard(1, 2), shard(2, 2), shard(1, 2)
	must(t, errors.Join(first.claimOut(), neighbour.claimOut(), requeued.claimOut()))
	wantError(t, first.saveRuns(runs{}), "another gate has taken this one's place")
	must(t, errors.Join(neighbour.saveRuns(runs{}), requeued.saveRuns(runs{})))
	wantError(t, shard(1, 3).claimOut(), "another gate is running")
}
