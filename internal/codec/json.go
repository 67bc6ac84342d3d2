package codec

import (
	"bytes"

	json "github.com/go-json-experiment/json/v1"
)

// UnmarshalStrict is json.Unmarshal, except that a field which v lacks is an error.
func UnmarshalStrict(data []byte, v any) error {
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.DisallowUnknownFields()
	return decoder.Decode(v)
}
