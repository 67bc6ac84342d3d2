package wait_test

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/anillodb/anillo/internal/wait"
)

func TestCloseWaitsForTasksAndAdmitsNoMore(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		tasks := wait.NewTasks()
		ended := false
		tasks.Go(func(ctx context.Context) {
			<-ctx.Done()
			tasks.Go(func(context.Context) { t.Error("a task has started after Close began") })
			time.Sleep(time.Second)
			ended = true
		})
		tasks.Close()
		if !ended {
			t.Error("Close has returned before its task")
		}
	})
}
