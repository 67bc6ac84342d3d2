package rpc

import (
	"context"
	"encoding/binary"
	"errors"
	"sync"
	"time"

	"github.com/anillodb/anillo/internal/cluster/transport"
	"github.com/anillodb/anillo/internal/codec"
	"github.com/anillodb/anillo/internal/inline"
	"github.com/anillodb/anillo/internal/replica"
	"github.com/anillodb/anillo/internal/row"
)

// A sweepPace spreads out what all the drivers of repairs have this replica read. It does not
// hold replies back, which would time out: each tells its driver how long to pause.
type sweepPace struct {
	mu             sync.Mutex
	bytesPerSecond int       // zero for no limit
	busyUntil      time.Time // when all that has been read is paid for
}

// LimitRepairs sets how many bytes a second this replica reads for repairs.
func (e *Endpoint) LimitRepairs(bytesPerSecond int) {
	e.sweeps.mu.Lock()
	defer e.sweeps.mu.Unlock()
	e.sweeps.bytesPerSecond = bytesPerSecond
}

// charge returns the pause after a request that has read so many bytes since it began.
func (p *sweepPace) charge(began time.Time, bytes int64) time.Duration {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.bytesPerSecond == 0 {
		return 0
	}
	if p.busyUntil.Before(began) {
		p.busyUntil = began
	}
	p.busyUntil = p.busyUntil.Add(time.Duration(float64(bytes) / float64(p.bytesPerSecond) * float64(time.Second)))
	return max(time.Until(p.busyUntil), 0)
}

func appendPause(dst []byte, pause time.Duration) []byte {
	return binary.AppendUvarint(dst, uint64(pause.Milliseconds()))
}

func readPause(r *codec.Reader) time.Duration { return time.Duration(r.Uvarint()) * time.Millisecond }

// A Baseline is a stored table, and the last repair that covered some span of it.
type Baseline struct {
	Table  row.TableID
	Repair replica.RepairID
}

// EncodeSurvey returns the payload of VerbSurvey.
func EncodeSurvey(span replica.Span, baselines []Baseline) []byte {
	payload := appendSpan(nil, span)
	for _, b := range baselines {
		payload = binary.BigEndian.AppendUint64(append(payload, b.Table[:]...), uint64(b.Repair))
	}
	return payload
}

func appendChanges(dst []byte, c replica.Changes) []byte {
	return codec.AppendBool(binary.AppendVarint(binary.AppendVarint(dst, c.Oldest), c.Newest), c.Empty)
}

// DecodeSurvey decodes the reply to VerbSurvey for so many tables.
func DecodeSurvey(body []byte, tables int) ([]replica.Changes, error) {
	r := codec.NewReader(body)
	changes := make([]replica.Changes, tables)
	for i := range changes {
		changes[i] = replica.Changes{Oldest: r.Varint(), Newest: r.Varint(), Empty: r.Bool()}
	}
	return changes, r.Err()
}

func (e *Endpoint) serveSurvey(ctx context.Context, message transport.Request, body []byte) (Reply, error) {
	inline.Leave(ctx)
	r := codec.NewReader(message.Payload)
	span := readSpan(r)
	for r.Len() > 0 {
		b := Baseline{Table: r.ID(), Repair: replica.RepairID(r.Uint64())}
		body = appendChanges(body, e.replica.ChangesSince(ctx, b.Table, span, b.Repair))
	}
	return Reply{Body: body}, r.Err()
}

// EncodeHashSince returns the payload of VerbHashSince.
func EncodeHashSince(requests []replica.HashRequest) (payload []byte) {
	for i := range requests {
		payload = binary.AppendVarint(appendHashRequest(payload, &requests[i]), requests[i].Since)
	}
	return payload
}

// A HashAnswer is a replica's answer to one of the requests of VerbHashSince.
type HashAnswer struct {
	replica.HashedPart
	Err error // concerns this request's table alone
}

