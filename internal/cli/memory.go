package cli

import (
	"errors"
	"os"
	"runtime/debug"

	"github.com/KimMachineGun/automemlimit/memlimit"

	"github.com/anillodb/anillo/internal/cli/kit"
	"github.com/anillodb/anillo/internal/defaults"
)

// chooseMemory returns the node's memory, which is what --memory gives unless that is zero, and its source for the log.
func chooseMemory(flag kit.ByteSize, containerLimit func() (int64, error)) (memory int64, source string) {
	if flag != 0 {
		return int64(flag), "--memory"
	}
	limit, err := containerLimit()
	switch {
	case err != nil:
		return defaults.Memory, "the default, since the container's limit cannot be read: " + err.Error()
	case limit == 0:
		return defaults.Memory, "the default, with no container limit"
	}
	// The rest is for garbage, the program and the page cache. The first two do not shrink with a small limit.
	const leastRest = 128 << 20
	return max(min(limit/2, limit-leastRest), defaults.MinMemory), "the container's limit of " + kit.Size(limit)
}

// cgroupLimit returns the memory limit of this process's control group, or zero if the machine itself has less.
func cgroupLimit() (int64, error) {
	limit, err := memlimit.FromCgroup()
	if errors.Is(err, memlimit.ErrNoLimit) || errors.Is(err, memlimit.ErrNoCgroup) || errors.Is(err, memlimit.ErrCgroupsNotSupported) {
		return 0, nil
	}
	if err != nil {
		return 0, err
	}
	machine, err := memlimit.FromSystem()
	if err == nil && machine < limit {
		return 0, nil
	}
	return int64(limit), nil
}

// limitHeap has the collector work harder near the budget, where it would
// otherwise let the heap grow to twice what is in use. GOMEMLIMIT overrides it.
func limitHeap(memory int64) {
	const (
		minSlack = 64 << 20 // for the runtime, connections and garbage
		overrun  = 24 << 20 // by which a few large allocations pass the limit during a collection
	)
	if os.Getenv("GOMEMLIMIT") == "" {
		debug.SetMemoryLimit(memory + max(memory/4, minSlack) - overrun)
	}
}
