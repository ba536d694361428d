package fanin

import "sync"

// Parallel calls f for every part at once, and returns the results in the order of the parts.
func Parallel[P, T any](parts []P, f func(P) T) []T {
	results := make([]T, len(parts))
	var wg sync.WaitGroup
	for i, part := range parts {
		wg.Go(func() { results[i] = f(part) })
	}
	wg.Wait()
	return results
}
