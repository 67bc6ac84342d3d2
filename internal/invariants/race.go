//go:build race

package invariants

// Race reports whether the race detector is built in.
const Race = true
