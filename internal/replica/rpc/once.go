package rpc

import (
	"errors"
	"sync"

	"github.com/anillodb/anillo/internal/cluster/ring"
)

// maxRemembered is how many messages at least a onceFilter remembers.
const maxRemembered = 4096

var errRepeated = errors.New("the message was delivered twice")

type messageID struct {
	from ring.NodeID
	id   int64
}

// A onceFilter remembers the latest messages of a kind that does harm if the network repeats it.
type onceFilter struct {
	mu             sync.Mutex
	current, older map[messageID]struct{}
}

// admit reports whether the message is new.
func (f *onceFilter) admit(from ring.NodeID, id int64) bool {
	message := messageID{from, id}
	f.mu.Lock()
	defer f.mu.Unlock()
	_, inCurrent := f.current[message]
	_, inOlder := f.older[message]
	if inCurrent || inOlder {
		return false
	}
	if len(f.current) == maxRemembered {
		clear(f.older)
		f.current, f.older = f.older, f.current
	}
	if f.current == nil {
		f.current = map[messageID]struct{}{}
	}
	f.current[message] = struct{}{}
	return true
}
