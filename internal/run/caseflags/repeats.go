package caseflags

import (
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/pflag"
)

// WatchRepeats makes each single-valued flag give a notice when a later value replaces an earlier one.
func WatchRepeats(flags *pflag.FlagSet, notice func(string)) {
	flags.VisitAll(func(flag *pflag.Flag) {
		if _, repeatable := flag.Value.(pflag.SliceValue); !repeatable && flag.Value.Type() != "bool" {
			flag.Value = &watchedValue{Value: flag.Value, name: flag.Name, notice: notice}
		}
	})
}

type watchedValue struct {
	pflag.Value
	name    string
	notice  func(string)
	earlier *string
}

func (v *watchedValue) Set(text string) error {
	if v.earlier != nil && *v.earlier != text {
		v.notice(fmt.Sprintf("--%s is given again, so %q is dropped and %q is kept", v.name, *v.earlier, text))
	}
	v.earlier = &text
	return v.Value.Set(text)
}

// lastDefinitions keeps only the last of a flag's NAME=VALUE for each name, as a compiler would.
func lastDefinitions(flag string, defines []string, notice func(string)) (kept []string) {
	nameOf := func(define string) string {
		name, _, _ := strings.Cut(define, "=")
		return name
	}
	for _, define := range defines {
		i := slices.IndexFunc(kept, func(earlier string) bool { return nameOf(earlier) == nameOf(define) })
		if i < 0 {
			kept = append(kept, define)
			continue
		}
		if kept[i] != define {
			notice(fmt.Sprintf("%s %s is given again, so %q is dropped and %q is kept", flag, nameOf(define), kept[i], define))
		}
		kept[i] = define
	}
	return kept
}
