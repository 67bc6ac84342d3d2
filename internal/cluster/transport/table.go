package transport

import "time"

const (
	slotBits = 15
	// maxCalls is how many calls may await their replies on one connection.
	maxCalls = 1 << slotBits
)

type call struct {
	id       uint64 // zero in a free slot
	receiver Receiver
	deadline time.Duration // by [Transport.now]
	routed   bool          // the request had an epoch
}

// A callTable finds a call by its id, whose low bits are its slot. The rest is a serial
// number, so that a late reply does not find the slot's next call.
type callTable struct {
	slots  []call
	free   []uint16
	serial uint64
}

// add returns the id that it gave the call, or zero if the table is full.
func (t *callTable) add(c call) (id uint64) {
	slot := len(t.slots)
	last := len(t.free) - 1
	switch {
	case last >= 0:
		slot, t.free = int(t.free[last]), t.free[:last]
	case slot == maxCalls:
		return 0
	default:
		t.slots = append(t.slots, call{})
	}
	t.serial++
	c.id = t.serial<<slotBits | uint64(slot)
	t.slots[slot] = c
	return c.id
}

func (t *callTable) remove(id uint64) (c call, ok bool) {
	slot := uint16(id % maxCalls)
	if id == 0 || int(slot) >= len(t.slots) || t.slots[slot].id != id {
		return c, false
	}
	c, t.slots[slot], t.free = t.slots[slot], call{}, append(t.free, slot)
	return c, true
}

// all yields each call, which may be removed meanwhile.
func (t *callTable) all(yield func(call) bool) {
	for _, c := range t.slots {
		if c.id != 0 && !yield(c) {
			return
		}
	}
}
