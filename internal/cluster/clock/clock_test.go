package clock

import (
	"testing"
	"testing/synctest"
	"time"
)

const day = 24 * time.Hour

// A peer is how far another node's wall clock is off. If checked, its time is right all the same.
type peer struct {
	off     time.Duration
	checked bool
}

func TestCompare(t *testing.T) {
	right, wrong := peer{0, true}, peer{day, false}
	for name, test := range map[string]struct {
		checked bool // this node's time was right and checked, before its wall clock went off
		off     time.Duration
		peers   []peer
		members int

		want    Status
		wantOff time.Duration
	}{
		"all agree":                       {false, time.Second, []peer{right, right}, 3, Status{true, time.Second}, time.Second},
		"this one is ahead":               {false, day, []peer{right, right}, 3, Status{true, day}, 0},
		"this one has jumped back":        {true, -day, []peer{right, right}, 3, Status{true, -day}, 0},
		"a peer is ahead":                 {false, 0, []peer{wrong, right}, 3, Status{true, 0}, 0},
		"it jumps with no peer to ask":    {true, day, nil, 3, Status{true, day}, 0},
		"its one peer jumps":              {true, 0, []peer{{day, true}}, 2, Status{true, 0}, 0},
		"it starts wrong beside one":      {false, day, []peer{right}, 2, Status{true, day}, 0},
		"two start and differ":            {false, 0, []peer{wrong}, 3, Status{false, -day}, 0},
		"two start a little apart":        {false, 10 * time.Second, []peer{{0, false}}, 2, Status{true, 10 * time.Second}, 0},
		"two are far apart":               {false, day, []peer{{0, false}}, 2, Status{false, day}, day},
		"two of three are a little apart": {false, 0, []peer{{-10 * time.Second, false}}, 3, Status{false, 10 * time.Second}, 0},
		"two agree":                       {false, 2 * time.Second, []peer{right}, 2, Status{true, time.Second}, 2 * time.Second},
		"it starts alone":                 {false, day, nil, 3, Status{false, 0}, day},
		"a minority jumps together":       {true, day, []peer{{day, true}}, 5, Status{true, day}, 0},
		"most clocks are set, as by NTP":  {true, day, []peer{{day, true}, right}, 3, Status{true, 0}, day},
	} {
		synctest.Test(t, func(t *testing.T) {
			var off time.Duration
			c := New(func() time.Time { return time.Now().Add(off) })
			if test.checked {
				c.Trust()
				c.Compare(nil, test.members)
			}
			off = test.off
			var samples []Sample
			for _, p := range test.peers {
				samples = append(samples, Sample{Reading{time.Now().Add(p.off), time.Now(), p.checked}, time.Now()})
			}
			time.Sleep(time.Second)
			c.Compare(samples, test.members)
			time.Sleep(time.Second)
			if got, gotOff := c.Status(), time.Until(c.Now()); got != test.want || gotOff != test.wantOff {
				t.Errorf("%s: %+v and off by %v, want %+v and %v", name, got, gotOff, test.want, test.wantOff)
			}
		})
	}
}

func sampleOf(off time.Duration, checked bool) []Sample {
	return []Sample{{Reading{time.Now().Add(off), time.Now().Add(off), checked}, time.Now()}}
}

func TestTrustThatNobodyCouldCheckCountsForNothing(t *testing.T) {
	c := New(time.Now)
	c.TrustForNow()
	if c.Read().Checked {
		t.Error("it vouches for its time")
	}
	if c.Compare(sampleOf(3*time.Hour, false), 2); c.Status().Checked || !c.Status().Wrong() {
		t.Errorf("beside a clock that is hours apart it is %+v", c.Status())
	}
}

func TestTwoClocksThatDriftApartAreNoticed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := New(time.Now)
		c.Compare(sampleOf(0, true), 2)
		if c.Compare(sampleOf(-4*time.Second, true), 2); c.Status() != (Status{true, 4 * time.Second}) {
			t.Errorf("it is %+v", c.Status())
		}
	})
}

func TestAStepThatNoPeerContradictsIsTakenInTheEnd(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var off time.Duration
		c := New(func() time.Time { return time.Now().Add(off) })
		c.Compare(sampleOf(0, true), 2)
		off = time.Hour
		for _, want := range []Status{{true, time.Hour}, {false, 0}} {
			if c.Compare(nil, 2); c.Status() != want {
				t.Errorf("it is %+v, want %+v", c.Status(), want)
			}
			time.Sleep(maxUnconfirmed)
		}
	})
}
