// Package gate runs the suites of two git revisions in turns. It works in checkouts of its own, and writes
// nothing to the user's repository.
package gate

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strconv"

	"github.com/fp4bench/fp4bench/internal/result"
)

// Options say what to run. Paths are as the user typed them, in the current folder.
type Options struct {
	Base, New string
	Cases     string
	// Build is a shell command, or empty.
	Build   string
	Repeats int
	// Suite is the command that runs a suite, without --cases and -o.
	Suite []string
	// Log takes the progress, and what the steps print.
	Log    io.Writer
	Notice func(string)
}

// Side is one of the two revisions.
type Side struct {
	Name   string
	Commit string
	// BorrowsCases says that it has no cases file of its own.
	BorrowsCases bool
	// root is its checkout's.
	root string
}

// label is what its runs have as their result.CommitLabel.
func (s Side) label() string { return s.Commit[:12] }

// Runs holds BASE's runs, and NEW's.
type Runs [2][]*result.File

// Gate is two revisions of the repository that holds the current folder. Close it.
type Gate struct {
	Options
	Sides [2]Side

	repository repository
	// subfolder is the current folder, from the repository's root.
	subfolder string
	// cases is the cases file from the repository's root, or absolute if it lies outside.
	cases string
	// scratch holds the checkouts.
	scratch string
	claim   claim
}

// Open finds the repository and the revisions.
func Open(ctx context.Context, options Options) (*Gate, error) {
	here := repository{}
	root, err := here.git(ctx, "rev-parse", "--show-toplevel")
	if err != nil {
		return nil, fmt.Errorf("%w\nrun gate within a git repository's working tree", err)
	}
	g := &Gate{Options: options, Sides: [2]Side{{Name: "base"}, {Name: "new"}}, repository: repository{dir: realPath(root)}}
	g.subfolder, err = here.git(ctx, "rev-parse", "--show-prefix")
	if err != nil {
		return nil, err
	}
	for i, revision := range []string{options.Base, options.New} {
		g.Sides[i].Commit, err = g.repository.resolve(ctx, revision)
		if err != nil {
			return nil, err
		}
	}
	if g.repository.hasUncommittedChanges(ctx, g.Sides[1].Commit) {
		g.Notice("the working tree has changes that are not committed, and only committed files count")
	}
	g.cases = g.locateCases()
	return g, nil
}

// Close removes the checkouts, and the claim on the folder of results.
func (g *Gate) Close() {
	if g.claim.isOwn() {
		if err := os.Remove(g.claim.path); err != nil {
			g.Notice(err.Error())
		}
	}
	if err := os.RemoveAll(g.scratch); err != nil {
		g.Notice("a checkout is left behind: " + err.Error())
	}
}

// Prepare checks out both revisions, and builds them.
func (g *Gate) Prepare(ctx context.Context) error {
	scratch, err := os.MkdirTemp("", "fp4bench-gate-")
	if err != nil {
		return err
	}
	g.scratch = realPath(scratch)
	for i := range g.Sides {
		side := &g.Sides[i]
		side.root = filepath.Join(g.scratch, side.Name)
		g.progress("checking out %s, %s", side.Name, side.label())
		if err := g.repository.checkOut(ctx, side.Commit, side.root, g.Notice); err != nil {
			return err
		}
		if err := os.MkdirAll(filepath.Join(side.root, g.subfolder), 0o777); err != nil {
			return err
		}
	}
	if err := g.supplyCases(); err != nil || g.Build == "" {
		return err
	}
	for _, side := range g.Sides {
		g.progress("building %s", side.Name)
		build := step{name: "building " + side.Name, side: side, command: append(slices.Clone(shell), g.Build)}
		if err := g.run(ctx, build); err != nil {
			return err
		}
	}
	return nil
}

// Measure runs the suites in the order base, new, new, base and so on, so that a steady drift favours neither.
func (g *Gate) Measure(ctx context.Context) (runs Runs, err error) {
	order := []int{0, 1}
	for repeat := 1; repeat <= g.Repeats; repeat++ {
		for _, i := range order {
			g.progress("run %d of %d, %s", repeat, g.Repeats, g.Sides[i].Name)
			file, err := g.runSuite(ctx, g.Sides[i], g.Sides[1-i], repeat)
			if err != nil {
				return Runs{}, err
			}
			runs[i] = append(runs[i], file)
		}
		slices.Reverse(order)
	}
	return runs, nil
}

func (g *Gate) runSuite(ctx context.Context, side, other Side, repeat int) (*result.File, error) {
	out := filepath.Join(g.scratch, side.Name+strconv.Itoa(repeat)+".json")
	command := append(slices.Clone(g.Suite), "--cases", g.casesAsTyped(), "--other-cases", g.CasesOf(other),
		"--label", result.CommitLabel+"="+side.label(), "--out", out)
	runErr := g.run(ctx, step{name: "the suite of " + side.Name, side: side, command: command, isSuite: true})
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
	files[0].Path = pathOfRun(side, repeat, files[0].Shard)
	return files[0], nil
}

func (g *Gate) progress(format string, args ...any) {
	_, _ = fmt.Fprintf(g.Log, "== "+format+"\n", args...) // a closed log is no reason to stop
}
