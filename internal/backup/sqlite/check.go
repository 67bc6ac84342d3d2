package sqlite

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/anillodb/anillo/internal/backup/repo"
)

func column(ctx context.Context, db *sql.DB, query string) (values []string, err error) {
	rows, err := db.QueryContext(ctx, query)
	if err != nil {
		return nil, err
	}
	defer rows.Close()
	for rows.Next() {
		var v string
		if err := rows.Scan(&v); err != nil {
			return nil, err
		}
		values = append(values, v)
	}
	return values, rows.Err()
}

// applicationErrors are how SQLite says that it lacks something which the database's own program defines.
var applicationErrors = []string{
	"no such collation", "unknown function", "no such function", "no query solution", "no such tokenizer", "no such module",
}

func needsApplication(err error) bool {
	return err != nil && slices.ContainsFunc(applicationErrors, func(cause string) bool { return strings.Contains(err.Error(), cause) })
}

func quote(name string) string { return `"` + strings.ReplaceAll(name, `"`, `""`) + `"` }

// countRows passes over virtual tables, whose modules may be missing; their data is in ordinary ones.
func countRows(ctx context.Context, db *sql.DB) (repo.Rows, error) {
	tables, err := column(ctx, db, `SELECT name FROM sqlite_schema WHERE type = 'table' AND rootpage > 0 AND name NOT LIKE 'sqlite\_%' ESCAPE '\'`)
	counts := repo.Rows{}
	for _, table := range tables {
		var n int64
		if err := db.QueryRowContext(ctx, "SELECT count(*) FROM "+quote(table)+" NOT INDEXED").Scan(&n); needsApplication(err) {
			n = repo.Unchecked
		} else if err != nil {
			return nil, err
		}
		counts[table] = n
	}
	return counts, err
}

// maxFindings is how many faults of a database are reported.
const maxFindings = "10"

// checkDatabase checks the integrity and the row counts of all that does not need its application.
func checkDatabase(ctx context.Context, db *sql.DB, recorded repo.Rows) (repo.Rows, error) {
	usable, unusable, err := virtualTables(ctx, db)
	if err != nil {
		return nil, err
	}
	// With a virtual table that it cannot use, the whole check may fail without saying why.
	whole := checkIntegrity(ctx, db, maxFindings)
	if errors.Is(whole, errCorrupt) || whole != nil && !needsApplication(whole) && len(unusable) == 0 {
		return nil, whole
	}
	rows, err := countRows(ctx, db)
	if err != nil {
		return nil, err
	}
	if err := rows.Compare(recorded); err != nil {
		return nil, err
	}
	if whole != nil {
		for _, table := range append(slices.Sorted(maps.Keys(rows)), usable...) {
			if err := checkIntegrity(ctx, db, quote(table)); needsApplication(err) {
				rows[table] = repo.Unchecked
			} else if err != nil {
				return nil, fmt.Errorf("%s: %w", table, err)
			}
		}
	}
	for _, table := range unusable {
		rows[table] = repo.Unchecked
	}
	return rows, nil
}

// virtualTables tells those that can be used from those that need a module or a tokenizer of the application.
func virtualTables(ctx context.Context, db *sql.DB) (usable, unusable []string, err error) {
	tables, err := column(ctx, db, "SELECT name FROM sqlite_schema WHERE type = 'table' AND rootpage = 0")
	for _, table := range tables {
		_, opening := column(ctx, db, "SELECT 1 FROM "+quote(table)+" LIMIT 0")
		// FTS5 loads its tokenizer only for a search. To other modules this query is a mistake of another kind.
		_, searching := column(ctx, db, "SELECT 1 FROM "+quote(table)+" WHERE "+quote(table)+" MATCH 'probe' LIMIT 1")
		if needsApplication(opening) || needsApplication(searching) {
			unusable = append(unusable, table)
		} else {
			usable = append(usable, table)
		}
	}
	return usable, unusable, err
}

var errCorrupt = errors.New("integrity_check has found")

// checkIntegrity checks the table that argument names, or all, up to so many findings.
func checkIntegrity(ctx context.Context, db *sql.DB, argument string) error {
	findings, err := column(ctx, db, "PRAGMA integrity_check("+argument+")")
	if err != nil {
		return fmt.Errorf("integrity_check: %w", err)
	}
	if text := strings.Join(findings, "; "); text != "ok" {
		return fmt.Errorf("%w: %s", errCorrupt, text)
	}
	return nil
}
