package gate

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// locateCases finds the file in the repository however it was named. Read from the working tree, it would
// give both sides the same kernels.
func (g *Gate) locateCases() string {
	path := g.Cases
	if !filepath.IsAbs(path) {
		path = filepath.Join(g.repository.dir, g.subfolder, path)
	}
	if inside, ok := within(g.repository.dir, path); ok {
		return inside
	}
	if inside, ok := within(g.repository.dir, realPath(path)); ok {
		return inside
	}
	return path
}

// CasesOf is the path of a side's cases file.
func (g *Gate) CasesOf(side Side) string {
	if filepath.IsAbs(g.cases) {
		return g.cases
	}
	return filepath.Join(side.root, g.cases)
}

// casesAsTyped is the path from the folder in which a step runs, so that its messages name files as the user knows them.
func (g *Gate) casesAsTyped() string {
	if relative, err := filepath.Rel(filepath.Clean(g.subfolder), g.cases); err == nil {
		return relative
	}
	return g.cases
}

// supplyCases gives a revision that lacks the cases file the other's, or else the working tree's.
func (g *Gate) supplyCases() error {
	type source struct{ name, path string }
	sources := []source{
		{"new", g.CasesOf(g.Sides[1])}, {"base", g.CasesOf(g.Sides[0])}, {"the working tree", filepath.Join(g.repository.dir, g.cases)},
	}
	found := slices.IndexFunc(sources, func(s source) bool { return exists(s.path) })
	if found < 0 {
		return fmt.Errorf("--cases: there is no %s, in either revision or in the working tree", g.Cases)
	}
	if info, err := os.Stat(sources[found].path); err != nil || !info.Mode().IsRegular() {
		return fmt.Errorf("--cases: %s is not a plain file, and each run reads it anew", g.Cases)
	}
	for i, side := range g.Sides {
		if exists(g.CasesOf(side)) {
			continue
		}
		g.Sides[i].BorrowsCases = true
		g.Notice(fmt.Sprintf("%s has no %s, so it runs that of %s", side.Name, g.Cases, sources[found].name))
		if err := copyInto(side.root, g.cases, sources[found].path); err != nil {
			return err
		}
	}
	return nil
}

// copyInto follows no link out of the folder.
func copyInto(folder, name, source string) error {
	text, err := os.ReadFile(source)
	if err != nil {
		return err
	}
	root, err := os.OpenRoot(folder)
	if err != nil {
		return err
	}
	defer root.Close()
	if err := root.MkdirAll(filepath.Dir(name), 0o777); err != nil {
		return err
	}
	return root.WriteFile(name, text, 0o666)
}

// CheckFiles refuses cases that read the working tree's copy of a file that the revision has too, as any
// change to it would pass unseen. It reports whether they read a file of the revision at all.
func (g *Gate) CheckFiles(side Side, paths []string) (readsRevision bool, err error) {
	for _, path := range paths {
		if !exists(path) {
			continue
		}
		_, inCheckout := within(side.root, realPath(path))
		inside, inWorkingTree := within(g.repository.dir, realPath(path))
		if inCheckout {
			readsRevision = true
		} else if inWorkingTree && exists(filepath.Join(side.root, inside)) {
			return false, fmt.Errorf("the cases read %s from the working tree, so both sides would run the same\n"+
				"keep the cases file in the repository, and write that path relative to it", inside)
		}
	}
	return readsRevision, nil
}

// Reword names the files in an error from their side, as in new/ci/cases.txt, since the checkouts will be gone.
func (g *Gate) Reword(err error) error {
	return errors.New(strings.ReplaceAll(err.Error(), g.scratch+string(filepath.Separator), ""))
}

func within(folder, path string) (relative string, ok bool) {
	relative, err := filepath.Rel(folder, path)
	return relative, err == nil && filepath.IsLocal(relative)
}

// realPath is absolute, and has no links as far as it exists.
func realPath(path string) string {
	path, _ = filepath.Abs(path) // fails only with no current folder, which git has already needed
	if resolved, err := filepath.EvalSymlinks(path); err == nil {
		return resolved
	}
	if parent := filepath.Dir(path); parent != path {
		return filepath.Join(realPath(parent), filepath.Base(path))
	}
	return path
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}
