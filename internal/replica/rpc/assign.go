package rpc

import (
	"encoding/binary"

	"github.com/anillodb/anillo/internal/cluster/ring"
	"github.com/anillodb/anillo/internal/codec"
	"github.com/anillodb/anillo/internal/replica"
	"github.com/anillodb/anillo/internal/row"
)

// A RepairStart is the request of VerbBeginRepair: every node is told of a repair before any range is compared.
type RepairStart struct {
	Repair replica.RepairID
	// Floor is the ballot floor that each raises, and up to which closed rounds are then deleted.
	Floor  replica.Ballot
	Tables []row.TableID
}

// Append appends the payload of VerbBeginRepair.
func (s *RepairStart) Append(dst []byte) []byte {
	dst = binary.BigEndian.AppendUint64(dst, uint64(s.Repair))
	dst = binary.AppendVarint(dst, int64(s.Floor))
	dst = binary.AppendUvarint(dst, uint64(len(s.Tables)))
	for _, table := range s.Tables {
		dst = append(dst, table[:]...)
	}
	return dst
}

// ReadRepairStart undoes [RepairStart.Append].
func ReadRepairStart(r *codec.Reader) RepairStart {
	s := RepairStart{Repair: replica.RepairID(r.Uint64()), Floor: replica.Ballot(r.Varint())}
	for range r.Count() {
		s.Tables = append(s.Tables, r.ID())
	}
	return s
}

// An Assignment asks a node to repair one range of some tables. It is sent again until the node has finished.
type Assignment struct {
	RepairStart
	Epoch uint64 // of the placement
	Span  replica.Span
	Nodes []ring.NodeID
	// Full compares everything, whatever earlier repairs have covered.
	Full bool
	// Partial means that Nodes are only some of the replicas, so that no Paxos round may be retired.
	Partial bool
}

// Encode returns the payload of VerbAssignRepair.
func (a *Assignment) Encode() []byte {
	payload := binary.AppendUvarint(a.Append(nil), a.Epoch)
	payload = appendSpan(payload, a.Span)
	payload = binary.AppendUvarint(payload, uint64(len(a.Nodes)))
	for _, node := range a.Nodes {
		payload = binary.AppendUvarint(payload, uint64(node))
	}
	return codec.AppendBool(codec.AppendBool(payload, a.Full), a.Partial)
}

// DecodeAssignment undoes [Assignment.Encode].
func DecodeAssignment(payload []byte) (*Assignment, error) {
	r := codec.NewReader(payload)
	a := &Assignment{RepairStart: ReadRepairStart(r), Epoch: r.Uvarint(), Span: readSpan(r)}
	for range r.Count() {
		a.Nodes = append(a.Nodes, ring.NodeID(r.Uvarint()))
	}
	a.Full = r.Bool()
	a.Partial = r.Bool()
	if r.Err() != nil || len(a.Nodes) == 0 || len(a.Tables) == 0 || a.Span.First > a.Span.Last {
		return nil, codec.ErrMalformed
	}
	return a, nil
}

// An Outcome is how the repair of one table of an assignment has ended.
type Outcome struct {
	Streamed uint64 // bytes written to replicas that lacked them
	Err      error
}

// AppendOutcomes appends the reply to VerbAssignRepair. It has none while the work goes on.
func AppendOutcomes(dst []byte, outcomes []Outcome) []byte {
	for _, o := range outcomes {
		dst = appendFault(binary.AppendUvarint(dst, o.Streamed), o.Err)
	}
	return dst
}

// DecodeOutcomes decodes the reply to an assignment of so many tables.
func DecodeOutcomes(body []byte, tables int) (outcomes []Outcome, err error) {
	if len(body) == 0 {
		return nil, nil
	}
	r := codec.NewReader(body)
	for range tables {
		outcomes = append(outcomes, Outcome{Streamed: r.Uvarint(), Err: readFault(r)})
	}
	return outcomes, r.Err()
}
