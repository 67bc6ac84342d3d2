package cli

import (
	"context"
	"errors"
	"io"
	"testing"
)

func TestAdviseStopsWhileItWaitsForInput(t *testing.T) {
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	stdin, typed := io.Pipe()
	defer typed.Close()
	go func() {
		_, _ = io.WriteString(typed, "CREATE TABLE") // It returns once the command is reading.
		stop()
	}()
	cmd := newAdvise()
	cmd.SilenceErrors, cmd.SilenceUsage = true, true
	cmd.SetArgs([]string{"-"})
	cmd.SetIn(stdin)
	if err := cmd.ExecuteContext(ctx); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
}
