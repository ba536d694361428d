package httpsse

import (
	"testing"
	"time"

	"mcp-gateway/internal/wire"
)

func TestOnlyAnIdleSessionGivesWayAtTheBound(t *testing.T) {
	s := New(nil, Options{IdleTimeout: time.Hour})
	defer s.Close()
	var entries []*entry
	for range maxSessions {
		e, err := s.admit("a")
		if err != nil {
			t.Fatal(err)
		}
		entries = append(entries, e)
	}
	if _, err := s.admit("a"); !wire.HasReason(err, wire.ReasonOverloaded) {
		t.Fatalf("with every session in use, got %v", err)
	}
	older, newer := entries[7], entries[3]
	s.leave(older, &older.Calls)
	time.Sleep(20 * time.Millisecond) // past the coarsest clock's tick
	s.leave(newer, &newer.Calls)
	if _, err := s.admit("a"); err != nil || older.life.Err() == nil || newer.life.Err() != nil {
		t.Errorf("got %v; the older session ended with %v, and the newer with %v", err, older.life.Err(), newer.life.Err())
	}
}
