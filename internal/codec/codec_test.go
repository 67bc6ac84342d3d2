package codec

import (
	"encoding/binary"
	"errors"
	"testing"
)

func TestRoundTripAndTruncation(t *testing.T) {
	whole := binary.BigEndian.AppendUint64(AppendBool(AppendString(binary.AppendVarint(nil, -300), "text"), true), 7)
	for n := range len(whole) + 1 {
		r := NewReader(whole[:n])
		matches := r.Varint() == -300 && r.String() == "text" && r.Bool() && r.Uint64() == 7
		if complete := n == len(whole); matches != complete || errors.Is(r.Err(), ErrMalformed) == complete {
			t.Errorf("%d of %d bytes: matches %v, error %v", n, len(whole), matches, r.Err())
		}
	}
}

func TestCountCannotExceedTheInput(t *testing.T) {
	if r := NewReader(binary.AppendUvarint(nil, 1<<40)); r.Count() != 0 || r.Err() == nil {
		t.Error("an impossible count was accepted")
	}
}
