package cql

import (
	"context"
	"errors"
	"testing"

	"github.com/anillodb/anillo/internal/coordinator"
	"github.com/anillodb/anillo/internal/cql/cqlerr"
	"github.com/anillodb/anillo/internal/storage"
)

func TestOnlyARefusalIsOverloadedOrUnavailable(t *testing.T) {
	for _, c := range []struct {
		err  error
		want cqlerr.Code
	}{
		{storage.ErrOverloaded, cqlerr.CodeOverloaded},
		{context.Canceled, cqlerr.CodeServer},
		{&coordinator.Failure{Write: coordinator.WriteSimple, Cause: storage.ErrOverloaded}, cqlerr.CodeWriteFailure},
		{&coordinator.Failure{Cause: storage.ErrDiskFull}, cqlerr.CodeReadFailure},
		{errors.Join(&coordinator.Unavailable{}, &coordinator.Timeout{Write: coordinator.WriteSimple}), cqlerr.CodeWriteTimeout},
	} {
		if got := clientError(c.err).Code; got != c.want {
			t.Errorf("%v: got %s, want %s", c.err, got, c.want)
		}
	}
}
