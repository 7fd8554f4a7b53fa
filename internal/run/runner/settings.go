package runner

import (
	"fmt"
)

const defaultRounds = 10

// Rounds is the number of rounds, given --rounds and --runs. Each is nil if it was not set.
func Rounds(rounds, runs *int) (int, error) {
	switch {
	case rounds == nil && runs == nil:
		return defaultRounds, nil
	case rounds == nil:
		return min(defaultRounds, *runs), nil
	case runs != nil && *rounds > *runs:
		return 0, fmt.Errorf("--rounds %d is more than --runs %d: every round needs a sample", *rounds, *runs)
	}
	return *rounds, nil
}
