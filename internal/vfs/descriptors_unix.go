//go:build unix

package vfs

import (
	"errors"
	"math"
	"os"
	"syscall"
)

// DescriptorLimit returns how many files and sockets the process may have open.
func DescriptorLimit() int {
	var limit syscall.Rlimit
	if syscall.Getrlimit(syscall.RLIMIT_NOFILE, &limit) != nil {
		return math.MaxInt32
	}
	return int(min(limit.Cur, math.MaxInt32))
}

// OpenDescriptors returns how many it has open, or zero if the system does not tell.
func OpenDescriptors() int {
	dir, err := os.Open("/dev/fd")
	if errors.Is(err, syscall.EMFILE) {
		return DescriptorLimit()
	} else if err != nil {
		return 0
	}
	defer dir.Close()
	names, _ := dir.Readdirnames(0) // those that it has read
	return max(len(names)-1, 0)
}
