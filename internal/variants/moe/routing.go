package moe

import (
	"cmp"
	"math"
	"slices"

	"github.com/fp4bench/fp4bench/internal/tensor"
	"github.com/fp4bench/fp4bench/internal/workload/hard"
	"github.com/fp4bench/fp4bench/internal/workload/synth"
	"github.com/fp4bench/fp4bench/kernels"
)

const uniform, skewed = "uniform", "skewed"

// The data of verify's special cases.
const (
	// oneExpert gives every token the same first expert.
	oneExpert = "one-expert"
	// repeatedID has every other token choose its first expert again, in its last slot.
	repeatedID = "repeated-id"
	// zeroWeight gives every third assignment a routing weight of 0.
	zeroWeight = "zero-weight"
	// noExpert gives every third assignment, and all of one token's, the id -1.
	noExpert = "no-expert"
	// realRouting has routing weights from tiny to above 1, and expert loads that differ from pass to pass.
	realRouting = "real-routing"
)

var specialData = []string{oneExpert, repeatedID, zeroWeight, noExpert, realRouting}

// pattern is the expert ids of pass 0. Every other pass has them with the experts renumbered and the tokens
// shuffled. So no two share their routing, and yet all do the same work, and touch as many bytes as the floor.
type pattern []int32

// maxWindows is how many windows of tokens a typical pattern is chosen from.
const maxWindows = 31

// syntheticRouting draws the ids of enough tokens to choose a pattern from. It ignores the seed, so that runs with different
// seeds do the same work.
func (s shape) syntheticRouting(kind string) []int32 {
	// cumulative is the unnormalised distribution function over the experts.
	cumulative, total := make([]float64, s.Experts), 0.0
	for e := range cumulative {
		if kind == skewed {
			total += 1 / float64(e+1)
		} else {
			total++
		}
		cumulative[e] = total
	}
	const enoughTokens = 1024 // this many are typical without choosing
	tokens := s.Tokens * min(tensor.CeilDiv(enoughTokens, s.Tokens), maxWindows)
	ids, random := make([]int32, tokens*s.TopK), synth.New(0, "routing")
	lastTaker := slices.Repeat([]int64{-1}, int(s.Experts))
	for i := range int64(len(ids)) {
		token := i / s.TopK
		expert, _ := slices.BinarySearch(cumulative, float64(random.Uniform(i))*total)
		for lastTaker[expert] == token {
			expert = (expert + 1) % len(cumulative)
		}
		ids[i], lastTaker[expert] = int32(expert), token
	}
	return ids
}

// typicalPattern is the window of the ids that touches the median number of experts.
func (s shape) typicalPattern(ids []int32) pattern {
	type window struct {
		pattern
		touched int
	}
	all, length := int64(len(ids))/s.Assignments(), s.Assignments()
	windows := make([]window, min(all, maxWindows))
	for i := range windows {
		own := ids[int64(i)*all/int64(len(windows))*length:][:length]
		windows[i] = window{own, len(byExpert(own))}
	}
	slices.SortStableFunc(windows, func(a, b window) int { return cmp.Compare(a.touched, b.touched) })
	return slices.Clone(windows[len(windows)/2].pattern)
}

func (p *problem) withSpecialIDs(ids pattern) pattern {
	for i := range int64(len(ids)) {
		token, slot := i/p.TopK, i%p.TopK
		switch {
		case p.data == hard.FirstRow:
			ids[i] = int32((token + slot) % p.Experts)
		case p.data == oneExpert && slot == 0:
			ids[i] = ids[0]
		case p.data == repeatedID && token%2 == 0 && slot == p.TopK-1:
			ids[i] = ids[token*p.TopK]
		case p.data == noExpert && (token == 1 || i%3 == 2):
			ids[i] = kernels.None
		}
	}
	return ids
}

// permutation is a random permutation of [0, count), or the identity in pass 0.
func (p *problem) permutation(of string, count int64, pass uint64) []int32 {
	order, random := inOrder(count), synth.New(p.seed, of).OfPass(pass)
	for i := int64(0); pass > 0 && i < count; i++ {
		other := random.Bits(i) % uint64(i+1)
		order[i], order[other] = order[other], order[i]
	}
	return order
}

