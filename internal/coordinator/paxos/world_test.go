package paxos

import (
	"bytes"
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/anillodb/anillo/internal/cluster/ring"
	"github.com/anillodb/anillo/internal/cluster/transport"
	"github.com/anillodb/anillo/internal/codec"
	"github.com/anillodb/anillo/internal/replica"
	"github.com/anillodb/anillo/internal/replica/rpc"
	"github.com/anillodb/anillo/internal/row"
	"github.com/anillodb/anillo/internal/schema"
	"github.com/anillodb/anillo/internal/storage"
	"github.com/anillodb/anillo/internal/vfs"
)

var (
	table   = schema.NewTable(row.TableID{1}, "ks", "t", schema.Column{Name: "k", Type: schema.Blob, Kind: schema.PartitionKeyColumn})
	subject = replica.Subject{Table: table.Storage, Key: row.AppendKey(nil, []byte("k"))}
	all     = []ring.NodeID{1, 2, 3}
)

// A proposer adds two rows under its name. Later ones read the first, which lists whom it saw. No
// round reads the second, so only a commit can spread it.
const (
	readRows   = 0x40
	unreadRows = 0x41
)

const (
	commit = Choose + 1 + iota
	settle
)

var (
	phaseNames  = []string{"prepare", "accept", "promise", "witness", "choose", "commit", "settle"}
	statusNames = []string{"waiting", "deciding", "misrouted", "chosen", "recovered", "rejected", "no quorum", "unknown"}
)

func nodeName(id ring.NodeID) string { return string(rune('a' + id - 1)) }

type twoOfThree struct{}

func (twoOfThree) MetBy(nodes []ring.NodeID) bool { return len(nodes) >= 2 }

// A world is three real acceptors, some proposers, and the messages between them, which move only when they are told to.
type world struct {
	t         *testing.T
	disks     map[ring.NodeID]*vfs.Mem
	acceptors map[ring.NodeID]*replica.Replica
	clients   []*client
	messages  []*message
	story     strings.Builder
}

type client struct {
	Proposer
	name        string
	readOnly    bool
	saw         []string
	base        replica.Proposal
	headApplied bool
	committed   []ring.NodeID
	told        Status
}

type message struct {
	from   *client
	to     ring.NodeID
	phase  Phase
	answer *Answer // set once the acceptor has handled it
}

func newWorld(t *testing.T) *world {
	w := &world{t: t, disks: map[ring.NodeID]*vfs.Mem{}, acceptors: map[ring.NodeID]*replica.Replica{}}
	for _, id := range all {
		w.disks[id] = vfs.NewMem()
		w.open(id)
	}
	return w
}

func (w *world) close() {
	for _, acceptor := range w.acceptors {
		w.must(acceptor.Close())
	}
}

func (w *world) must(err error) {
	w.t.Helper()
	if err != nil {
		w.t.Fatal(err)
	}
}

func (w *world) note(format string, args ...any) { fmt.Fprintf(&w.story, format+"\n", args...) }

func (w *world) open(id ring.NodeID) {
	snapshot, err := new(schema.Snapshot).Apply(&schema.Change{Keyspaces: []*schema.Keyspace{{Name: "ks"}}, Tables: []*schema.Table{table}})
	w.must(err)
	w.acceptors[id], err = replica.Open(w.t.Context(), storage.Config{FS: w.disks[id], Dir: "data"}, snapshot)
	w.must(err)
}

func (w *world) cutPower(id ring.NodeID) {
	w.note("%s loses power", nodeName(id))
	w.disks[id] = w.disks[id].Crash(nil)
	w.must(w.acceptors[id].Close())
	w.open(id)
}

// rows returns the cells of an acceptor's rows of one kind, each with the row's name as its key.
func (w *world) rows(id ring.NodeID, kind byte) (cells []row.Cell) {
	it, err := w.acceptors[id].Read(w.t.Context(), &row.Query{Table: subject.Table, Key: subject.Key})
	w.must(err)
	defer it.Close()
	if it.NextPartition() == nil {
		return nil
	}
	for e := it.Next(); e != nil; e = it.Next() {
		var cell row.Cell
		_, body := row.DecodeBody(bytes.Clone(e.Body))
		body.Next(&cell)
		cell.Key = bytes.Clone(e.Clustering[1 : len(e.Clustering)-1])
		if e.Clustering[0] == kind {
			cells = append(cells, cell)
		}
	}
	return cells
}

