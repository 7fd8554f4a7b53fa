package model

import (
	"errors"
	"fmt"
	"go/ast"
	"go/parser"
	"go/token"
	"slices"
	"strconv"
	"sync"
)

// formula is a size or a condition in one layer of a model, written as a Go expression. Division must be exact.
//
//	layer               the layer's number, from 0
//	headDim             a term: see terms
//	hidden_size         a field that must be there, and be 1 or more
//	or(f, x)            field f, or x where f is absent, null or 0
//	assume(f, x, "why") the same, with a note that says so
//	each(f)             field f, or this layer's number if f is a list of them
//	entry(f)            this layer's word in the list f, or its letter in the string f
//	listed(f)           whether the list f has this layer's number
//	override(f, x)      this layer's own f in per_layer_config, or else x
//	has(f), on(f)       whether f is there and not null; whether it is true
//	expects(f)          whether f is there, or the family requires it
//	length(f)           the length of the list or the string f
//	pick(c, x, y)       x if c holds, and else y
//	dividing(x, y)      x, which must divide y
//	oneOf(x, "a", "b")  x, which must be one of these words
type formula string

// maxSize keeps the product of two sizes and a count of experts inside an int64.
const maxSize = 1 << 21

// value is a number, a string, or a boolean as 0 or 1.
type value struct {
	number int64
	word   string
	// field names the config field that the value was read from, if any.
	field string
}

func truth(holds bool) value {
	if holds {
		return value{number: 1}
	}
	return value{}
}

// scope evaluates formulas for one layer. It keeps the first error.
type scope struct {
	*Config
	layer int64
	err   error
}

func (s *scope) fail(err error) {
	if s.err == nil {
		s.err = err
	}
}

var parsedFormulas sync.Map

func (s *scope) value(f formula) value {
	tree, parsed := parsedFormulas.Load(f)
	if !parsed {
		expression, err := parser.ParseExpr(string(f))
		if err != nil {
			panic(err) // formulas are written in this package
		}
		tree, _ = parsedFormulas.LoadOrStore(f, expression)
	}
	return s.evaluate(tree.(ast.Expr))
}

// holds evaluates a condition. An empty formula is true.
func (s *scope) holds(f formula) bool { return f == "" || s.value(f).number != 0 }

func (s *scope) evaluate(e ast.Expr) value {
	switch e := e.(type) {
	case *ast.ParenExpr:
		return s.evaluate(e.X)
	case *ast.BasicLit:
		number, _ := strconv.ParseInt(e.Value, 10, 64)
		word, _ := strconv.Unquote(e.Value)
		return value{number: number, word: word}
	case *ast.Ident:
		return s.named(e.Name)
	case *ast.UnaryExpr:
		return truth(s.evaluate(e.X).number == 0)
	case *ast.BinaryExpr:
		return s.binary(e)
	}
	call := e.(*ast.CallExpr)
	return s.call(call.Fun.(*ast.Ident).Name, call.Args)
}

func (s *scope) named(name string) value {
	if name == "layer" {
		return value{number: s.layer}
	}
	for _, known := range []map[string]formula{s.family().terms, terms} {
		if term, isTerm := known[name]; isTerm {
			return s.value(term)
		}
	}
	return s.required(s.spelling(name))
}

// spelling returns the alias under which the config has a field, or else the field's usual name.
func (s *scope) spelling(field string) string {
	if i := slices.IndexFunc(aliases[field], s.text.has); i >= 0 {
		return aliases[field][i]
	}
	return field
}

func (s *scope) binary(e *ast.BinaryExpr) value {
	x := s.evaluate(e.X)
	if e.Op == token.LAND && x.number == 0 || e.Op == token.LOR && x.number != 0 {
		return x
	}
	y := s.evaluate(e.Y)
	switch e.Op {
	case token.LAND, token.LOR:
		return y
	case token.EQL:
		return truth(x.number == y.number && x.word == y.word)
	case token.NEQ:
		return truth(x.number != y.number || x.word != y.word)
	case token.LSS:
		return truth(x.number < y.number)
	case token.GTR:
		return truth(x.number > y.number)
	case token.GEQ:
		return truth(x.number >= y.number)
	case token.ADD:
		return value{number: x.number + y.number}
	case token.SUB:
		return value{number: x.number - y.number}
	case token.MUL:
		return value{number: min(x.number*y.number, 2*maxSize)} // saturate above maxSize, so that a further product cannot overflow
	case token.REM:
		return value{number: x.number % max(y.number, 1)}
	}
	if x.number%max(y.number, 1) != 0 {
		s.fail(inexact{fmt.Errorf("%s does not divide %s", y.describe(), x.describe())})
	}
	return value{number: x.number / max(y.number, 1)}
}

// inexact is the error of a division with a remainder.
type inexact struct{ error }

func (v value) describe() string {
	if v.field == "" {
		return strconv.FormatInt(v.number, 10)
	}
	return v.field
}

func (s *scope) call(function string, args []ast.Expr) value {
	switch function {
	case "pick":
		if s.evaluate(args[0]).number != 0 {
			return s.evaluate(args[1])
		}
		return s.evaluate(args[2])
	case "dividing":
		x, y := s.evaluate(args[0]), s.evaluate(args[1])
		if y.number%max(x.number, 1) != 0 {
			s.fail(fmt.Errorf("%s is %d, and must divide %s, %d", s.text.path(x.field), x.number, y.field, y.number))
		}
		return x
	case "oneOf":
		x := s.evaluate(args[0])
		if !slices.ContainsFunc(args[1:], func(e ast.Expr) bool { return s.evaluate(e).word == x.word }) {
			s.fail(fmt.Errorf("%s gives layer %d as %.40q, a kind of layer that is not known", s.text.path(x.field), s.layer, x.word))
		}
		return x
	}
	return s.callOnField(function, s.spelling(args[0].(*ast.Ident).Name), args[1:])
}

func (s *scope) callOnField(function, field string, args []ast.Expr) value {
	switch function {
	case "has":
		return truth(s.text.has(field))
	case "on":
		return truth(s.text.word(field) == "true")
	case "expects":
		return truth(s.text.has(field) || slices.Contains(s.family().required, field))
	case "length":
		return value{number: int64(len(s.entries(field))), field: field}
	case "listed":
		return truth(s.isListed(field))
	case "entry":
		return value{word: fmt.Sprint(s.entry(field)), field: field}
	case "each":
		return s.each(field)
	case "override":
		return s.override(field, args[0])
	}
	if given := s.optional(field); given.number != 0 || s.err != nil {
		return given
	}
	fallback := s.evaluate(args[0])
	if function == "assume" {
		s.Note("%s is absent, so it is %d, %s.", s.text.path(field), fallback.number, s.evaluate(args[1]).word)
		if _, isInexact := errors.AsType[inexact](s.err); isInexact {
			s.err = fmt.Errorf("%w, and %w", s.err, s.text.missing(field))
		}
	}
	return fallback
}
