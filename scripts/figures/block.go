package main

import (
	"cmp"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"

	"github.com/fp4bench/fp4bench/internal/fileio/atomicfile"
)

// block is a stretch of a page, between two comments, that this command writes.
type block struct {
	page, name string
	// shows names the measurements whose commands go above the text, and alsoReads any others that it needs.
	shows, alsoReads []string
	// command, if set, runs all of those, and is shown in place of their commands.
	command string
	text    func(measured) (string, error)
	// alsoWrites, if set, writes the files that go with it.
	alsoWrites func(measured) error
	// onlyByName is for a table of another GPU than the H100.
	onlyByName bool
}

// blocksNamed takes no names as all of the H100's.
func blocksNamed(names []string) (chosen []block, err error) {
	if len(names) == 0 {
		return slices.DeleteFunc(slices.Clone(blocks), func(b block) bool { return b.onlyByName }), nil
	}
	var known []string
	for _, b := range blocks {
		known = append(known, b.name)
	}
	for _, name := range names {
		i := slices.Index(known, name)
		if i < 0 {
			return nil, fmt.Errorf("there is no table %s: choose from %s", name, strings.Join(known, ", "))
		}
		chosen = append(chosen, blocks[i])
	}
	return chosen, nil
}

func (b block) needs() []measurement { return measurementsNamed(slices.Concat(b.shows, b.alsoReads)) }

const blockEnd = "<!-- end of figures -->"

func (b block) start() string { return "<!-- figures: " + b.name + " -->" }

func (b block) rewrite(all measured) error {
	page, err := os.ReadFile(b.page)
	if err != nil {
		return err
	}
	rewritten, err := b.within(string(page), all)
	if err != nil {
		return fmt.Errorf("%s: %s: %w", b.page, b.name, err)
	}
	err = atomicfile.Write(b.page, func(w io.Writer) error {
		_, err := io.WriteString(w, rewritten)
		return err
	})
	if err != nil || b.alsoWrites == nil {
		return err
	}
	return b.alsoWrites(all)
}

func (b block) within(page string, all measured) (string, error) {
	before, rest, _ := strings.Cut(page, b.start())
	_, after, closed := strings.Cut(rest, blockEnd)
	if !closed {
		return "", fmt.Errorf("there is no %s with a %s after it", b.start(), blockEnd)
	}
	text, err := b.text(all)
	return before + b.start() + "\n" + b.commands(all) + text + blockEnd + after, err
}

func (b block) commands(all measured) string {
	var lines []string
	add := func(line string) {
		if !slices.Contains(lines, line) {
			lines = append(lines, line)
		}
	}
	for _, m := range measurementsNamed(b.shows) {
		add(cmp.Or(b.command, m.command))
		for _, warning := range all[m.name].Warnings {
			add("# warning: " + warning)
		}
	}
	if len(lines) == 0 {
		return ""
	}
	device := all[b.shows[0]].Device
	card := device.Name
	if device.Driver != "" {
		card += ", driver " + device.Driver
	}
	return fmt.Sprintf("```sh\n# %s\n%s\n```\n\n", card, strings.Join(lines, "\n"))
}
