package replica

import "github.com/anillodb/anillo/internal/row"

type observer struct {
	table   row.TableID
	applied func(*row.Update)
}

// Observe has each update of a table shown to applied once it is visible. That runs on the
// writer's goroutine, and must neither block nor keep the update. It replaces any earlier observer.
func (r *Replica) Observe(table row.TableID, applied func(*row.Update)) {
	r.observer.Store(&observer{table: table, applied: applied})
}

func (r *Replica) notifyObserver(m row.Mutation) {
	o := r.observer.Load()
	if o == nil {
		return
	}
	for i := range m {
		if m[i].Table == o.table {
			o.applied(&m[i])
		}
	}
}
