package main

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/fp4bench/fp4bench/internal/result"
	"github.com/fp4bench/fp4bench/internal/result/resulttest"
)

func TestABlockReplacesOnlyItself(t *testing.T) {
	all := measured{"cast": resulttest.File(resulttest.Row(1, "plain", 12_345), resulttest.Row(1, "tuned", 6_000), resulttest.Row(2, "tuned", 2_389_400))}
	all["cast"].Device = result.Device{Name: "Example GPU", Driver: "1.0"}
	all["cast"].Warnings = []string{"it was hot"}
	b := block{name: "demo", shows: []string{"cast"}, text: func(m measured) (string, error) {
		return m.rows("cast").table("Size", "{size}", variants("tuned")...)
	}}
	got, err := b.within("before\n"+b.start()+"\nstale\n"+blockEnd+"\nafter\n"+blockEnd, all)
	want := "before\n" + b.start() + "\n```sh\n# Example GPU, driver 1.0\nfp4bench cast\n# warning: it was hot\n```\n\n" +
		"| Size | `tuned` |\n|---|--:|\n| 1 | 6.00 |\n| 2 | 2389 |\n" + blockEnd + "\nafter\n" + blockEnd
	if got != want || err != nil {
		t.Errorf("got %v and\n%s", err, got)
	}
	if _, err := b.within("no comments", all); err == nil {
		t.Error("a page without the block was accepted")
	}
	if _, err := all.rows("cast").table("Size", "{size}", variants("plain")...); err == nil {
		t.Error("a table with a gap was accepted")
	}
}

func TestThePagesAndTheBlocksAgree(t *testing.T) {
	t.Chdir("../..")
	pages, _ := filepath.Glob("docs/*.md")
	for _, page := range append(pages, "README.md") {
		content, err := os.ReadFile(page)
		if err != nil {
			t.Fatal(err)
		}
		unwritten := strings.Count(string(content), "\n"+blockEnd)
		for _, b := range append(blocks, gateBlock) {
			if b.page != filepath.ToSlash(page) {
				continue
			}
			unwritten--
			if !strings.Contains(string(content), b.start()) {
				t.Errorf("%s lacks %s", page, b.start())
			}
		}
		if unwritten != 0 {
			t.Errorf("%s has %d blocks that nothing writes", page, unwritten)
		}
	}
}
