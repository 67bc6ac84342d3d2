package cli

import (
	"errors"
	"log/slog"
	"strings"
	"testing"

	"github.com/anillodb/anillo/internal/cli/kit"
)

func TestMemoryFollowsTheContainer(t *testing.T) {
	for _, c := range []struct {
		flag        kit.ByteSize
		limit, want int64
		err         error
		logged      string
	}{
		{flag: 3 << 30, limit: 1 << 30, want: 3 << 30, logged: "size=3GiB from=--memory"},
		{want: 1 << 30, logged: "no container limit"},
		{err: errors.New("unreadable"), want: 1 << 30, logged: "unreadable"},
		{limit: 16 << 30, want: 8 << 30, logged: `size=8GiB from="the container's limit of 16GiB"`},
		{limit: 192 << 20, want: 64 << 20, logged: "size=64MiB"},
		{limit: 64 << 20, want: 16 << 20, logged: "size=16MiB"},
	} {
		var log strings.Builder
		got := chooseMemory(c.flag, func() (int64, error) { return c.limit, c.err }, slog.New(slog.NewTextHandler(&log, nil)))
		if got != c.want || !strings.Contains(log.String(), c.logged) {
			t.Errorf("%+v: got %d, and the log has %s", c, got, &log)
		}
	}
}
