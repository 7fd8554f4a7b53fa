package gate

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
)

// side is one of the two revisions.
type side struct {
	name, commit string
	// root is the root of its checkout, and tool the fp4bench that runs its suite.
	root, tool string
	// borrowsCases is set if the revision has no cases file of its own.
	borrowsCases bool
}

// label is the result.CommitLabel of the side's runs.
func (s side) label() string { return s.commit[:12] }

// gate is one comparison in progress, in the repository that holds the current folder.
type gate struct {
	Options
	sides [2]side

	repository repository
	// subfolder is the current folder, from the repository's root.
	subfolder string
	// casesPath is the cases file from the repository's root, or absolute if it lies outside.
	casesPath string
	// scratch holds the checkouts.
	scratch string
	claim   claim
}

// open finds the repository and resolves the revisions.
func open(ctx context.Context, options Options) (*gate, error) {
	here := repository{}
	root, err := here.git(ctx, "rev-parse", "--show-toplevel")
	if err != nil {
		return nil, fmt.Errorf("%w\nrun gate within a git repository's working tree", err)
	}
	g := &gate{Options: options, sides: [2]side{{name: "base"}, {name: "new"}}, repository: repository{dir: realPath(root)}}
	g.subfolder, err = here.git(ctx, "rev-parse", "--show-prefix")
	if err != nil {
		return nil, err
	}
	for i, revision := range []string{options.Base, options.New} {
		g.sides[i].commit, err = g.repository.resolve(ctx, revision)
		if err != nil {
			return nil, err
		}
	}
	if g.repository.hasUncommittedChanges(ctx, g.sides[1].commit) {
		g.Notice("the working tree has changes that are not committed, and only committed files count")
	}
	g.casesPath = g.locateCases()
	return g, nil
}

// close removes the checkouts, and the claim on Out.
func (g *gate) close() {
	if g.claim.isOwn() {
		if err := os.Remove(g.claim.path); err != nil {
			g.Notice(err.Error())
		}
	}
	if err := os.RemoveAll(g.scratch); err != nil {
		g.Notice("a checkout is left behind: " + err.Error())
	}
}

func (g *gate) checkOut(ctx context.Context) error {
	scratch, err := os.MkdirTemp("", "fp4bench-gate-")
	if err != nil {
		return err
	}
	g.scratch = realPath(scratch)
	for i := range g.sides {
		s := &g.sides[i]
		s.root = filepath.Join(g.scratch, s.name)
		g.progress("checking out %s, %s", s.name, s.label())
		if err := g.repository.checkOut(ctx, s.commit, s.root, g.Notice); err != nil {
			return err
		}
		if err := os.MkdirAll(g.workDir(*s), 0o777); err != nil {
			return err
		}
	}
	return nil
}

// workDir is the current folder's counterpart in a side's checkout. The build and the suites run there.
func (g *gate) workDir(s side) string { return filepath.Join(s.root, g.subfolder) }

func (g *gate) build(ctx context.Context) error {
	if g.Build == "" {
		return nil
	}
	for _, s := range g.sides {
		g.progress("building %s", s.name)
		if err := g.run(ctx, step{name: "building " + s.name, side: s, command: append(slices.Clone(shell), g.Build)}); err != nil {
			return err
		}
	}
	return nil
}

func (g *gate) progress(format string, args ...any) {
	_, _ = fmt.Fprintf(g.Log, "== "+format+"\n", args...) // a closed log is no reason to stop
}
