package main

import (
	"context"
	"crypto/rand"
	"errors"
	"time"

	gocql "github.com/apache/cassandra-gocql-driver/v2"
)

const (
	codeLength = 7
	maxTries   = 5
)

type link struct {
	Code    string    `json:"code"`
	Target  string    `json:"target"`
	Created time.Time `json:"created"`
	owner   string
}

type click struct {
	At        time.Time `json:"at"`
	Referrer  string    `json:"referrer"`
	UserAgent string    `json:"user_agent"`
	code      string
}

// A store asks the four questions of schema.cql. gocql prepares each statement on first use.
type store struct {
	session    *gocql.Session
	bucketSize int64
	newCode    func() string
}

func newStore(session *gocql.Session) *store {
	return &store{session: session, bucketSize: 10_000, newCode: func() string { return rand.Text()[:codeLength] }}
}

// query is for statements that may be sent again to another node: all but a counter's update and a claim.
func (s *store) query(statement string, values ...any) *gocql.Query {
	return s.session.Query(statement, values...).Idempotent(true).RetryPolicy(&gocql.SimpleRetryPolicy{NumRetries: maxTries})
}

// shorten writes a link to both its tables. The second write has the same key
// and values however often it is tried, so repeating it is harmless.
func (s *store) shorten(ctx context.Context, owner, target string) (link, error) {
	l := link{Target: target, Created: time.Now().UTC().Truncate(time.Millisecond), owner: owner}
	if err := s.claim(ctx, &l); err != nil {
		return l, err
	}
	return l, s.query(`INSERT INTO links_by_owner (owner, created, code, target) VALUES (?, ?, ?, ?)`,
		l.owner, l.Created, l.Code, l.Target).ExecContext(context.WithoutCancel(ctx))
}

// claim gives the link a code that no other has. A try that fails may still have
// been applied, so the next uses the same code, and knows its own row if it meets it.
func (s *store) claim(ctx context.Context, l *link) (err error) {
	l.Code = s.newCode()
	for range maxTries {
		holder := map[string]any{}
		var applied bool
		applied, err = s.session.Query(`INSERT INTO links_by_code (code, target, owner, created) VALUES (?, ?, ?, ?) IF NOT EXISTS`,
			l.Code, l.Target, l.owner, l.Created).MapScanCASContext(ctx, holder)
		created, _ := holder["created"].(time.Time)
		if applied || holder["owner"] == l.owner && holder["target"] == l.Target && created.Equal(l.Created) {
			return nil
		}
		if err == nil {
			l.Code, err = s.newCode(), errors.New("every code that was tried is taken")
		}
	}
	return err
}

// find returns gocql.ErrNotFound for an unknown code.
func (s *store) find(ctx context.Context, code string) (link, error) {
	l := link{Code: code}
	err := s.query(`SELECT target, owner, created FROM links_by_code WHERE code = ?`, code).ScanContext(ctx, &l.Target, &l.owner, &l.Created)
	return l, err
}

func (s *store) linksOf(ctx context.Context, owner string, limit int) ([]link, error) {
	links := []link{}
	rows := s.query(`SELECT code, target, created FROM links_by_owner WHERE owner = ? LIMIT ?`, owner, limit).IterContext(ctx)
	for l := (link{}); rows.Scan(&l.Code, &l.Target, &l.Created); {
		links = append(links, l)
	}
	return links, rows.Close()
}

func (s *store) total(ctx context.Context, code string) (total int64, err error) {
	err = s.query(`SELECT total FROM click_totals WHERE code = ?`, code).ScanContext(ctx, &total)
	if errors.Is(err, gocql.ErrNotFound) {
		return 0, nil
	}
	return total, err
}

// record never retries the counter: an update that timed out may have counted.
func (s *store) record(ctx context.Context, c click) error {
	total, err := s.total(ctx, c.code)
	if err != nil {
		return err
	}
	id, err := gocql.RandomUUID()
	if err != nil {
		return err
	}
	return errors.Join(
		s.query(`INSERT INTO clicks_by_link (code, bucket, at, id, referrer, user_agent) VALUES (?, ?, ?, ?, ?, ?)`,
			c.code, total/s.bucketSize, c.At, id, c.Referrer, c.UserAgent).ExecContext(ctx),
		s.session.Query(`UPDATE click_totals SET total = total + 1 WHERE code = ?`, c.code).ExecContext(ctx))
}

// latestClicks reads the bucket that is filling and, if that falls short, the full one before it.
func (s *store) latestClicks(ctx context.Context, code string, total int64, limit int) ([]click, error) {
	clicks, newest := []click{}, total/s.bucketSize
	for bucket := newest; bucket >= max(0, newest-1) && len(clicks) < limit; bucket-- {
		rows := s.query(`SELECT at, referrer, user_agent FROM clicks_by_link WHERE code = ? AND bucket = ? LIMIT ?`,
			code, bucket, limit-len(clicks)).IterContext(ctx)
		for c := (click{}); rows.Scan(&c.At, &c.Referrer, &c.UserAgent); {
			clicks = append(clicks, c)
		}
		if err := rows.Close(); err != nil {
			return nil, err
		}
	}
	return clicks, nil
}
