package kit

import (
	"errors"
	"strconv"
	"strings"
)

// ByteSize is a flag such as 512MiB or 2G. Every unit is a power of 1024.
type ByteSize int64

const sizeUnits = "KMGT"

func (s *ByteSize) Set(text string) error {
	text = strings.TrimSuffix(strings.TrimSuffix(strings.ToUpper(text), "B"), "I")
	scale := 1.0
	for i, unit := range sizeUnits {
		if number, ok := strings.CutSuffix(text, string(unit)); ok {
			text, scale = number, float64(int64(1)<<(10*(i+1)))
			break
		}
	}
	n, err := strconv.ParseFloat(strings.TrimSpace(text), 64)
	if n *= scale; err != nil || !(n >= 1 && n < 1<<62) {
		return errors.New("expected a size such as 512MiB or 2GiB")
	}
	*s = ByteSize(n)
	return nil
}

func (s *ByteSize) String() string {
	n, unit := float64(*s), "B"
	for i := 0; n >= 1024 && i < len(sizeUnits); i++ {
		n, unit = n/1024, sizeUnits[i:i+1]+"iB"
	}
	return strings.TrimSuffix(strconv.FormatFloat(n, 'f', 1, 64), ".0") + unit
}

func (*ByteSize) Type() string { return "size" }
