package item

import "testing"

func TestNumbersComeBackFromKeys(t *testing.T) {
	for _, text := range []string{"0", "7", "-7", "1200", "-0.0105", "1E-130", "-9.5E+125"} {
		v, err := ParseNumber(text)
		if got := FromKey(Number, AppendKey(nil, v)); err != nil || got.Text != v.Text {
			t.Errorf("%s came back as %s, %v", text, got.Text, err)
		}
	}
}
