package metadata

import (
	"encoding/json"
	"errors"
	"fmt"
)

// formatVersion is the first byte of an encoded state or proposal. JSON follows.
const formatVersion = 1

type savedState struct {
	*State
	Records map[string]map[string][]byte `json:"records"`
}

// Encode returns the state as it is stored and sent. Equal states give equal bytes.
func (s *State) Encode() ([]byte, error) { return encode(savedState{s, s.records}) }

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
	s.records = saved.Records
	s.placeAll()
	return s, nil
}

// Encode returns the proposal as it is stored and sent.
func (p *Proposal) Encode() ([]byte, error) { return encode(p) }

// DecodeProposal reads what [Proposal.Encode] wrote.
func DecodeProposal(data []byte) (*Proposal, error) {
	p := new(Proposal)
	if err := decode(data, p); err != nil {
		return nil, fmt.Errorf("read a metadata change: %w", err)
	}
	return p, nil
}

func encode(v any) ([]byte, error) {
	text, err := json.Marshal(v)
	return append([]byte{formatVersion}, text...), err
}

func decode(data []byte, v any) error {
	if len(data) == 0 {
		return errors.New("it is empty")
	}
	if data[0] != formatVersion {
		return fmt.Errorf("it has format version %d and this build reads version %d: upgrade Anillo", data[0], formatVersion)
	}
	return json.Unmarshal(data[1:], v)
}
