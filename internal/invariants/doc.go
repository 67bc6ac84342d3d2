// Package invariants tells tests what kind of build they are in: under the race
// detector, allocation counts mean nothing and exhaustive tests do less.
package invariants
