package admission

import (
	"runtime"
	"testing"
)

func TestTwoCoresAreNeverSpare(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(2))
	if got := SpareCores(); got != 0 {
		t.Errorf("%d of 2 cores are spare", got)
	}
	const many = 64
	runtime.GOMAXPROCS(many)
	if got := SpareCores(); got < 1 || got > many-2 {
		t.Errorf("%d of %d cores are spare in an idle process", got, many)
	}
}
