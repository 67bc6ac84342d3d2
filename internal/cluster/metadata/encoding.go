package metadata

import (
	"errors"
	"fmt"

	json "github.com/go-json-experiment/json/v1"

	"github.com/anillodb/anillo/internal/codec"
)

type savedState struct {
	*State
	Records savedRecords `json:"records"`
}

// Encode returns the state as it is stored and sent. Equal states give equal bytes.
func (s *State) Encode() ([]byte, error) { return encode(s.Level(), savedState{s, s.savedRecords()}) }

// DecodeState reads what [State.Encode] wrote.
func DecodeState(data []byte) (*State, error) {
	saved := savedState{State: new(State)}
	if err := decode(data, &saved); err != nil {
		return nil, fmt.Errorf("read the cluster's metadata: %w", err)
	}
	s := saved.State
	if s.Schema == nil {
		return nil, errors.New("read the cluster's metadata: it has no schema")
	}
	s.loadRecords(saved.Records)
	s.placeAll()
	return s, nil
}

// Encode returns the proposal as it is stored and sent.
func (p *Proposal) Encode() ([]byte, error) {
	level, _ := p.level()
	return encode(level, p)
}

// DecodeProposal reads what [Proposal.Encode] wrote.
func DecodeProposal(data []byte) (*Proposal, error) {
	p := new(Proposal)
	if err := decode(data, p); err != nil {
		return nil, fmt.Errorf("read a metadata change: %w", err)
	}
	return p, nil
}

// encode writes the feature level that a reader must speak, and then JSON. The first release takes
// that byte for a format version, and so it too refuses what it could not understand.
func encode(level Level, v any) ([]byte, error) {
	text, err := json.Marshal(v)
	return append([]byte{byte(level)}, text...), err
}

// decode refuses unknown fields: a node that passed over one would disagree with the others on what an epoch means.
func decode(data []byte, v any) error {
	if len(data) == 0 {
		return errors.New("it is empty")
	}
	if level := Level(data[0]); level < Level1 || level > MaxLevel {
		return fmt.Errorf("it is of feature level %d and this binary speaks levels up to %d: upgrade Anillo", level, MaxLevel)
	}
	return codec.UnmarshalStrict(data[1:], v)
}
