// Package soak puts three replicas of the built gateway under mixed load, while they are
// reloaded, their servers are killed, one's log is not read and one subject floods them.
// `go test` runs it briefly, and `make soak` for longer.
package soak
