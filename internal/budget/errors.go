package budget

import (
	"errors"
	"fmt"
)

// Each of these means that the work which asked for memory has changed nothing.
var (
	// ErrShort asks for the work to be undone, and run again after [Reservation.Await].
	ErrShort = errors.New("requests in flight hold the memory that this one needs")
	// ErrOverloaded is in the refusal of a request that may fit later.
	ErrOverloaded = errors.New("no memory for the request")
	// ErrTooLarge is in the refusal of one that never will.
	ErrTooLarge = errors.New("too little memory for the request")
)

func overloaded(need, limit int64) error {
	return fmt.Errorf("%w: it needs %s, and others hold too much of the %s that --memory sets aside for them; try again",
		ErrOverloaded, size(need), size(limit))
}

func tooLarge(need, limit int64) error {
	return fmt.Errorf("%w: it needs at least %s, and one request may hold %s; ask for less at once, or raise --memory",
		ErrTooLarge, size(need), size(limit))
}

// size rounds up, so that a need never reads as if it were within its limit.
func size(bytes int64) string {
	if bytes < 4<<20 {
		return fmt.Sprintf("%d KiB", (bytes+1<<10-1)>>10)
	}
	return fmt.Sprintf("%d MiB", (bytes+1<<20-1)>>20)
}

// Refused reports whether err is the refusal of a request for want of memory.
func Refused(err error) bool { return errors.Is(err, ErrOverloaded) || errors.Is(err, ErrTooLarge) }
