package result

import "testing"

func TestAFloorOfOneLaunchStillRulesOutSomeTimes(t *testing.T) {
	for _, kind := range []string{CPU, CUDA} {
		if least := LeastPossibleNS(1000, Settings{}, Device{Kind: kind}); least != 50 {
			t.Errorf("on %s: got %v", kind, least)
		}
	}
}
