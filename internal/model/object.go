package model

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"math"
	"regexp"
	"slices"
	"strings"

	"github.com/fp4bench/fp4bench/internal/fileio/textfile"
)

const maxMiB = 16

// maxNumber is far past any model's sizes, and keeps their products inside an int64.
const maxNumber = 1 << 20

// object is a JSON object with its path in the file, so that errors name fields in full.
type object struct {
	prefix string
	fields map[string]any
	// text is the whole file, kept because a map loses the order of the fields.
	text []byte
}

func readObject(path string) (object, error) {
	text, err := textfile.Read(path, maxMiB)
	if err != nil {
		return object{}, err
	}
	o, err := parseObject(text)
	if err != nil {
		return o, fmt.Errorf("%s: %w", path, err)
	}
	return o, nil
}

// stringOrNonFinite finds NaN and Infinity, which Python writes and JSON lacks. It also matches strings, so that their
// contents are skipped.
var stringOrNonFinite = regexp.MustCompile(`"(?:[^"\\]|\\.)*"|-?Infinity|NaN`)

func parseObject(text []byte) (object, error) {
	if bytes.HasPrefix(text, []byte("version https://git-lfs")) {
		return object{}, errors.New("this is a Git LFS pointer, not the file: run `git lfs pull`")
	}
	o := object{text: stringOrNonFinite.ReplaceAllFunc(text, func(found []byte) []byte {
		if found[0] == '"' {
			return found
		}
		return fmt.Appendf(nil, "%q", found)
	})}
	err := json.Unmarshal(o.text, &o.fields)
	if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
		line := 1 + bytes.Count(o.text[:max(syntax.Offset-1, 0)], []byte("\n"))
		return o, fmt.Errorf("not valid JSON (line %d: %w): give the model's %s", line, err, FileName)
	} else if err != nil {
		return o, fmt.Errorf("not a JSON object of fields: give the model's %s", FileName)
	}
	return o, nil
}

func (o object) path(name string) string { return o.prefix + name }

// has treats null as absent, because transformers writes null for each unset option.
func (o object) has(name string) bool { return o.fields[name] != nil }

// firstOf returns the first of a field's alternative names that is present, or else the last name.
func (o object) firstOf(names ...string) string {
	for _, name := range names {
		if o.has(name) {
			return name
		}
	}
	return names[len(names)-1]
}

func (o object) child(name string) object {
	fields, _ := o.fields[name].(map[string]any)
	return object{o.path(name) + ".", fields, o.text}
}

func (o object) word(name string) string {
	if !o.has(name) {
		return ""
	}
	return strings.ToLower(fmt.Sprint(o.fields[name]))
}

func (o object) number(name string, least int64) (int64, error) {
	if !o.has(name) {
		return 0, o.missing(name)
	}
	if !isWhole(o.fields[name], least) {
		return 0, o.wrong(name, fmt.Sprintf("a whole number from %d to %d", least, maxNumber))
	}
	return int64(o.fields[name].(float64)), nil
}

// list is empty for a field that is not an array.
func (o object) list(name string) []any {
	items, _ := o.fields[name].([]any)
	return items
}

// texts gathers the strings in some fields that hold a list of them, or a list of such lists.
func (o object) texts(names ...string) (all []string) {
	var gather func(value any)
	gather = func(value any) {
		switch value := value.(type) {
		case string:
			all = append(all, value)
		case []any:
			for _, item := range value {
				gather(item)
			}
		}
	}
	for _, name := range names {
		gather(o.fields[name])
	}
	return all
}

// allTexts gathers every key and string at any depth, in a deterministic order.
func (o object) allTexts() (all []string) {
	for _, name := range sortedKeys(o.fields) {
		all = append(all, slices.Concat([]string{name}, o.texts(name), o.child(name).allTexts())...)
	}
	return all
}

// names lists the fields in the order that the file first mentions them.
func (o object) names() (ordered []string) {
	left := maps.Clone(o.fields)
	decoder := json.NewDecoder(bytes.NewReader(o.text))
	for len(left) > 0 {
		token, err := decoder.Token()
		if err != nil {
			break
		}
		name, isString := token.(string)
		if _, isField := left[name]; isString && isField {
			ordered = append(ordered, name)
			delete(left, name)
		}
	}
	return ordered
}

func isWhole(value any, least int64) bool {
	n, isFloat := value.(float64)
	return isFloat && n == math.Trunc(n) && n >= float64(least) && n <= maxNumber
}

func (o object) missing(name string) error {
	return fmt.Errorf("the field %s is missing: add it to the file", o.path(name))
}

func (o object) wrong(name, want string) error {
	value, _ := json.Marshal(o.fields[name]) // it came from JSON
	return fmt.Errorf("%s is %.40s, and must be %s", o.path(name), value, want)
}
