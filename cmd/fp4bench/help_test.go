package main

import (
	"strings"
	"testing"

	"github.com/fp4bench/fp4bench/internal/report"
)

func TestEveryHelpHasExamplesAndFitsATerminal(t *testing.T) {
	root := newRootCommand()
	for _, cmd := range append(root.Commands(), root) {
		if cmd.Hidden {
			continue
		}
		var help strings.Builder
		args := append(strings.Fields(cmd.CommandPath())[1:], "--help")
		if code := run(t.Context(), args, &help, &help); code != exitOK || !strings.Contains(help.String(), "Examples:") {
			t.Errorf("%v: exit code %d with\n%s", args, code, &help)
		}
		for line := range strings.Lines(help.String()) {
			if len(line) > report.TextWidth+1 {
				t.Errorf("%v: too wide: %s", args, line)
			}
		}
	}
}
