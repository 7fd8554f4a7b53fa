package model

import (
	"fmt"
	"maps"
	"slices"
	"strings"
)

// schema lists the fields that an object in a quantization config may have. Any other field could change what the
// tensors mean, so it is refused unless it is null, false or empty.
type schema map[string]validator

// validator fails for a value that is not understood.
type validator func(o object, field string) error

func (s schema) validate(o object) error {
	for _, field := range sortedKeys(o.fields) {
		if isEmpty(o.fields[field]) {
			continue
		}
		validate, known := s[field]
		if !known {
			return fmt.Errorf("the config has %.120s, a field that fp4bench does not apply", o.path(field))
		}
		if err := validate(o, field); err != nil {
			return err
		}
	}
	return nil
}

func isEmpty(value any) bool {
	switch value := value.(type) {
	case []any:
		return len(value) == 0
	case map[string]any:
		return len(value) == 0
	}
	return value == nil || value == false || value == ""
}

func merged(parts ...schema) schema {
	all := schema{}
	for _, part := range parts {
		maps.Copy(all, part)
	}
	return all
}

// anyValue accepts any value in the given space-separated fields.
func anyValue(fields string) schema {
	s := schema{}
	for field := range strings.FieldsSeq(fields) {
		s[field] = func(object, string) error { return nil }
	}
	return s
}

// oneOf accepts only the given space-separated, lower-case values.
func oneOf(values string) validator {
	allowed := strings.Fields(values)
	return func(o object, field string) error {
		if !slices.Contains(allowed, o.word(field)) {
			return fmt.Errorf("the config's %.120s is %.40q, which fp4bench does not apply", o.path(field), o.word(field))
		}
		return nil
	}
}

func (s schema) nested(o object, field string) error {
	if o.child(field).fields == nil {
		return o.wrong(field, "an object")
	}
	return s.validate(o.child(field))
}

// eachMember validates every member of a list, or of an object with user-chosen keys.
func (s schema) eachMember(o object, field string) error {
	members := o.child(field)
	if items := o.list(field); items != nil {
		members.fields = map[string]any{}
		for i, item := range items {
			members.fields[fmt.Sprint(i)] = item
		}
	}
	if members.fields == nil {
		return o.wrong(field, "an object or a list")
	}
	each := schema{}
	for name := range members.fields {
		each[name] = s.nested
	}
	return each.validate(members)
}
