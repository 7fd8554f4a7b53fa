package model

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/fp4bench/fp4bench/internal/tensor"
)

// Shard is what the largest of tp tensor-parallel shards holds.
func (m Model) Shard(tp int64) (*Model, error) {
	m.Linears = slices.Clone(m.Linears)
	if err := m.dealExperts(tp); err != nil {
		return nil, err
	}
	if tp == 1 {
		return &m, nil
	}
	// Gate and up are sharded on the down projection's FP4 or MXFP8 block boundaries, whatever their own format.
	blockOf := map[string]int64{}
	for _, l := range m.Linears {
		if l.part.name == DownPart && l.HasWholeBlocks() {
			blockOf[l.Module()] = l.Group
		}
	}
	for i := range m.Linears {
		l := &m.Linears[i]
		if l.Role == Expert && m.ExpertRanks > 1 {
			continue
		}
		s := sharder{scope{Config: &m.Config, layer: max(l.Layer, 0)}, tp}
		s.cut(l, max(blockOf[l.Module()], 1))
		if s.err != nil {
			return nil, s.err
		}
	}
	return &m, nil
}

// dealExperts leaves one expert-parallel rank's experts.
func (m *Model) dealExperts(tp int64) error {
	switch {
	case m.ExpertRanks <= 1:
		return nil
	case !m.HasExperts():
		return errors.New("--ep divides routed experts, and the model has none")
	case m.ExpertRanks%tp != 0:
		return fmt.Errorf("--ep %d counts all the GPUs, so it must be a multiple of --tp %d", m.ExpertRanks, tp)
	}
	m.mergeExperts()
	for i, l := range m.Linears {
		if l.Experts%m.ExpertRanks != 0 {
			return fmt.Errorf("--ep %d must divide the %d experts of %s", m.ExpertRanks, l.Experts, l.Name)
		}
		m.Linears[i].Experts /= m.ExpertRanks
	}
	m.Note("At --ep %d, a rank has an even share of the experts and of their tokens. The busiest rank of a real step has more.", m.ExpertRanks)
	return nil
}

type sharder struct {
	scope
	tp int64
}

func (s *sharder) cut(l *Linear, block int64) {
	switch l.part.split {
	case unknownSplit:
		s.Note("%s is timed whole at --tp %d, as it has no usual split.", l.title(), s.tp)
	case outputs:
		halves := int64(1)
		if l.part.name == GateUpPart {
			halves = 2
		}
		l.N = halves * s.width(l, l.N/halves, block)
	case inputs:
		l.K = s.width(l, l.K, block)
	case queryOutputs:
		s.queryHeads()
		l.N = s.width(l, l.N, 1)
	case headInputs:
		s.queryHeads()
		l.K = s.width(l, l.K, 1)
	case kvOutputs:
		all, own := s.kvHeads()
		l.N = own * s.headSize(l, all)
	case qkvOutputs:
		queries := s.queryHeads()
		all, own := s.kvHeads()
		l.N = (queries/s.tp + 2*own) * s.headSize(l, queries+2*all)
	}
}

// width is the largest shard's part of a dimension. A block cannot be split, so some shards may get one more block
// than others.
func (s *sharder) width(l *Linear, size, block int64) int64 {
	if size%s.tp != 0 {
		s.fail(fmt.Errorf("--tp %d must divide %s, %d", s.tp, l.widthName(), size))
	}
	own := max(size/s.tp, 1)
	if own%block == 0 || size%block != 0 {
		return own
	}
	own = tensor.RoundUp(own, block)
	s.Note("At --tp %d, a width of %d is cut between blocks of %d, so the widest shard has %d.", s.tp, size, block, own)
	return own
}

func (l Linear) widthName() string { return cmp.Or(l.widthField, "the width of "+l.title()) }

func (s *sharder) queryHeads() int64 {
	heads := s.value("heads").number
	if heads%s.tp != 0 {
		s.fail(fmt.Errorf("--tp %d must divide %s, %d, as each shard holds whole heads", s.tp, queryHeads, heads))
	}
	return heads
}

func (s *sharder) kvHeads() (all, own int64) {
	s.queryHeads()
	all = max(s.value("kvHeads").number, 1)
	switch {
	case all%s.tp != 0 && s.tp%all != 0:
		s.fail(fmt.Errorf("--tp %d must divide %s, %d, or be a multiple of it", s.tp, kvHeads, all))
	case s.tp > all:
		s.Note("At --tp %d there are more shards than KV heads (%d), so each shard holds a copy of one.", s.tp, all)
	}
	return all, max(all/s.tp, 1)
}

func (s *sharder) headSize(l *Linear, heads int64) int64 {
	if l.N%heads != 0 {
		s.fail(fmt.Errorf("%s has %d outputs, which the config's %d heads do not divide", l.Name, l.N, heads))
	}
	return l.N / heads
}
