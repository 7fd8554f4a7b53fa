package gate

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/fp4bench/fp4bench/internal/fileio/atomicfile"
	"github.com/fp4bench/fp4bench/internal/result"
	"github.com/fp4bench/fp4bench/internal/result/compare"
)

// pathOfRun is a run's path within Out, in the layout that result.Load reads.
func pathOfRun(s side, repeat int, shard *result.Shard) string {
	if shard == nil {
		return filepath.Join(s.name, strconv.Itoa(repeat)+".json")
	}
	return filepath.Join(s.name, strconv.Itoa(repeat), shardFile(*shard))
}

func shardFile(shard result.Shard) string { return fmt.Sprintf("shard-%d.json", shard.Index) }

// claimFile is the lock file in Out. A shard appends its index to the name.
const claimFile = ".gate-running"

// claim is a gate's lock file. Its text is a line that names the comparison, and a random token.
type claim struct{ path, text string }

func (c claim) isOwn() bool {
	text, err := os.ReadFile(c.path)
	return err == nil && string(text) == c.text
}

func (g *gate) comparison(shards int) string {
	return fmt.Sprintf("%s against %s, shards: %d\n", g.sides[1].commit, g.sides[0].commit, shards)
}

func (g *gate) claimOut() error {
	if g.Out == "" {
		return nil
	}
	if err := os.MkdirAll(g.Out, 0o777); err != nil {
		return fmt.Errorf("-o: %w", err)
	}
	if g.Shard != nil {
		return g.claimShard(g.Out, *g.Shard)
	}
	return g.claimWhole(g.Out)
}

// claimWhole locks the folder. It must be empty, as earlier files would count as runs of this comparison.
func (g *gate) claimWhole(folder string) error {
	own := claim{filepath.Join(folder, claimFile), g.comparison(1) + rand.Text()}
	file, err := os.OpenFile(own.path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o666)
	if errors.Is(err, fs.ErrExist) {
		return errClaimed(own.path)
	} else if err != nil {
		return fmt.Errorf("-o: %w", err)
	}
	g.claim = own
	_, err = file.WriteString(own.text)
	if err := errors.Join(err, file.Close()); err != nil {
		return fmt.Errorf("-o: %w", errors.Join(err, os.Remove(own.path)))
	}
	if entries, _ := os.ReadDir(folder); len(entries) > 1 {
		return fmt.Errorf("-o: %s is not empty: remove it, or name another folder", folder)
	}
	return nil
}

func errClaimed(path string) error {
	return fmt.Errorf("-o: another gate is running for %s: name another folder, or if that gate was killed, remove %s", filepath.Dir(path), path)
}

// claimShard locks one shard of a folder that all the shards share. It takes over from an earlier attempt at the shard
// and removes its runs, so that a requeued task never mixes the runs of two cards.
func (g *gate) claimShard(folder string, shard result.Shard) error {
	for _, path := range matching(folder, claimFile+"*") {
		text, err := os.ReadFile(path)
		if err == nil && (filepath.Base(path) == claimFile || !strings.HasPrefix(string(text), g.comparison(shard.Count))) {
			return errClaimed(path)
		}
	}
	another := fmt.Errorf("-o: %s holds the results of another comparison: remove it, or name another folder", folder)
	var earlier []string
	for _, s := range g.sides {
		if len(matching(folder, s.name+"/*.json")) > 0 {
			return another
		}
		for _, path := range matching(folder, s.name+"/*/"+shardFile(shard)) {
			files, err := result.Load(path)
			if err == nil && (files[0].Labels[result.CommitLabel] != s.label() || files[0].Shard == nil || files[0].Shard.Count != shard.Count) {
				return another
			}
			earlier = append(earlier, path)
		}
	}
	for _, path := range earlier {
		if err := os.Remove(path); err != nil {
			return err
		}
	}
	g.claim = claim{filepath.Join(folder, fmt.Sprint(claimFile, "-", shard.Index)), g.comparison(shard.Count) + rand.Text()}
	return atomicfile.Write(g.claim.path, func(w io.Writer) error {
		_, err := io.WriteString(w, g.claim.text)
		return err
	})
}

func matching(folder, pattern string) []string {
	paths, _ := fs.Glob(os.DirFS(folder), pattern) // our patterns are valid
	for i, path := range paths {
		paths[i] = filepath.Join(folder, path)
	}
	return paths
}

// saveRuns writes the runs into Out. It comes after the last run, so a gate that stops early leaves none.
func (g *gate) saveRuns(r runs) error {
	if g.Out == "" {
		return nil
	}
	if !g.claim.isOwn() {
		return fmt.Errorf("-o: another gate has taken this one's place in %s, so these runs are not saved", g.Out)
	}
	for _, file := range slices.Concat(r[0], r[1]) {
		path := filepath.Join(g.Out, file.Path)
		if err := os.MkdirAll(filepath.Dir(path), 0o777); err != nil {
			return err
		}
		if err := atomicfile.Write(path, file.Write); err != nil {
			return err
		}
	}
	return nil
}

func (g *gate) saveVerdict(c *compare.Comparison) error {
	save := func(name string, render func(io.Writer, *compare.Comparison) error) error {
		return atomicfile.Write(filepath.Join(g.Out, name), func(w io.Writer) error { return render(w, c) })
	}
	return errors.Join(save("summary.md", g.Reports.Markdown), save("comparison.html", g.Reports.HTML))
}

func (g *gate) saveNoVerdict(cause error) error {
	messages := cause.Error()
	if failed, ok := errors.AsType[*StepError](cause); ok {
		messages = failed.Output + messages
	}
	return atomicfile.Write(filepath.Join(g.Out, "summary.md"), func(w io.Writer) error { return g.Reports.NoVerdict(w, messages) })
}
