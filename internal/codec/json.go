package codec

import (
	"bytes"
	"encoding/json"
)

// UnmarshalStrict is json.Unmarshal, except that a field which v lacks is an error.
func UnmarshalStrict(data []byte, v any) error {
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.DisallowUnknownFields()
	return decoder.Decode(v)
}
