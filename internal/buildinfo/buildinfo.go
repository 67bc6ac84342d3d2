// Package buildinfo says which release of Anillo is running.
package buildinfo

import (
	"cmp"
	"runtime/debug"
	"sync"
)

const modulePath = "github.com/anillodb/anillo"

// Version returns what the Go toolchain stamped on this module, be it the program or one of its dependencies.
var Version = sync.OnceValue(func() string {
	const unstamped = "(devel)"
	info, ok := debug.ReadBuildInfo()
	if !ok {
		return unstamped
	}
	for _, module := range append(info.Deps, &info.Main) {
		if module.Path == modulePath {
			return cmp.Or(module.Version, unstamped)
		}
	}
	return unstamped
})