func (p *problem) idsOf(pass uint64) (ids []int32) {
	renumbered := p.permutation("experts", p.Experts, pass)
	tokens := p.permutation("tokens", p.Tokens, pass)
	if p.data == hard.FirstRow {
		slices.Sort(tokens) // a shuffle depends on their count
	}
	for _, token := range tokens {
		for _, id := range p.pattern()[int64(token)*p.TopK:][:p.TopK] {
			if id != kernels.None {
				id = renumbered[id]
			}
			ids = append(ids, id)
		}
	}
	return ids
}

// varyingIDs routes consecutive passes to as many experts as can be, to as few, and to about half as many.
func (p *problem) varyingIDs(pass uint64) []int32 {
	used := []int64{p.Experts, p.TopK, max(min(p.Experts, p.Assignments())/2, p.TopK)}[pass%3]
	ids, renumbered := make([]int32, p.Assignments()), p.permutation("experts", p.Experts, pass)
	for i := range p.Assignments() {
		ids[i] = renumbered[i%used]
	}
	return ids
}

// unnormalisedWeights spans 1/64 to 1 within a token. Tokens are scaled by 4, 1/256 and 1 in turn, so that some have only light
// experts, whose absence no heavy one hides.
func (p *problem) unnormalisedWeights(pass uint64) []float32 {
	shares, random := make([]float32, p.Assignments()), synth.New(p.seed, expertWeights).OfPass(pass)
	for i := range p.Assignments() {
		shares[i] = []float32{4, 0x1p-8, 1}[(uint64(i/p.TopK)+pass%3)%3]
		if i%p.TopK > 0 {
			shares[i] *= float32(math.Exp2(-6 * float64(random.Uniform(i))))
		}
	}
	return shares
}

// weightsOf gives each token routing weights that vary fivefold, and add up to 1.
func (p *problem) weightsOf(pass uint64) []float32 {
	shares, random := make([]float32, p.Assignments()), synth.New(p.seed, expertWeights).OfPass(pass)
	totals := make([]float32, p.Tokens)
	for i := range p.Assignments() {
		shares[i] = 0.25 + random.Uniform(i)
		totals[i/p.TopK] += shares[i]
	}
	for i := range p.Assignments() {
		shares[i] /= totals[i/p.TopK]
		if p.data == zeroWeight && i%3 == 0 {
			shares[i] = 0
		}
	}
	return shares
}

// load is an expert, and the assignments that chose it.
type load struct {
	expert      int64
	assignments []int32
}

// byExpert lists the experts that some assignment chose, the busiest first.
func byExpert(ids []int32) (loads []load) {
	placeOf := map[int32]int{}
	for assignment, id := range ids {
		if id == kernels.None {
			continue
		}
		if _, seen := placeOf[id]; !seen {
			placeOf[id], loads = len(loads), append(loads, load{expert: int64(id)})
		}
		own := &loads[placeOf[id]]
		own.assignments = append(own.assignments, int32(assignment))
	}
	slices.SortStableFunc(loads, func(a, b load) int { return cmp.Compare(len(b.assignments), len(a.assignments)) })
	return loads
}

// inGroups splits each load into groups of up to rows assignments.
func inGroups(loads []load, rows int64) (groups []load) {
	for _, l := range loads {
		for assignments := range slices.Chunk(l.assignments, int(rows)) {
			groups = append(groups, load{l.expert, assignments})
		}
	}
	return groups
}

// tableOf lays out groups as the kernels read them: an expert, and then its rows assignments.
func tableOf(groups []load, rows int64) []int32 {
	table := slices.Repeat([]int32{kernels.None}, len(groups)*int(1+rows))
	for i, g := range groups {
		entry := table[int64(i)*(1+rows):]
		entry[0] = int32(g.expert)
		copy(entry[1:], g.assignments)
	}
	return table
}
