package main

import (
	"bytes"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/fp4bench/fp4bench/internal/fileio/atomicfile"
	"github.com/fp4bench/fp4bench/internal/testutil/benchtest"
	"github.com/fp4bench/fp4bench/internal/testutil/resulttest"
)

// sourceTree is the module's root. It skips the test where there is only a test binary.
func sourceTree(t *testing.T) string {
	t.Helper()
	root, err := filepath.Abs("../..")
	benchtest.Must(t, err)
	if _, err := os.Stat(filepath.Join(root, "go.mod")); err != nil || testing.Short() {
		t.Skip("needs the source tree and a Go build")
	}
	return root
}

func TestBenchstatReadsGobench(t *testing.T) {
	root, dir := sourceTree(t), t.TempDir()
	in := func(name string) string { return filepath.Join(dir, name) }
	base := resulttest.File(resulttest.Row(4000, "my kernel", 997, 998, 999, 1000, 1001, 1002, 1003))
	next := resulttest.Slowed(base, 0, 1.5)
	base.Labels, next.Labels = map[string]string{"commit": "a"}, map[string]string{"commit": "b"}
	benchtest.Must(t, atomicfile.Write(in("base.json"), base.Write))
	benchtest.Must(t, atomicfile.Write(in("new.json"), next.Write))
	gobench := func(name string, args ...string) string {
		var out, messages bytes.Buffer
		run(t.Context(), append(args, "--format=gobench"), &out, &messages)
		benchtest.Must(t, os.WriteFile(in(name), out.Bytes(), 0o600))
		return in(name)
	}
	want := regexp.MustCompile(`(?s)Demo/size=4000/variant=my_kernel +1\.000µ .* 1\.500µ .*\+50\.00% \(p=0\.001 n=7\).*B/s.*peak-B`)
	for _, args := range [][]string{
		{gobench("base.txt", "report", in("base.json")), gobench("new.txt", "report", in("new.json"))},
		{"-col", "side", gobench("both.txt", "compare", in("base.json"), in("new.json"))},
	} {
		out, err := exec.CommandContext(t.Context(), "go", append([]string{"tool", "-C", root, "benchstat"}, args...)...).CombinedOutput()
		if err != nil || !want.Match(out) {
			t.Errorf("benchstat %v: %v\n%s", args, err, out)
		}
	}
}

func TestCompareRevisions(t *testing.T) {
	if !benchtest.Full() {
		t.Skip("it builds the tool three times")
	}
	root := sourceTree(t)
	testscript.Run(t, testscript.Params{
		Files: []string{"testdata/revisions.txtar"},
		Setup: func(env *testscript.Env) error {
			// The builds share this machine's Go settings and caches.
			settings, err := exec.CommandContext(t.Context(), "go", "env", "GOCACHE", "GOMODCACHE", "GOENV").Output()
			if err != nil {
				return err
			}
			values := bytes.Split(settings, []byte("\n"))
			for i, name := range []string{"GOCACHE", "GOMODCACHE", "GOENV"} {
				env.Setenv(name, string(values[i]))
			}
			env.Setenv("ROOT", root)
			return nil
		},
	})
}
