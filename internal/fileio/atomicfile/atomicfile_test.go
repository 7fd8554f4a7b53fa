package atomicfile

import (
	"errors"
	"io"
	"os"
	"path/filepath"
	"testing"
)

func writeText(text string, failure error) func(io.Writer) error {
	return func(w io.Writer) error {
		_, err := io.WriteString(w, text)
		return errors.Join(err, failure)
	}
}

func TestAFailedWriteLosesNothing(t *testing.T) {
	dir := t.TempDir()
	path, full := filepath.Join(dir, "out"), errors.New("disk full")
	if err := errors.Join(Write(path, writeText("old", nil)), Check(path)); err != nil {
		t.Fatal(err)
	}
	if err := Write(path, writeText("new", full)); !errors.Is(err, full) {
		t.Errorf("got %v, want the writer's error", err)
	}
	content, _ := os.ReadFile(path)
	if entries, _ := os.ReadDir(dir); string(content) != "old" || len(entries) != 1 {
		t.Errorf("left %q among %v", content, entries)
	}
}

func TestALinkStaysALink(t *testing.T) {
	target, link := filepath.Join(t.TempDir(), "target"), filepath.Join(t.TempDir(), "link")
	if err := errors.Join(Write(target, writeText("old", nil)), os.Symlink(target, link), Write(link, writeText("new", nil))); err != nil {
		t.Fatal(err)
	}
	if content, _ := os.ReadFile(target); string(content) != "new" {
		t.Errorf("the target holds %q", content)
	}
}

func TestCheckRefusesWhatCannotBeReplaced(t *testing.T) {
	for _, path := range []string{t.TempDir(), filepath.Join(t.TempDir(), "absent", "out"), os.DevNull} {
		if Check(path) == nil {
			t.Errorf("%s was accepted", path)
		}
	}
}
