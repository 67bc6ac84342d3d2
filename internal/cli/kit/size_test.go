package kit

import "testing"

func TestByteSize(t *testing.T) {
	for text, want := range map[string]string{
		"512MiB": "512MiB", "2g": "2GiB", "1.5GB": "1.5GiB", "1048576": "1MiB", "100B": "100B",
		"": "", "-1G": "", "lots": "", "NaN": "", "1e30": "",
	} {
		var size ByteSize
		if err := size.Set(text); (err != nil) != (want == "") || err == nil && size.String() != want {
			t.Errorf("%q: got %s, %v", text, &size, err)
		}
	}
}
