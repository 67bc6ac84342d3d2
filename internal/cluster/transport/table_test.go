package transport

import "testing"

func TestLateReplyDoesNotFindTheSlotsNextCall(t *testing.T) {
	var table callTable
	first := table.add(call{})
	table.remove(first)
	second := table.add(call{routed: true})
	if _, found := table.remove(first); found {
		t.Error("an id that had ended found a call")
	}
	if c, found := table.remove(second); !found || !c.routed {
		t.Errorf("the second call came back as %+v, %v", c, found)
	}
}
