package refresh

import (
	"time"

	"github.com/maypok86/otter/v2"

	"mcp-gateway/internal/base/bounded"
	"mcp-gateway/internal/base/identity"
)

const (
	maxCallers = 1024
	callerIdle = 10 * time.Minute
)

// PerCaller is one Value for everyone or, where a server answers each caller in
// its own way, one for each recent caller.
type PerCaller[T any] struct {
	shared   Value[T]
	personal bounded.Map[string, *Value[T]]
}

// NewPerCaller makes an empty PerCaller.
func NewPerCaller[T any](personal bool) *PerCaller[T] {
	if !personal {
		return new(PerCaller[T])
	}
	return &PerCaller[T]{personal: bounded.New(otter.Options[string, *Value[T]]{
		MaximumSize:      maxCallers,
		ExpiryCalculator: otter.ExpiryAccessing[string, *Value[T]](callerIdle),
	})}
}

// For returns the caller's Value.
func (p *PerCaller[T]) For(caller *identity.Caller) *Value[T] {
	if p.personal == nil {
		return &p.shared
	}
	value, _ := p.personal.ComputeIfAbsent(caller.Owner(), func() (*Value[T], bool) { return new(Value[T]), false })
	return value
}

// Shared returns the value that everyone shares, or the zero value.
func (p *PerCaller[T]) Shared() T {
	value, _ := p.shared.Peek()
	return value
}
