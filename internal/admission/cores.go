package admission

import (
	"runtime"
	"runtime/metrics"
)

// SpareCores returns how many cores have nothing to run, less one. That one is left to the commit
// log, the sockets' writers and the garbage collector, so a process with two cores has none to spare.
func SpareCores() int {
	const callerAndOneMore = 2
	cores := runtime.GOMAXPROCS(0)
	if cores <= callerAndOneMore {
		return 0
	}
	busy := []metrics.Sample{{Name: "/sched/goroutines/running:goroutines"}, {Name: "/sched/goroutines/runnable:goroutines"}}
	metrics.Read(busy)
	return max(cores-1-int(busy[0].Value.Uint64()+busy[1].Value.Uint64()), 0)
}
