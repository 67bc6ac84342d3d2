package query

import "github.com/anillodb/anillo/internal/row"

// readOrSuspend reads the only partition of a query. If that takes other nodes, it leaves the
// execution in the result as its statement.Rest.
func (x *execution) readOrSuspend(key row.Key) (err error) {
	x.query.Key = key
	x.hintLimit(&x.query)
	x.pending, err = x.plan.env.Coordinator.BeginRead(x.req.Context, x.req.Consistency, &x.query)
	switch {
	case err != nil:
		x.watch(0)
		return err
	case x.pending.Done():
		return x.readBegun()
	}
	x.res.Rest = x
	return nil
}

func (x *execution) readBegun() error {
	source, err := x.pending.Wait()
	if err != nil {
		x.watch(0)
		return err
	}
	defer source.Close()
	err = x.readFrom(source)
	x.watch(len(x.res.Rows))
	return err
}

// Notify implements statement.Rest.
func (x *execution) Notify(f func(ready bool)) { x.pending.Notify(f) }

// Finish implements statement.Rest.
func (x *execution) Finish() error {
	err := x.readBegun()
	if err == nil {
		err = x.endPage()
	}
	x.release()
	return err
}
