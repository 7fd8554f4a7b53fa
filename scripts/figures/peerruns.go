package main

import (
	"context"
	"embed"
	"fmt"
	"hash/crc32"
	"io/fs"
	"os"
	"os/exec"
	"path"
	"runtime"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/fp4bench/fp4bench/internal/userkernel/peers"
)

//go:embed peers/*.txt
var peerCases embed.FS

const (
	peerFlags = " --runs 10"
	allPeers  = "--peer " + peers.All
)

// peerBlocks has a table for each cases file, so that one can be measured without the others.
var peerBlocks, peerRuns = func() (tables []block, all []measurement) {
	paths, _ := fs.Glob(peerCases, "peers/*.txt") // the pattern is well formed
	for _, file := range paths {
		cases, _ := peerCases.ReadFile(file) // it is part of the binary
		runs := runsOf(string(cases))
		tables = append(tables, block{
			page: benchmarks, name: "peers-" + strings.TrimSuffix(path.Base(file), ".txt"), shows: namesOf(runs),
			command: "fp4bench suite --cases scripts/figures/" + file + peerFlags,
			text:    func(m measured) (string, error) { return peersTable(m.rows(namesOf(runs)...)), nil },
		})
		all = append(all, runs...)
	}
	return tables, all
}()

// runsOf makes each line of a cases file a measurement, as one takes minutes. Its name is a hash of the line, so its
// saved result survives edits to the other lines.
func runsOf(cases string) (runs []measurement) {
	for line := range strings.Lines(cases) {
		line, _, _ = strings.Cut(line, "#")
		if line = strings.TrimSpace(line); line != "" {
			runs = append(runs, measurement{fmt.Sprintf("peers-%08x", crc32.ChecksumIEEE([]byte(line))), "fp4bench " + line + peerFlags})
		}
	}
	return runs
}

func (m measurement) hasPeers() bool { return strings.Contains(m.command, allPeers) }

// compilations are the commands that run each of its peers alone, once.
func (m measurement) compilations() (each []measurement) {
	if !m.hasPeers() {
		return nil
	}
	for _, peer := range peers.Names(strings.Fields(m.command)[1]) {
		command := strings.Replace(strings.TrimSuffix(m.command, peerFlags), allPeers, "--peer "+peer, 1)
		each = append(each, measurement{m.name, command + " --profile"})
	}
	return each
}

// compilePeers fills Triton's and Humming's caches in parallel, where a timed run would compile one kernel at a time.
// Inductor's cache is discarded, as its choices were autotuned on a shared GPU.
func compilePeers(tool string, runs []measurement) error {
	inductor, err := os.MkdirTemp("", "inductor")
	if err != nil {
		return err
	}
	var all errgroup.Group
	all.SetLimit(runtime.NumCPU())
	for _, m := range runs {
		for _, one := range m.compilations() {
			cmd := exec.CommandContext(context.Background(), tool, strings.Fields(one.command)[1:]...)
			cmd.Env = append(os.Environ(), "TORCHINDUCTOR_CACHE_DIR="+inductor)
			all.Go(cmd.Run)
		}
	}
	_ = all.Wait() // the timed run reports any failure
	return os.RemoveAll(inductor)
}
