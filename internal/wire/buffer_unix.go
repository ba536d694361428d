//go:build unix

package wire

import "syscall"

// mapMemory returns memory outside Go's heap, or nil.
func mapMemory(size int) []byte {
	mapped, _ := syscall.Mmap(-1, 0, size, syscall.PROT_READ|syscall.PROT_WRITE, syscall.MAP_PRIVATE|syscall.MAP_ANON)
	return mapped
}

func unmapMemory(mapped []byte) { _ = syscall.Munmap(mapped) }
