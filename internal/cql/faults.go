package cql

import (
	"errors"
	"slices"
	"time"

	"github.com/anillodb/anillo/internal/budget"
	"github.com/anillodb/anillo/internal/coordinator"
	"github.com/anillodb/anillo/internal/cql/cqlerr"
	"github.com/anillodb/anillo/internal/measure"
	"github.com/anillodb/anillo/internal/testcontrol"
	"github.com/anillodb/anillo/internal/wait"
)

// An injection is what a test has asked to go wrong with a request. It lasts through the attempts
// that the request makes, so that it counts once.
type injection struct {
	testcontrol.Hit
	delay time.Duration
	drawn bool
}

// withFailures runs a statement, or those of a batch, with the failure that it meets, if any.
func (w *worker) withFailures(run func() error, plans ...*plan) error {
	if w.server.Controls.Waiting() && !w.injection.drawn {
		accesses, controls := w.accesses(plans), w.server.Controls
		w.injection = injection{Hit: controls.Strike(accesses, w.possibleFailures(plans)), delay: controls.Delay(accesses), drawn: true}
	}
	if w.injection.Failure == "" && w.injection.delay == 0 {
		return run()
	}
	w.req.MayPend = false
	if w.injection.Copy != nil {
		w.req.Stale = w.injection.Copy.Read
	}
	err := w.injectedError(plans)
	if err == nil {
		err = run()
	}
	if errors.Is(err, budget.ErrShort) {
		return err
	}
	if err == nil && w.req.Wrote != "" && w.server.Controls.Applied(w.injection.Hit) {
		err = w.timeoutOf(w.req.Wrote, plans[0])
	}
	if w.injection.delay > 0 {
		_ = wait.SleepOrWake(w.ctx, w.injection.delay, w.server.closing) // the reply goes out in any case
	}
	return err
}

// accesses leaves out what drivers read from system tables.
func (w *worker) accesses(plans []*plan) (accesses []testcontrol.Access) {
	level := w.req.Consistency
	for _, p := range plans {
		kind, tables := p.access()
		for _, t := range tables {
			if w.server.Env.Virtual.Table(t.Keyspace, t.Name) != nil {
				continue
			}
			a := testcontrol.Access{Kind: kind, Keyspace: t.Keyspace, Table: t.Name}
			if kind == measure.Read && (level == coordinator.One || level == coordinator.LocalOne) {
				a.Eventual = t.Storage
			}
			accesses = append(accesses, a)
		}
	}
	return accesses
}

func (w *worker) possibleFailures(plans []*plan) []testcontrol.Failure {
	possible := []testcontrol.Failure{testcontrol.Timeout, testcontrol.Throttle, testcontrol.TimeoutApplied, testcontrol.StaleRead}
	conditional := slices.ContainsFunc(plans, (*plan).conditional)
	if conditional {
		possible = append(possible, testcontrol.Conflict)
	}
	if conditional || w.req.Consistency != coordinator.Any { // at ANY a hint will do
		possible = append(possible, testcontrol.Unavailable)
	}
	return possible
}

// injectedError returns the error that takes the place of running the request, if there is one.
func (w *worker) injectedError(plans []*plan) error {
	switch w.injection.Failure {
	case testcontrol.Throttle:
		return cqlerr.New(cqlerr.CodeOverloaded, "Server is in overloaded state: a test control refused the request")
	case testcontrol.Timeout:
		timeout := &coordinator.Timeout{Consistency: w.req.Consistency, Required: 1}
		if kind, _ := plans[0].access(); kind == measure.Write {
			timeout.Write = coordinator.WriteSimple
		}
		return timeout
	case testcontrol.Conflict:
		return w.timeoutOf(coordinator.WriteCAS, plans[0])
	case testcontrol.Unavailable:
		level := w.req.Consistency
		if slices.ContainsFunc(plans, (*plan).conditional) {
			level = w.req.Serial
		}
		required := w.required(level, plans[0])
		return &coordinator.Unavailable{Consistency: level, Required: required, Alive: required - 1}
	}
	return nil
}

// timeoutOf returns the timeout of a write that is one answer short.
func (w *worker) timeoutOf(kind coordinator.WriteType, p *plan) error {
	level := w.req.Consistency
	if kind == coordinator.WriteCAS {
		level = w.req.Serial
	}
	required := w.required(level, p)
	return &coordinator.Timeout{Consistency: level, Required: required, Received: required - 1, Write: kind}
}

func (w *worker) required(level coordinator.Consistency, p *plan) int {
	_, tables := p.access()
	if len(tables) == 0 { // the first statement of a batch that is to be refused
		return 1
	}
	return w.server.Env.Coordinator.Required(level, tables[0].Storage)
}
