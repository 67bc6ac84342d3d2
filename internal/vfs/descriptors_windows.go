package vfs

import "math"

// DescriptorLimit returns how many files and sockets the process may have open. Windows has no such limit.
func DescriptorLimit() int { return math.MaxInt32 }

// OpenDescriptors returns zero, since they are not counted.
func OpenDescriptors() int { return 0 }
