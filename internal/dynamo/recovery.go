package dynamo

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/anillodb/anillo/internal/auth"
	"github.com/anillodb/anillo/internal/backup/archive"
	"github.com/anillodb/anillo/internal/dynamo/catalog"
	"github.com/anillodb/anillo/internal/dynamo/fault"
)

const (
	maxRecoveryDays = 35
	// periodGrace is how long a time can still be restored after it was shown as the start of the period, which moves.
	periodGrace   = 5 * time.Minute
	archiveRemedy = "start every node with --backup-repo and --backup-archive"
)

// errNoSource is how the operations on backups say that a table does not exist.
func errNoSource(name string) error {
	return fault.New(fault.TableNotFound, "Table not found: %s", name)
}

// A recoveryWindow is the times to which one table can be restored.
type recoveryWindow struct {
	*archive.Window
	earliest time.Time
}

// recoveryWindow returns nil if there is no such time yet.
func (c *call) recoveryWindow(r *catalog.Recovery, grace time.Duration) (*recoveryWindow, error) {
	w, err := c.backups.Window(c.ctx)
	if err != nil || len(w.Backups) == 0 {
		return nil, err
	}
	period := c.backups.Now().Add(-time.Duration(r.Days)*24*time.Hour - grace)
	earliest := slices.MaxFunc([]time.Time{w.Earliest(), r.Enabled, period}, time.Time.Compare)
	if earliest.After(w.Latest) {
		return nil, nil
	}
	return &recoveryWindow{w, earliest}, nil
}

type recoveryDescription struct {
	PointInTimeRecoveryStatus                            string
	RecoveryPeriodInDays                                 int
	EarliestRestorableDateTime, LatestRestorableDateTime float64
}

// describeRecovery gives times only if a restore to them would work.
func (c *call) describeRecovery(t *catalog.Table) any {
	d := recoveryDescription{PointInTimeRecoveryStatus: statusDisabled}
	if t.Recovery != nil && (c.backups.Archives() || c.showsUnprovided()) {
		d.PointInTimeRecoveryStatus, d.RecoveryPeriodInDays = statusEnabled, t.Recovery.Days
	}
	if t.Recovery != nil && c.backups.Archives() {
		w, err := c.recoveryWindow(t.Recovery, 0)
		if err != nil { // a setting is served from metadata, so it must not fail with the repository
			c.logger.Warn("the times to which a table can be restored are not known", "table", t.Name, "error", err)
		} else if w != nil {
			d.EarliestRestorableDateTime, d.LatestRestorableDateTime = epochSeconds(w.earliest), epochSeconds(w.Latest)
		}
	}
	return map[string]any{"ContinuousBackupsDescription": map[string]any{
		"ContinuousBackupsStatus": statusEnabled, "PointInTimeRecoveryDescription": d,
	}}
}

func (c *call) describeContinuousBackups(in *tableRequest) (any, error) {
	if err := in.check(); err != nil {
		return nil, err
	}
	t := c.catalog.Table(*in.TableName)
	if t == nil {
		return nil, errNoSource(*in.TableName)
	}
	return c.describeRecovery(t), nil
}

type recoveryRequest struct {
	TableName                        *string
	PointInTimeRecoverySpecification *struct {
		PointInTimeRecoveryEnabled *bool
		RecoveryPeriodInDays       *int
	}
}

func (in *recoveryRequest) check() error {
	const field = "pointInTimeRecoverySpecification"
	var v constraints
	v.table("tableName", in.TableName)
	wanted := in.PointInTimeRecoverySpecification
	if v.required(field, wanted != nil) {
		v.required(field+".pointInTimeRecoveryEnabled", wanted.PointInTimeRecoveryEnabled != nil)
		v.between(field+".recoveryPeriodInDays", wanted.RecoveryPeriodInDays, 1, maxRecoveryDays)
	}
	if v == nil && !*wanted.PointInTimeRecoveryEnabled && wanted.RecoveryPeriodInDays != nil {
		return fault.Invalid("Invalid Request: Cannot specify RecoveryPeriodInDays when disabling point-in-time recovery")
	}
	return v.err()
}

func (c *call) updateContinuousBackups(in *recoveryRequest) (any, error) {
	if err := in.check(); err != nil {
		return nil, err
	}
	name, wanted := *in.TableName, in.PointInTimeRecoverySpecification
	if err := c.authorise(auth.Alter, name); err != nil {
		return nil, err
	}
	t := c.catalog.Table(name)
	if t == nil {
		return nil, errNoSource(name)
	}
	var next *catalog.Recovery
	var err error
	if *wanted.PointInTimeRecoveryEnabled {
		if next, err = c.enableRecovery(t, *cmp.Or(wanted.RecoveryPeriodInDays, new(maxRecoveryDays))); err != nil {
			return nil, err
		}
	}
	t, err = c.alter(name, func(latest *catalog.Table) error {
		if latest.ID != t.ID {
			return errNoSource(name)
		}
		latest.Recovery = next
		return nil
	})
	if fault.Is(err, fault.ResourceNotFound) {
		return nil, errNoSource(name)
	} else if err != nil {
		return nil, err
	}
	return c.describeRecovery(t), nil
}

// enableRecovery returns a table's new setting.
func (c *call) enableRecovery(t *catalog.Table, days int) (*catalog.Recovery, error) {
	r := &catalog.Recovery{Enabled: c.now(), Days: days}
	if err := c.catalog.CheckLevel(&catalog.Table{Recovery: r}); err != nil {
		return nil, err
	}
	if t.Recovery != nil {
		r.Enabled = t.Recovery.Enabled
	}
	if !c.backups.Archives() {
		return r, c.unprovided("point-in-time recovery", archiveRemedy)
	}
	// The oldest daily backup is the last of its day, so it covers none of that day.
	if kept := c.backups.ArchiveDays(); kept != 0 && days >= kept {
		c.logger.Warn(fmt.Sprintf("RecoveryPeriodInDays is %d, but the prune in --backup-schedule keeps the archive only from the oldest of %d daily backups", days, kept),
			"table", t.Name)
	}
	if t.Recovery != nil {
		return r, nil
	}
	// A cluster is restored to a round of archiving, so the period starts with one that has every item.
	var err error
	if r.Enabled, err = c.backups.ArchiveNow(c.ctx); err != nil {
		return nil, fault.New(fault.BackupsUnavailable, "Point in time recovery cannot be enabled for table '%s': %v", t.Name, err)
	}
	return r, nil
}
