package report

import (
	"testing"

	"github.com/fp4bench/fp4bench/internal/testutil/resulttest"
)

func TestASweepOfActQuantNamesItsDefault(t *testing.T) {
	plain, quantised := steady(1, "tuned", 2000), steady(1, "tuned", 1000)
	quantised.Case += "/act-quant=fp8-token/group-size=128"
	quantised.Params["act-quant"], quantised.Params["group-size"] = "fp8-token", "128"
	mustMatch(t, rendered(t, "table", resulttest.File(plain, quantised)), `^ +none +- +2.000 µs$`, `^ fp8-token +128 +1.000 µs$`)
}
