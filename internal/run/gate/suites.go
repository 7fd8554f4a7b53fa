package gate

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"

	"github.com/fp4bench/fp4bench/internal/result"
)

// runs holds BASE's runs, and NEW's.
type runs [2][]*result.File

// findTools comes after the builds, and before any suite, so that a missing tool wastes no run.
func (g *gate) findTools() (err error) {
	for i, s := range g.sides {
		g.sides[i].tool, err = g.toolOf(s)
		if err != nil {
			return err
		}
	}
	return nil
}

// hasOwnTools reports whether each revision runs the fp4bench in its own checkout.
func (g *gate) hasOwnTools() bool { return g.Tool != "" && !filepath.IsAbs(g.Tool) }

func (g *gate) toolOf(s side) (string, error) {
	if g.Tool == "" {
		return os.Executable()
	}
	path := g.Tool
	if g.hasOwnTools() {
		path = filepath.Join(g.workDir(s), path)
	}
	path, err := exec.LookPath(path) // an absolute path is only checked, and PATH is not searched
	if err != nil {
		return "", fmt.Errorf("--tool: %s has no program %s: make it with --build", s.name, g.Tool)
	}
	return path, nil
}

// measure runs the suites in the order base, new, new, base and so on, so that a steady drift favours neither.
func (g *gate) measure(ctx context.Context) (all runs, err error) {
	order := []int{0, 1}
	for repeat := 1; repeat <= g.Repeats; repeat++ {
		for _, i := range order {
			g.progress("run %d of %d, %s", repeat, g.Repeats, g.sides[i].name)
			file, err := g.runSuite(ctx, g.sides[i], g.sides[1-i], repeat)
			if err != nil {
				return runs{}, err
			}
			all[i] = append(all[i], file)
		}
		slices.Reverse(order)
	}
	return all, nil
}

func (g *gate) runSuite(ctx context.Context, s, other side, repeat int) (*result.File, error) {
	out := filepath.Join(g.scratch, s.name+strconv.Itoa(repeat)+".json")
	runErr := g.run(ctx, step{name: "the suite of " + s.name, side: s, command: g.suiteCommand(s, other, out), isSuite: true})
	files, loadErr := result.Load(out)
	// A wrong row is for the comparison to judge, but a run that stopped early is no evidence.
	failed, ran := errors.AsType[*StepError](runErr)
	onlyWrongRows := ran && failed.State.ExitCode() == 1 && loadErr == nil && files[0].Complete
	if runErr != nil && !onlyWrongRows {
		return nil, runErr
	}
	if loadErr != nil {
		return nil, loadErr
	}
	files[0].Path = pathOfRun(s, repeat, files[0].Shard)
	return files[0], nil
}

// suiteCommand gives a Tool only documented flags, as it may be of another release. It does not see the other
// side's cases either, which may name a variant that it lacks.
func (g *gate) suiteCommand(s, other side, out string) []string {
	command := append([]string{s.tool, "suite"}, g.SuiteFlags...)
	if g.Cases != "" {
		command = append(command, "--cases", g.casesAsTyped())
	}
	if g.Tool == "" {
		command = append(command, "--other-cases", g.casesOf(other))
	}
	return append(command, "--label", result.CommitLabel+"="+s.label(), "--out", out)
}
