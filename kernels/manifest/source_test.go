package manifest

import (
	"slices"
	"testing"
	"testing/fstest"
)

func TestCommentsDoNotChangeASourceHash(t *testing.T) {
	for _, pair := range [][2]string{
		{"int a;\nint b;\n", "// One.\nint a;\n\n// Two,\n// rewrapped.\nint b;\n// The end."},
		{"int a;\nint b;\n", "int a;  // it's \"a\nint b; /* b */\n"},
		{"f(a, b);", "f(a,  // the formatter breaks the line here\n  b);"},
		{"int a;", "int/* one\n two */a;"},
		{"int a;\nint c;", "int a; // continued \\\nint b;\nint c;"},
		{"int a = 1'000;\nint b = 0xA'B;", "int a = 1'000; // it's\nint b = 0xA'B; // it's"},
		{`char a = '"', b = u8'\'';`, `char a = '"', /* " */ b = u8'\''; // '`},
		{`f("\\");`, `f("\\"); // "`},
		{`f("R");`, `f("R"); // R"(`},
		{"#pragma unroll\nfor (;;);", "// Why.\n#pragma unroll  // fully\n// What.\nfor (;;);"},
		{"#define A(x) \\\n  f(x); \\\n  g(x)\nint a;", "#define A(x)       \\\n  f(x); /* first */ \\\n  g(x)\nint a;"},
		{"#define A 1 + 2\n", "#define A 1 /* over\n two lines */ + 2\n"},
		{"#include <a.h>\nint a;\n", "#include <a.h>  // for a\r\nint a;\r\n"},
	} {
		if SourceHash([]byte(pair[0])) != SourceHash([]byte(pair[1])) {
			t.Errorf("%q became %q, and %q became %q", pair[0], withoutComments(pair[0]), pair[1], withoutComments(pair[1]))
		}
	}
}

func TestCodeChangesASourceHash(t *testing.T) {
	for _, pair := range [][2]string{
		{"int a = 1; // same", "int a = 2; // same"},
		{"int a;\nint b;", "int a;\n// int b;"},
		{"int a; // c\nint b;", "int a; // c \\\nint b;"},
		{"/* a */ b; /* c */", "/* a */ d; /* c */"},
		{"a/**/b", "ab"},
		{"a + ++b", "a++ + b"},
		{"a / *b; c; */", "a / *b; d; */"},
		{`asm("x; // a");`, `asm("x; // b");`},
		{`asm("\" /* a */");`, `asm("\" /* b */");`},
		{`f("a b");`, `f("a  b");`},
		{"f(\"a\\\n// b\");", "f(\"a\\\n// c\");"},
		{`f('"', "// a");`, `f('"', "// b");`},
		{`f(1'0, "'// a");`, `f(1'0, "'// b");`},
		{`f(R"(" // a)");`, `f(R"(" // b)");`},
		{"f(R\"(a\\\nb)\");", "f(R\"(ab)\");"},
		{"#include <a//b.h>", "#include <a//c.h>"},
		{"#define A(x)", "#define A (x)"},
		{"#define A\nb;", "#define A b;"},
		{"#define A \\\nb;", "#define A \nb;"},
		{"#define A // c\nb;", "#define A /* c\n*/ b;"},
		{"a;\n#if B", "a; #if B"},
	} {
		if SourceHash([]byte(pair[0])) == SourceHash([]byte(pair[1])) {
			t.Errorf("%q and %q both became %q", pair[0], pair[1], withoutComments(pair[0]))
		}
	}
}

func TestOnlyEditedCodeAndLostFilesMakeAModuleStale(t *testing.T) {
	built := SourceHash([]byte("int a;"))
	module := Module{Hashes: map[string]string{"commented.cuh": built, "edited.cuh": built, "lost.cuh": built}}
	sources := fstest.MapFS{"commented.cuh": {Data: []byte("// New.\nint a;")}, "edited.cuh": {Data: []byte("int b;")}}
	if got := module.ChangedSources(sources); !slices.Equal(got, []string{"edited.cuh", "lost.cuh"}) {
		t.Errorf("got %q", got)
	}
}