func appendFault(dst []byte, err error) []byte {
	if err == nil {
		return codec.AppendString(dst, "")
	}
	return codec.AppendString(dst, err.Error())
}

func readFault(r *codec.Reader) error {
	if text := r.String(); text != "" {
		return errors.New(text)
	}
	return nil
}

func appendHashAnswers(dst []byte, pause time.Duration, answers []HashAnswer) []byte {
	dst = appendPause(dst, pause)
	for _, a := range answers {
		dst = appendFault(dst, a.Err)
		dst = binary.AppendVarint(codec.AppendBool(dst, a.More), a.Next)
		dst = binary.AppendUvarint(dst, uint64(len(a.Hashes)))
		for _, h := range a.Hashes {
			dst = appendHash(dst, h)
		}
	}
	return dst
}

// DecodeHashAnswers decodes the reply to VerbHashSince, which answers the first of the requests or more.
func DecodeHashAnswers(body []byte) (answers []HashAnswer, pause time.Duration, err error) {
	r := codec.NewReader(body)
	pause = readPause(r)
	for r.Len() > 0 {
		a := HashAnswer{Err: readFault(r), HashedPart: replica.HashedPart{More: r.Bool(), Next: r.Varint()}}
		for range r.Count() {
			a.Hashes = append(a.Hashes, readHash(r))
		}
		answers = append(answers, a)
	}
	return answers, pause, r.Err()
}

func (e *Endpoint) serveHashSince(ctx context.Context, message transport.Request, body []byte) (Reply, error) {
	inline.Leave(ctx)
	began := time.Now()
	var answers []HashAnswer
	var total int64
	for r := codec.NewReader(message.Payload); r.Len() > 0 && total < replica.MaxHashBytes; {
		request, valid := readHashRequest(r)
		request.Since = r.Varint()
		if !valid || r.Err() != nil {
			return Reply{}, codec.ErrMalformed
		}
		part, read, err := e.replica.HashSince(ctx, &request, replica.MaxHashBytes-total)
		answers = append(answers, HashAnswer{HashedPart: part, Err: err})
		total += read
	}
	// What counts as repaired must outlast a power cut, in any sync mode.
	return Reply{Body: appendHashAnswers(body, e.sweeps.charge(began, total), answers)}, e.SyncAll(ctx)
}

// EncodeFetchSince returns the payload of VerbFetchSince.
func EncodeFetchSince(request *ReadRequest, since int64) []byte {
	return request.Append(binary.AppendVarint(nil, since))
}

// DecodeFetched decodes the reply to VerbFetchSince. The page aliases body.
func DecodeFetched(body []byte) (page []byte, pause time.Duration, err error) {
	r := codec.NewReader(body)
	page = r.Fixed(int(r.Uint32()))
	pause = readPause(r)
	return page, pause, r.Err()
}

// serveFetchSince answers only with what is synced, as serveFetch does.
func (e *Endpoint) serveFetchSince(ctx context.Context, message transport.Request, body []byte) (Reply, error) {
	r := codec.NewReader(message.Payload)
	since := r.Varint()
	var request ReadRequest
	if err := request.decode(r.Rest()); err != nil {
		return Reply{}, err
	}
	q := &request.Query
	if q.Validate() != nil || q.Key != nil || q.Reverse || q.Lookup != nil {
		return Reply{}, codec.ErrMalformed
	}
	inline.Leave(ctx)
	began := time.Now()
	const lengthBytes = 4
	start := len(body) + lengthBytes
	body, read, err := e.replica.AppendPageSince(ctx, binary.BigEndian.AppendUint32(body, 0), &request.PageRequest, since)
	if err != nil {
		return Reply{}, err
	}
	binary.BigEndian.PutUint32(body[start-lengthBytes:], uint32(len(body)-start))
	return Reply{Body: appendPause(body, e.sweeps.charge(began, read))}, e.SyncAll(ctx)
}