func (w *world) names(kind byte, ids ...ring.NodeID) (names []string) {
	for _, id := range ids {
		for _, cell := range w.rows(id, kind) {
			names = append(names, string(cell.Key))
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

func (w *world) start(name string, plan Plan) *client {
	c := &client{name: name}
	plan.Quorum = twoOfThree{}
	c.Start(plan)
	w.clients = append(w.clients, c)
	w.advance(c)
	return c
}

// advance does for a proposer what the coordinator would, until it waits or has ended.
func (w *world) advance(c *client) {
	if c.Status() == Deciding {
		w.decide(c)
	}
	for _, s := range c.Sends() {
		w.send(c, s.Phase, s.To)
	}
	if c.Status() == c.told {
		return
	}
	c.told = c.Status()
	w.note("%s: %s", c.name, statusNames[c.told])
	if (c.told == Chosen || c.told == Recovered) && len(c.Value()) > 0 {
		for _, id := range all {
			if c.headApplied && id == c.plan.Head {
				c.committed = append(c.committed, id)
			} else {
				w.send(c, commit, id)
			}
		}
	}
}

func (w *world) send(c *client, phase Phase, to ring.NodeID) {
	w.note("%s -> %s: %s", c.name, nodeName(to), phaseNames[phase])
	w.messages = append(w.messages, &message{from: c, to: to, phase: phase})
}

func (w *world) decide(c *client) {
	promises := c.Promises()
	c.saw = strings.Fields(string(promises[0].Vote.Read))
	c.base = replica.Proposal{Ballot: promises[0].Vote.Proposed, Value: promises[0].Vote.Proposal}
	if !c.PagesAreCurrent() || !bytes.Equal(promises[0].Vote.Read, promises[len(promises)-1].Vote.Read) {
		c.saw = w.names(readRows, promises[0].From, promises[1].From)
	}
	w.note("%s decides on %v under ballot %d", c.name, c.saw, c.Ballot())
	if c.readOnly {
		c.Propose(nil)
		return
	}
	var b row.Builder
	for _, kind := range []byte{readRows, unreadRows} {
		b.Row(append(append([]byte{kind}, c.name...), row.At))
		b.Cell(row.Cell{Column: 1, Timestamp: int64(c.Ballot()), Value: []byte(strings.Join(c.saw, " "))})
	}
	c.Propose(row.AppendMutation(nil, row.Mutation{{Table: subject.Table, Key: subject.Key, Entries: b.Entries()}}))
}

// acknowledged reports whether a client has been told that it has succeeded.
func (c *client) acknowledged() bool {
	return c.Status() == Chosen && (c.readOnly || c.plan.Head != 0 || len(c.committed) >= 2)
}

// handle has the acceptor do what replica/rpc would.
func (w *world) handle(m *message) {
	ctx, acceptor, c := w.t.Context(), w.acceptors[m.to], m.from
	proposal := replica.Proposal{Ballot: c.Ballot(), Value: c.Value(), Pending: c.plan.Head != 0}
	var vote rpc.Vote
	var err error
	switch m.phase {
	case Prepare:
		vote.Vote, err = acceptor.Prepare(ctx, &subject, c.Ballot())
	case Accept:
		vote.Vote, err = acceptor.Accept(ctx, &subject, proposal)
	case Promise:
		vote.Vote, err = acceptor.Promise(ctx, &subject, replica.Bid{Least: c.Ballot(), Steps: 1})
	case Witness:
		chained := replica.ChainedProposal{Proposal: proposal, Earliest: c.Ballot(), Base: c.base}
		vote.Vote, err = acceptor.Witness(ctx, &subject, &chained, func() (bool, error) { return slices.Equal(w.names(readRows, m.to), c.saw), nil })
	case Choose:
		vote.Vote, err = acceptor.Choose(ctx, &subject, proposal, func() error { return nil })
	case commit:
		if proposal.Pending {
			vote.After, err = acceptor.Commit(ctx, &subject, proposal, c.headApplied)
		} else {
			vote.After, err = acceptor.Apply(ctx, row.ReadMutation(nil, codec.NewReader(c.Value())))
		}
	case settle:
		err = acceptor.Settle(ctx, &subject, c.Ballot())
	}
	w.must(err)
	w.must(acceptor.Store().Await(ctx, vote.After))
	if m.phase == Choose && vote.Granted {
		vote.Applied = acceptor.ApplyChosen(ctx, &subject, proposal)
	}
	vote.Read = []byte(strings.Join(w.names(readRows, m.to), " "))
	m.answer = &Answer{From: m.to, Phase: m.phase, Vote: vote}
	switch {
	case m.phase >= commit:
		w.note("%s has %s's %s", nodeName(m.to), c.name, phaseNames[m.phase])
	case vote.Granted:
		w.note("%s grants %s's %s", nodeName(m.to), c.name, phaseNames[m.phase])
	default:
		w.note("%s refuses %s's %s", nodeName(m.to), c.name, phaseNames[m.phase])
	}
}

// finish takes a message off the network, and gives its sender the answer or else an error.
func (w *world) finish(m *message, err error) {
	w.messages = slices.DeleteFunc(w.messages, func(other *message) bool { return other == m })
	c, answer := m.from, m.answer
	if err != nil {
		w.note("%s's %s to %s ends with: %v", c.name, phaseNames[m.phase], nodeName(m.to), err)
		answer = &Answer{From: m.to, Phase: m.phase, Err: err}
	}
	switch {
	case m.phase == commit && err == nil:
		c.committed = append(c.committed, m.to)
		for _, id := range all {
			if len(c.committed) == 2 && (!c.headApplied || id == c.plan.Head) {
				w.send(c, settle, id)
			}
		}
	case m.phase < commit && c.Receive(answer):
		c.headApplied = c.headApplied || m.phase == Choose && answer.Vote.Applied
		w.advance(c)
	}
}

func (w *world) deliver(m *message) {
	if m.answer == nil {
		w.handle(m)
	}
	w.finish(m, nil)
}

func (w *world) lose(m *message) { w.finish(m, transport.ErrTimeout) }

func (w *world) deliverAll() {
	for len(w.messages) > 0 {
		w.deliver(w.messages[0])
	}
}

// holdsUpReaders reports whether a quorum read would wait at an acceptor, or be told to read again.
func (w *world) holdsUpReaders(id ring.NodeID) (waits, doubts bool) {
	impatient, cancel := context.WithCancel(w.t.Context())
	cancel()
	readAgain, err := w.acceptors[id].AwaitCommits(impatient, &row.Query{Table: subject.Table, Key: subject.Key})
	return err != nil, readAgain
}
