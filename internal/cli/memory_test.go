package cli

import (
	"errors"
	"strings"
	"testing"

	"github.com/anillodb/anillo/internal/cli/kit"
)

func TestMemoryFollowsTheContainer(t *testing.T) {
	for _, c := range []struct {
		flag        kit.ByteSize
		limit, want int64
		err         error
		source      string
	}{
		{flag: 3 << 30, limit: 1 << 30, want: 3 << 30, source: "--memory"},
		{want: 1 << 30, source: "no container limit"},
		{err: errors.New("unreadable"), want: 1 << 30, source: "unreadable"},
		{limit: 16 << 30, want: 8 << 30, source: "the container's limit of 16GiB"},
		{limit: 192 << 20, want: 64 << 20, source: "192MiB"},
		{limit: 64 << 20, want: 16 << 20, source: "64MiB"},
	} {
		got, source := chooseMemory(c.flag, func() (int64, error) { return c.limit, c.err })
		if got != c.want || !strings.Contains(source, c.source) {
			t.Errorf("%+v: got %d from %s", c, got, source)
		}
	}
}
