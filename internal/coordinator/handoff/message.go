package handoff

import (
	"bytes"
	"encoding/binary"

	"github.com/anillodb/anillo/internal/row"
)

const payloadColumn row.ColumnID = 1

const (
	subjectMarker = 0x40
	versionBytes  = 8
)

// A Message is one thing that the outbox delivers.
type Message struct {
	Key     row.Key // of the partition that was written
	Subject []byte  // what within it was written; no subject is a prefix of another
	Version int64   // the write's timestamp, which orders a subject's messages
	Payload []byte
}

// Post returns the update of an outbox's table that a compare-and-set must include to post m.
func (m *Message) Post(table row.TableID) row.Update {
	return m.update(table, row.Cell{Column: payloadColumn, Timestamp: m.Version, Value: m.Payload})
}

func (m *Message) deletion(table row.TableID, now int64) row.Update {
	return m.update(table, row.NewTombstone(payloadColumn, row.Deletion{Timestamp: m.Version, DeletedAt: now}))
}

func (m *Message) update(table row.TableID, c row.Cell) row.Update {
	const overhead = 32 // of a cell, and again of an entry
	body := row.NewBody(make([]byte, 0, len(c.Value)+overhead), row.Header{})
	body.Add(&c)
	e := row.Entry{Clustering: m.clustering(m.Version, row.At), Body: body.Body}
	entries := make([]byte, 0, len(e.Clustering)+len(e.Body)+overhead)
	return row.Update{Table: table, Key: m.Key, Entries: row.AppendEntry(entries, &e)}
}

// clustering returns the position at, before or after a version of m's subject.
func (m *Message) clustering(version int64, end byte) []byte {
	b := make([]byte, 0, len(m.Subject)+versionBytes+2)
	b = append(b, subjectMarker)
	b = append(b, m.Subject...)
	b = binary.BigEndian.AppendUint64(b, uint64(version))
	return append(b, end)
}

// isMessageRow reports whether a clustering can be that of a message.
func isMessageRow(clustering []byte) bool {
	return len(clustering) >= versionBytes+2 && clustering[0] == subjectMarker
}

// messageAt returns the message of a row, without its payload. It aliases neither argument.
func messageAt(key row.Key, clustering []byte) *Message {
	versionAt := len(clustering) - versionBytes - 1
	return &Message{
		Key:     bytes.Clone(key),
		Subject: bytes.Clone(clustering[1:versionAt]),
		Version: int64(binary.BigEndian.Uint64(clustering[versionAt:])),
	}
}
