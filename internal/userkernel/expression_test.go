package userkernel

import (
	"fmt"
	"strings"
	"testing"
)

var someNames = exprNames{"n": int64(1000), "size": int64(1) << 40, "dtype": "bf16", "alpha": float32(1.702)}

func evaluate(text string) string {
	list, err := parseExprs(text)
	if err != nil || len(list) == 0 {
		return fmt.Sprint(err)
	}
	if holds, err := someNames.Bool(list[0]); err == nil {
		return fmt.Sprint(holds)
	}
	number, err := someNames.Int(list[0])
	if err != nil {
		return err.Error()
	}
	return fmt.Sprint(number)
}

func TestValues(t *testing.T) {
	for text, want := range map[string]string{
		"cdiv(n, 256)": "4", "cdiv(1024, 256)": "4", "n / 256": "3", "n % 256": "232", "2 + 3 * (4 - -1)": "17",
		"alpha == 1.702": "true", "alpha > 2": "false", "1 < alpha": "true",
		"min(n, 7)": "7", "max(n, 7)": "1000", "size * size / size": "1099511627776", "0x10 + 1_000": "1016",
		`dtype == "bf16" && n >= 1000`: "true", `!(dtype != "f16")`: "false", `n < 5 && absent > 0`: "false", `n > 5 || absent > 0`: "true",
	} {
		if got := evaluate(text); got != want {
			t.Errorf("%s is %s, want %s", text, got, want)
		}
	}
}

func TestMistakesAreNamed(t *testing.T) {
	for text, want := range map[string]string{
		"n / (n - 1000)": "division by zero", "cdiv(n, 0)": "division by zero", "size * size": "64 bits",
		"m + 1": "no m here, only alpha, dtype, n, size", "dtype + 1": "dtype is not a whole number", `n == "x"`: "is not a whole number",
		"2^8": "cannot work out 2 ^ 8", "1.5": "not a whole number", "alpha * 2": "alpha is not a whole number", "cdiv(n)": "cannot work out", "n +": "not an expression", "1) + f(2": "not an expression",
	} {
		if got := evaluate(text); !strings.Contains(got, want) {
			t.Errorf("%s gives %q, want %q", text, got, want)
		}
	}
}

func FuzzEvaluate(f *testing.F) {
	f.Add(`cdiv(size, 8 * n) > 1 && dtype == "f16"`)
	f.Fuzz(func(t *testing.T, text string) {
		if evaluate(text) == "" {
			t.Errorf("%q gives neither a value nor a message", text)
		}
	})
}
