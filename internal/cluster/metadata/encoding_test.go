package metadata

import (
	"errors"
	"fmt"
	"strings"
	"testing"
)

func TestStateInMidMoveSurvivesEncoding(t *testing.T) {
	s := begin(t, replicate(t, register(t, clusterOf(t, 2, 1), 0), 2))
	s = apply(t, s, Change{Records: []Record{{"role", "ada", []byte("x")}, {"role", "empty", []byte{}}, {"role", "gone", nil}}})
	encoded, err := s.Encode()
	if err != nil {
		t.Fatal(err)
	}
	decoded, err := DecodeState(encoded)
	if err != nil {
		t.Fatal(err)
	}
	if got, want := fmt.Sprint(decoded.Placement("ks")), fmt.Sprint(s.Placement("ks")); got != want {
		t.Errorf("placement is %s, want %s", got, want)
	}
	var records []string
	for name, value := range decoded.Records("role") {
		records = append(records, name+"="+string(value))
	}
	if got := strings.Join(records, " "); got != "ada=x empty=" {
		t.Errorf("records are %s", got)
	}
	encoded[0] = byte(MaxLevel + 1)
	if _, err := DecodeState(encoded); err == nil || !strings.Contains(err.Error(), "upgrade") {
		t.Errorf("a later format gave %v", err)
	}
}

func TestProposalAppliesOnceAndIsRecognised(t *testing.T) {
	s := clusterOf(t, 1, 1)
	change := Change{Records: []Record{{"k", "n", []byte("v")}}}
	winner, loser := &Proposal{ID: 7, Base: s.Epoch, Change: change}, &Proposal{ID: 8, Base: s.Epoch, Change: change}
	s, err := s.Apply(winner)
	if _, again := s.Apply(winner); err != nil || !errors.Is(again, ErrSuperseded) {
		t.Fatalf("applying gave %v and then %v", err, again)
	}
	for range recentProposals {
		won, _ := s.Applied(winner)
		if lost, err := s.Applied(loser); !won || lost || err != nil {
			t.Fatalf("at epoch %d: %v, %v, %v", s.Epoch, won, lost, err)
		}
		s = apply(t, s, change)
	}
	if _, err := s.Applied(winner); err == nil {
		t.Error("a forgotten proposal's outcome is claimed to be known")
	}
}

func TestUnknownFieldIsAnError(t *testing.T) {
	for _, fields := range []string{
		`"views":[]`, `"topology":{"move_token":1}`, `"schema":[{"tables":[{"name":"t","view":true}]}]`,
	} {
		if _, err := DecodeProposal([]byte("\x01{" + fields + "}")); err == nil || !strings.Contains(err.Error(), "unknown field") {
			t.Errorf("a proposal with %s gave %v", fields, err)
		}
	}
	if _, err := DecodeState([]byte("\x01" + `{"schema":{"views":[]}}`)); err == nil || !strings.Contains(err.Error(), "unknown field") {
		t.Errorf("a state gave %v", err)
	}
}

// The first release takes the first byte for a format version, and passes over fields that it does not know.
func TestFirstByteIsTheLevelThatAReaderNeeds(t *testing.T) {
	s, raise := clusterOf(t, 1, 1), Change{Level: Level2}
	for want, encode := range map[Level][]func() ([]byte, error){
		Level1: {s.Encode, new(Proposal).Encode},
		Level2: {apply(t, s, raise).Encode, (&Proposal{Change: raise}).Encode, (&Proposal{Change: Change{Fence: true}}).Encode},
	} {
		for _, encode := range encode {
			encoded, err := encode()
			if err != nil || Level(encoded[0]) != want || want == Level1 && strings.Contains(string(encoded), `"level"`) {
				t.Errorf("at level %d: %q, %v", want, encoded, err)
			}
		}
	}
}
