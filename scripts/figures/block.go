package main

import (
	"fmt"
	"io"
	"os"
	"slices"
	"strings"

	"github.com/fp4bench/fp4bench/internal/atomicfile"
)

// block is a stretch of a page, between two comments, that this command writes.
type block struct {
	page, name string
	// shows names the measurements whose commands go above the text.
	shows []string
	text  func(measured) (string, error)
}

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
	return atomicfile.Write(b.page, func(w io.Writer) error {
		_, err := io.WriteString(w, rewritten)
		return err
	})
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
	for _, m := range slices.Concat(measurements, gateMeasurements) {
		if !slices.Contains(b.shows, m.name) {
			continue
		}
		lines = append(lines, strings.Replace(m.command, " --shape "+mainShapes+",", " \\\n  --shape "+mainShapes+",", 1))
		for _, warning := range all[m.name].Warnings {
			lines = append(lines, "# warning: "+warning)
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
