package gate

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// locateCases makes the cases file's path relative to the repository's root, however it was typed. The working
// tree's copy would give both sides the same kernels.
func (g *gate) locateCases() string {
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

// casesOf is the path of a side's cases file.
func (g *gate) casesOf(s side) string {
	if filepath.IsAbs(g.casesPath) {
		return g.casesPath
	}
	return filepath.Join(s.root, g.casesPath)
}

// casesAsTyped is the cases file's path from workDir, so that a suite's messages name files as the user typed them.
func (g *gate) casesAsTyped() string {
	if relative, err := filepath.Rel(filepath.Clean(g.subfolder), g.casesPath); err == nil {
		return relative
	}
	return g.casesPath
}

// supplyCases gives a revision that lacks the cases file the other's, or else the working tree's.
func (g *gate) supplyCases() error {
	if g.Cases == "" {
		return nil
	}
	type source struct{ name, path string }
	sources := []source{
		{"new", g.casesOf(g.sides[1])}, {"base", g.casesOf(g.sides[0])}, {"the working tree", filepath.Join(g.repository.dir, g.casesPath)},
	}
	found := slices.IndexFunc(sources, func(s source) bool { return exists(s.path) })
	if found < 0 {
		return fmt.Errorf("--cases: there is no %s, in either revision or in the working tree", g.Cases)
	}
	if info, err := os.Stat(sources[found].path); err != nil || !info.Mode().IsRegular() {
		return fmt.Errorf("--cases: %s is not a plain file, and each run reads it anew", g.Cases)
	}
	for i, s := range g.sides {
		if exists(g.casesOf(s)) {
			continue
		}
		g.sides[i].borrowsCases = true
		g.Notice(fmt.Sprintf("%s has no %s, so it runs that of %s", s.name, g.Cases, sources[found].name))
		if err := copyInto(s.root, g.casesPath, sources[found].path); err != nil {
			return err
		}
	}
	return nil
}

// copyInto copies source to a name within the folder, and refuses a symlink that leads out of it.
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

// checkCases reads both sides' cases before either runs.
func (g *gate) checkCases() error {
	readsRevision, err := g.checkInputs()
	if err != nil {
		// The checkouts will be gone, so name their files by side, as in new/ci/cases.txt.
		err = errors.New(strings.ReplaceAll(err.Error(), g.scratch+string(filepath.Separator), ""))
	}
	switch {
	case err != nil && g.Tool == "":
		return err
	case err != nil:
		// Another fp4bench may take cases that this one does not, and is itself what the gate compares.
		g.Notice("this fp4bench would refuse the cases, and leaves them to --tool: " + err.Error())
	case !readsRevision && !g.hasOwnTools():
		g.Notice("the cases name no kernel or input in the repository, so both sides run the same code")
	}
	return nil
}

// checkInputs refuses cases that read the working tree's copy of a file that the revision has too, as a
// change to that file would pass unseen. It reports whether the cases read any file of a revision.
func (g *gate) checkInputs() (readsRevision bool, err error) {
	if g.Cases == "" {
		return false, nil
	}
	for _, s := range g.sides {
		paths, err := g.Inputs(g.casesOf(s))
		if err != nil && s.borrowsCases {
			return false, fmt.Errorf("%w\n%s has no cases of its own: a kernel can be gated from the commit after the one that adds it", err, s.name)
		}
		if err != nil {
			return false, err
		}
		for _, path := range paths {
			if !exists(path) {
				continue
			}
			_, inCheckout := within(s.root, realPath(path))
			inside, inWorkingTree := within(g.repository.dir, realPath(path))
			if inCheckout {
				readsRevision = true
			} else if inWorkingTree && exists(filepath.Join(s.root, inside)) {
				return false, fmt.Errorf("the cases read %s from the working tree, so both sides would run the same\n"+
					"keep the cases file in the repository, and write that path relative to it", inside)
			}
		}
	}
	return readsRevision, nil
}
