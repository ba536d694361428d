package wire

// mapMemory returns nil, so that all chunks are on Go's heap.
func mapMemory(int) []byte { return nil }

func unmapMemory([]byte) {}
