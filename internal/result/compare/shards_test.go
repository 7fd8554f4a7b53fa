package compare

import (
	"strings"
	"testing"

	"github.com/fp4bench/fp4bench/internal/result"
	"github.com/fp4bench/fp4bench/internal/testutil/resulttest"
)

// onCards is a run that was joined from a shard a card, each with one row.
func onCards(cards ...string) []*result.File {
	run := resulttest.File()
	for i, card := range cards {
		shard := resulttest.File(resulttest.Row(i+1, "a", 100))
		shard.Device.UUID = card
		run.Joined, run.Results = append(run.Joined, shard), append(run.Results, shard.Results...)
	}
	return []*result.File{run}
}

func TestRowsThatChangedCardsGetANotice(t *testing.T) {
	if notices := otherCards(onCards("x", "y", "z"), onCards("x", "y", "z")); notices != nil {
		t.Error(notices)
	}
	if notices := otherCards(onCards("x", "y", "z"), onCards("y", "x", "z")); len(notices) != 1 || !strings.HasPrefix(notices[0], "2 of the rows") {
		t.Error(notices)
	}
}
