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
)

// pathOfRun is where a run goes in the folder of results. result.Load reads each side's part of it.
func pathOfRun(side Side, repeat int, shard *result.Shard) string {
	if shard == nil {
		return filepath.Join(side.Name, strconv.Itoa(repeat)+".json")
	}
	return filepath.Join(side.Name, strconv.Itoa(repeat), shardFile(*shard))
}

func shardFile(shard result.Shard) string { return fmt.Sprintf("shard-%d.json", shard.Index) }

// claimFile marks a folder that a gate is running for. A shard's has its number after this name.
const claimFile = ".gate-running"

// claim is a file that tells other gates of this one until Close. Its first line names the comparison.
type claim struct{ folder, path, text string }

func (c claim) isOwn() bool {
	text, err := os.ReadFile(c.path)
	return err == nil && string(text) == c.text
}

func (g *Gate) comparison(shards int) string {
	return fmt.Sprintf("%s against %s, shards: %d\n", g.Sides[1].Commit, g.Sides[0].Commit, shards)
}

// Claim makes the folder of a whole comparison, in which earlier files would count as runs of this one.
func (g *Gate) Claim(folder string) error {
	if err := os.MkdirAll(folder, 0o777); err != nil {
		return fmt.Errorf("-o: %w", err)
	}
	own := claim{folder, filepath.Join(folder, claimFile), g.comparison(1) + rand.Text()}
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

// ClaimShard makes a folder that all the shards share. It takes over from an earlier try at this shard, and removes
// what that left, so that a requeued task never mixes the runs of two cards.
func (g *Gate) ClaimShard(folder string, shard result.Shard) error {
	for _, path := range matching(folder, claimFile+"*") {
		text, err := os.ReadFile(path)
		if err == nil && (filepath.Base(path) == claimFile || !strings.HasPrefix(string(text), g.comparison(shard.Count))) {
			return errClaimed(path)
		}
	}
	another := fmt.Errorf("-o: %s holds the results of another comparison: remove it, or name another folder", folder)
	var earlier []string
	for _, side := range g.Sides {
		if len(matching(folder, side.Name+"/*.json")) > 0 {
			return another
		}
		for _, path := range matching(folder, side.Name+"/*/"+shardFile(shard)) {
			files, err := result.Load(path)
			if err == nil && (files[0].Labels[result.CommitLabel] != side.label() || files[0].Shard == nil || files[0].Shard.Count != shard.Count) {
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
	if err := os.MkdirAll(folder, 0o777); err != nil {
		return fmt.Errorf("-o: %w", err)
	}
	g.claim = claim{folder, filepath.Join(folder, fmt.Sprint(claimFile, "-", shard.Index)), g.comparison(shard.Count) + rand.Text()}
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

// Save writes the runs into the claimed folder. It comes after the last run, so a task that stops early leaves none.
func (g *Gate) Save(r Runs) error {
	if !g.claim.isOwn() {
		return fmt.Errorf("-o: another gate has taken this one's place in %s, so these runs are not saved", g.claim.folder)
	}
	for _, file := range slices.Concat(r[0], r[1]) {
		path := filepath.Join(g.claim.folder, file.Path)
		if err := os.MkdirAll(filepath.Dir(path), 0o777); err != nil {
			return err
		}
		if err := atomicfile.Write(path, file.Write); err != nil {
			return err
		}
	}
	return nil
}
