package gate

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
)

// gitLocations are set within a git hook, and would point a git command in a checkout at the user's repository.
var gitLocations = []string{"GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR", "GIT_OBJECT_DIRECTORY", "GIT_PREFIX"}

// environment is this process's, without gitLocations.
func environment() []string {
	return slices.DeleteFunc(os.Environ(), func(variable string) bool {
		name, _, _ := strings.Cut(variable, "=")
		return slices.Contains(gitLocations, name)
	})
}

// repository is a working tree, or a folder in one.
type repository struct {
	dir string
	// index, if set, takes the place of its index file.
	index string
	// lostTree is set if dir is only a .git folder, whose core.worktree may no longer exist.
	lostTree bool
}

// git runs a git command, and returns its stdout without the final newline.
func (r repository) git(ctx context.Context, args ...string) (string, error) {
	cmd := exec.CommandContext(ctx, "git", args...)
	cmd.Dir, cmd.Env = r.dir, append(environment(), "GIT_OPTIONAL_LOCKS=0")
	if r.index != "" {
		cmd.Env = append(cmd.Env, "GIT_INDEX_FILE="+r.index)
	}
	if r.lostTree {
		cmd.Env = append(cmd.Env, "GIT_WORK_TREE=.")
	}
	out, err := cmd.Output()
	if ctx.Err() != nil {
		return "", ctx.Err()
	}
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		err = fmt.Errorf("git: %s", strings.TrimSpace(string(exit.Stderr)))
	}
	return strings.TrimSuffix(string(out), "\n"), err
}

func (r repository) resolve(ctx context.Context, revision string) (commit string, err error) {
	commit, err = r.git(ctx, "rev-parse", "--verify", "--quiet", "--end-of-options", revision+"^{commit}")
	if err != nil && ctx.Err() == nil {
		return "", fmt.Errorf("%q is not a commit of %s: fetch it first, and deepen a shallow clone", revision, r.dir)
	}
	return commit, err
}

// hasUncommittedChanges reports whether the working tree is at the commit, and differs from it.
func (r repository) hasUncommittedChanges(ctx context.Context, commit string) bool {
	if head, _ := r.resolve(ctx, "HEAD"); head != commit {
		return false
	}
	changes, _ := r.git(ctx, "status", "--porcelain", "--untracked-files=no") // only a notice depends on it
	return changes != ""
}

// checkOut makes dest a repository of its own at the commit, with its submodules. `git worktree` would
// register dest in the user's repository, where a killed task leaves it and tasks that start together collide.
func (r repository) checkOut(ctx context.Context, commit, dest string, notice func(string)) error {
	if err := r.lendObjects(ctx, dest); err != nil {
		return err
	}
	checkout := repository{dir: dest}
	// The user's repository writes the files, as it has the filters, such as LFS, and the remote of a partial clone.
	writer := repository{dir: r.dir, index: filepath.Join(dest, ".git", "index")}
	settings := []string{"--work-tree", dest, "-c", "core.sparseCheckout=false", "-c", "core.splitIndex=false", "-c", "core.fsmonitor=false"}
	if _, err := writer.git(ctx, append(settings, "read-tree", "--reset", "-u", "--no-recurse-submodules", commit)...); err != nil {
		return err
	}
	if _, err := checkout.git(ctx, "update-ref", "--no-deref", "HEAD", commit); err != nil {
		return err
	}
	return r.checkOutSubmodules(ctx, checkout, notice)
}

// lendObjects creates a repository in dest that reads this one's objects through git's alternates.
func (r repository) lendObjects(ctx context.Context, dest string) error {
	answers, err := r.git(ctx, "rev-parse", "--show-object-format", "--path-format=absolute", "--git-common-dir")
	if err != nil {
		return err
	}
	format, gitDir, _ := strings.Cut(answers, "\n")
	if _, err := (repository{}).git(ctx, "init", "--quiet", "--template=", "--object-format="+format, dest); err != nil {
		return err
	}
	alternates := filepath.Join(dest, ".git", "objects", "info", "alternates")
	if err := os.WriteFile(alternates, []byte(filepath.Join(gitDir, "objects")+"\n"), 0o666); err != nil {
		return err
	}
	shallow, err := os.ReadFile(filepath.Join(gitDir, "shallow"))
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	return os.WriteFile(filepath.Join(dest, ".git", "shallow"), shallow, 0o666)
}

// checkOutSubmodules takes each submodule from the user's own clone, so it needs no network.
func (r repository) checkOutSubmodules(ctx context.Context, checkout repository, notice func(string)) error {
	const submoduleMode = "160000"
	entries, err := checkout.git(ctx, "ls-files", "--stage", "-z")
	if err != nil {
		return err
	}
	for entry := range strings.SplitSeq(entries, "\x00") {
		facts, path, _ := strings.Cut(entry, "\t")
		fields := strings.Fields(facts)
		if len(fields) == 0 || fields[0] != submoduleMode {
			continue
		}
		submodule, found := r.cloneOf(ctx, checkout, path)
		if !found {
			notice(fmt.Sprintf("the submodule %s is left empty, as it is in the working tree", path))
			continue
		}
		commit, err := submodule.resolve(ctx, fields[1])
		if err != nil {
			return err
		}
		if err := submodule.checkOut(ctx, commit, filepath.Join(checkout.dir, path), notice); err != nil {
			return err
		}
	}
	return nil
}

// cloneOf finds the user's clone of a checkout's submodule. Git keeps the clone in .git/modules, even after a move or removal.
func (r repository) cloneOf(ctx context.Context, checkout repository, path string) (clone repository, found bool) {
	if dir := filepath.Join(r.dir, path); exists(filepath.Join(dir, ".git")) {
		return repository{dir: dir}, true
	}
	settings, _ := checkout.git(ctx, "config", "--file", ".gitmodules", "--null", "--list") // without it, there is no name
	for setting := range strings.SplitSeq(settings, "\x00") {
		if key, isOwn := strings.CutSuffix(setting, ".path\n"+path); isOwn {
			dir, err := r.git(ctx, "rev-parse", "--path-format=absolute", "--git-path", "modules/"+strings.TrimPrefix(key, "submodule."))
			return repository{dir: dir, lostTree: true}, err == nil && exists(filepath.Join(dir, "HEAD"))
		}
	}
	return repository{}, false
}
