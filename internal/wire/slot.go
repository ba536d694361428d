package wire

import "sync/atomic"

// Slot is a call's place among those in flight. Work that outlives the request holds it too.
type Slot struct {
	holders atomic.Int32
	free    func()
}

// NewSlot returns a slot with one holder. free is called when the last lets go.
func NewSlot(free func()) *Slot {
	s := &Slot{free: free}
	s.holders.Store(1)
	return s
}

// Hold adds a holder, who calls release once. It does nothing for a slot that is nil or free.
func (s *Slot) Hold() (release func()) {
	for s != nil {
		holders := s.holders.Load()
		if holders == 0 {
			break
		}
		if s.holders.CompareAndSwap(holders, holders+1) {
			return s.Release
		}
	}
	return func() {}
}

// Release takes a holder away.
func (s *Slot) Release() {
	if s.holders.Add(-1) == 0 {
		s.free()
	}
}

// Share returns one subject's part of a limit, which is at least one. A percent of 0 means all.
func Share(limit, percent int) int {
	if percent == 0 {
		return limit
	}
	return max(1, limit*percent/100)
}
