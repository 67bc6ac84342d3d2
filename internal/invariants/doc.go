// Package invariants tells code and tests what kind of build they are in, so
// that costly checks run under the race detector and allocation counts do not.
package invariants
