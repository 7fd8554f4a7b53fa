package userkernel

import (
	"errors"
	"fmt"
	"go/ast"
	"go/constant"
	"go/parser"
	"go/token"
	"go/types"
	"maps"
	"slices"
	"strings"
)

// Directives hold small expressions in Go's syntax, such as cdiv(n, 256). Their values are integers, strings and
// booleans. A float can only be compared, or passed as an argument.

// exprNames holds the variables of an expression. Each value is an int64, a float32 or a string.
type exprNames map[string]any

// parseExprs parses a comma-separated list of expressions.
func parseExprs(text string) ([]ast.Expr, error) {
	parsed, err := parser.ParseExpr("list(" + text + ")")
	if call, ok := parsed.(*ast.CallExpr); ok && err == nil && bareName(call.Fun) == "list" {
		return call.Args, nil
	}
	return nil, fmt.Errorf("%q is not an expression, nor several with commas between them", text)
}

// bareName is the name of an identifier, or "" for any other expression.
func bareName(e ast.Expr) string {
	if ident, ok := e.(*ast.Ident); ok {
		return ident.Name
	}
	return ""
}

// Int evaluates an expression that must be an integer.
func (n exprNames) Int(e ast.Expr) (int64, error) {
	value, err := n.eval(e, constant.Int)
	if err != nil {
		return 0, err
	}
	if number, fits := constant.Int64Val(value); fits {
		return number, nil
	}
	return 0, fmt.Errorf("%s does not fit 64 bits", types.ExprString(e))
}

// Bool evaluates an expression that must be a boolean.
func (n exprNames) Bool(e ast.Expr) (bool, error) {
	value, err := n.eval(e, constant.Bool)
	return err == nil && constant.BoolVal(value), err
}

var kindNames = map[constant.Kind]string{constant.Int: "a whole number", constant.Float: "a number", constant.String: "a word", constant.Bool: "a condition"}

func (n exprNames) eval(e ast.Expr, want constant.Kind) (constant.Value, error) {
	value, err := n.value(e)
	if err == nil && value.Kind() != want {
		err = fmt.Errorf("%s is not %s", types.ExprString(e), kindNames[want])
	}
	return value, err
}

func (n exprNames) value(e ast.Expr) (constant.Value, error) {
	switch e := e.(type) {
	case *ast.ParenExpr:
		return n.value(e.X)
	case *ast.BasicLit:
		if e.Kind == token.INT || e.Kind == token.FLOAT || e.Kind == token.STRING {
			return constant.MakeFromLiteral(e.Value, e.Kind, 0), nil
		}
	case *ast.Ident:
		if value, isFloat := n[e.Name].(float32); isFloat { // via its shortest decimal, so that float32(0.1) == 0.1
			return constant.MakeFromLiteral(fmt.Sprint(value), token.FLOAT, 0), nil
		}
		if value, known := n[e.Name]; known {
			return constant.Make(value), nil
		}
		return nil, fmt.Errorf("there is no %s here, only %s", e.Name, strings.Join(slices.Sorted(maps.Keys(n)), ", "))
	case *ast.UnaryExpr:
		if kind, known := map[token.Token]constant.Kind{token.NOT: constant.Bool, token.SUB: constant.Int}[e.Op]; known {
			x, err := n.eval(e.X, kind)
			if err != nil {
				return nil, err
			}
			return constant.UnaryOp(e.Op, x, 0), nil
		}
	case *ast.BinaryExpr:
		return n.binary(e)
	case *ast.CallExpr:
		if len(e.Args) == 2 && slices.Contains([]string{"cdiv", "min", "max"}, bareName(e.Fun)) {
			return n.arithmetic(bareName(e.Fun), e.Args[0], e.Args[1])
		}
	}
	return nil, unsupported(e)
}

func unsupported(e ast.Expr) error {
	return fmt.Errorf("cannot work out %s: use + - * / %%, comparisons, && || !, and cdiv, min or max of two numbers", types.ExprString(e))
}

func (n exprNames) binary(e *ast.BinaryExpr) (constant.Value, error) {
	switch e.Op {
	case token.ADD, token.SUB, token.MUL, token.QUO, token.REM:
		return n.arithmetic(e.Op.String(), e.X, e.Y)
	case token.LAND, token.LOR:
		// Short-circuit: the left side may guard a name that only some cases have.
		if left, err := n.Bool(e.X); err != nil || left == (e.Op == token.LOR) {
			return constant.MakeBool(left), err
		}
		return n.eval(e.Y, constant.Bool)
	case token.EQL, token.NEQ, token.LSS, token.LEQ, token.GTR, token.GEQ:
		x, err := n.value(e.X)
		if err != nil {
			return nil, err
		}
		if x.Kind() == constant.Bool {
			return nil, unsupported(e)
		}
		y, err := n.value(e.Y)
		if err == nil && comparedKind(x) != comparedKind(y) {
			err = fmt.Errorf("%s is not %s", types.ExprString(e.Y), kindNames[x.Kind()])
		}
		return constant.MakeBool(err == nil && constant.Compare(x, e.Op, y)), err
	}
	return nil, unsupported(e)
}

// comparedKind lets an integer be compared with a float.
func comparedKind(value constant.Value) constant.Kind {
	if value.Kind() == constant.Int {
		return constant.Float
	}
	return value.Kind()
}

func (n exprNames) arithmetic(operation string, left, right ast.Expr) (constant.Value, error) {
	x, err := n.eval(left, constant.Int)
	if err != nil {
		return nil, err
	}
	y, err := n.eval(right, constant.Int)
	if err != nil {
		return nil, err
	}
	switch operation {
	case "min", "max":
		if constant.Compare(x, token.LSS, y) == (operation == "min") {
			return x, nil
		}
		return y, nil
	case "cdiv":
		x, operation = constant.BinaryOp(constant.BinaryOp(x, token.ADD, y), token.SUB, constant.MakeInt64(1)), "/"
	}
	if (operation == "/" || operation == "%") && constant.Sign(y) == 0 {
		return nil, errors.New("division by zero")
	}
	// QUO_ASSIGN is go/constant's truncating integer division.
	operators := map[string]token.Token{"+": token.ADD, "-": token.SUB, "*": token.MUL, "/": token.QUO_ASSIGN, "%": token.REM}
	return constant.BinaryOp(x, operators[operation], y), nil
}
