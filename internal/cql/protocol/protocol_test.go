package protocol

import (
	"bufio"
	"bytes"
	"encoding/hex"
	"errors"
	"io"
	"math/rand/v2"
	"net/netip"
	"reflect"
	"strings"
	"testing"

	"github.com/anillodb/anillo/internal/cql/cqlerr"
	"github.com/anillodb/anillo/internal/cql/value"
	"github.com/anillodb/anillo/internal/schema"
)

func unhex(t *testing.T, s string) []byte {
	t.Helper()
	b, err := hex.DecodeString(strings.ReplaceAll(s, " ", ""))
	if err != nil {
		t.Fatal(err)
	}
	return b
}

func frameOf(body []byte) []byte {
	return append(AppendHeader(nil, Header{Version: V5, Op: OpQuery, Length: len(body)}), body...)
}

func TestReadHeader(t *testing.T) {
	for _, tc := range []struct {
		name, bytes string
		want        Header
		err         string
	}{
		{"request", "04 02 0102 07 00000010", Header{V4, false, FlagTracing, 258, OpQuery, 16}, ""},
		{"event", "85 00 ffff 0c 00000000", Header{V5, true, 0, EventStream, OpEvent, 0}, ""},
		{"newer version", "42 00 0007 05 00000000", Header{V5, false, 0, 7, OpOptions, 0}, "Invalid or unsupported protocol version (66)"},
		{"short header of version 2", "02 00 07 05 00000000", Header{Version: 2, Stream: 7}, "Invalid or unsupported protocol version (2)"},
		{"negative length", "04 00 0001 07 ffffffff", Header{V4, false, 0, 1, OpQuery, -1}, "negative"},
	} {
		got, err := ReadHeader(bufio.NewReader(bytes.NewReader(unhex(t, tc.bytes))))
		if got != tc.want || (err != nil) != (tc.err != "") || err != nil && !strings.Contains(err.Error(), tc.err) {
			t.Errorf("%s: got %+v, %v; want %+v, %q", tc.name, got, err, tc.want, tc.err)
		}
	}
}

func TestHeaderAloneClaimsNoMemory(t *testing.T) {
	buf, err := ReadBody(strings.NewReader("abc"), nil, MaxBody)
	if !errors.Is(err, io.ErrUnexpectedEOF) || cap(buf) > 128<<10 {
		t.Errorf("got a buffer of %d bytes and %v", cap(buf), err)
	}
}

func TestParamsRoundTrip(t *testing.T) {
	want := Params{
		Consistency: 4, Serial: 9, Values: [][]byte{{1}, nil, {}, value.Unset}, Names: []string{"a", "b", "c", "d"},
		SkipMetadata: true, PageSize: 100, PagingState: []byte("next"), Timestamp: -5, HasTimestamp: true, Keyspace: "ks", Now: 1 << 31,
	}
	var got Params
	r := NewReader(V5, AppendParams(nil, V5, &want))
	if r.Params(&got); r.Err() != nil || !reflect.DeepEqual(got, want) {
		t.Fatalf("got %+v, %v", got, r.Err())
	}
	if value.IsUnset(got.Values[2]) || !value.IsUnset(got.Values[3]) {
		t.Error("empty and unset values were confused")
	}
}

func TestTruncatedMessagesAreErrors(t *testing.T) {
	whole := AppendParams(nil, V4, &Params{Values: [][]byte{[]byte("abc")}, PageSize: 1, HasTimestamp: true})
	for n := range whole {
		r := NewReader(V4, whole[:n])
		if r.Params(&Params{}); !cqlerr.Is(r.Err(), cqlerr.CodeProtocol) {
			t.Errorf("%d of %d bytes: got %v", n, len(whole), r.Err())
		}
	}
}

func TestMetadataRoundTrip(t *testing.T) {
	types := append([]*schema.Type{
		schema.MapOf(schema.Text, schema.ListOf(schema.Int)),
		schema.TupleOf(schema.Int, schema.Duration),
		schema.UserType("ks", "point", []string{"x", "y"}, []*schema.Type{schema.Float, schema.Date}),
		schema.VectorOf(schema.Float, 3),
	}, schema.Natives...)
	m := Metadata{PagingState: []byte{1}}
	for _, typ := range types {
		m.Columns = append(m.Columns, Column{"ks", typ.Kind.String(), "c", typ})
	}
	for version := V3; version <= V5; version++ {
		r := NewReader(version, AppendMetadata(nil, version, &m))
		got := r.Metadata()
		if r.Err() != nil || len(got.Columns) != len(types) || !bytes.Equal(got.PagingState, m.PagingState) {
			t.Fatalf("version %d: got %+v, %v", version, got, r.Err())
		}
		for i, c := range got.Columns {
			if !c.Type.SameValues(types[i]) || c.Table != m.Columns[i].Table {
				t.Errorf("version %d: %s came back as %s of %s", version, types[i], c.Type, c.Table)
			}
		}
	}
}

func TestErrorsByVersion(t *testing.T) {
	failure := &cqlerr.Error{
		Code: cqlerr.CodeWriteFailure, Message: "m", Consistency: 4, Received: 1, Required: 2,
		WriteType: "CAS", Failed: []netip.Addr{netip.MustParseAddr("10.0.0.1")},
	}
	for version, want := range map[Version]string{
		V3: "00001100 00016d 0004 00000001 00000002 0003434153",
		V4: "00001500 00016d 0004 00000001 00000002 00000001 0003434153",
		V5: "00001500 00016d 0004 00000001 00000002 00000001 040a000001 0000 0003434153",
	} {
		if got := AppendError(nil, version, failure); !bytes.Equal(got, unhex(t, want)) {
			t.Errorf("version %d: got %x, want %s", version, got, want)
		}
	}
}

func TestLongMessageIsCutAtACharacter(t *testing.T) {
	r := NewReader(V4, AppendString(nil, strings.Repeat("é", 40_000)))
	if got := r.Text(); r.Err() != nil || len(got) != 65534 {
		t.Errorf("got %d bytes, %v", len(got), r.Err())
	}
}

func TestCompressionRoundTrip(t *testing.T) {
	body := bytes.Repeat([]byte("anillo "), 1000)
	for _, c := range []Compression{LZ4, Snappy} {
		frame, ok := c.Compress(nil, frameOf(body))
		if !ok || len(frame) > len(body)/4 || frame[1] != FlagCompressed || frameSize(frame) != len(frame) {
			t.Fatalf("%s: got %x", c, frame)
		}
		n, err := c.DecompressedLen(frame[HeaderSize:])
		got := make([]byte, n)
		if err = errors.Join(err, c.Decompress(got, frame[HeaderSize:])); err != nil || !bytes.Equal(got, body) {
			t.Errorf("%s: got %d bytes, %v", c, len(got), err)
		}
	}
}

func readSegments(segments []byte, c Compression) ([]byte, error) {
	return io.ReadAll(NewSegmentReader(bufio.NewReader(bytes.NewReader(segments)), c))
}

func TestSegmentsRoundTrip(t *testing.T) {
	noise := make([]byte, 3*maxPayload)
	_, _ = rand.NewChaCha8([32]byte{}).Read(noise)
	var frames []byte
	for _, n := range []int{0, 10, maxPayload - HeaderSize, 5, maxPayload - HeaderSize + 1, 70_000, 70_000, len(noise)} {
		frames = append(append(frames, frameOf(noise[:n])...), frameOf(make([]byte, n))...)
	}
	for _, c := range []Compression{Uncompressed, LZ4} {
		if got, err := readSegments(AppendSegments(nil, frames, c), c); err != nil || !bytes.Equal(got, frames) {
			t.Errorf("%q: got %d of %d bytes, %v", c, len(got), len(frames), err)
		}
	}
}

// The expected bytes are what the Python driver's segment codec makes.
func TestSegmentBytes(t *testing.T) {
	if got := AppendSegments(nil, frameOf([]byte("hello")), Uncompressed); !bytes.Equal(got, unhex(t, "0e0002 e7a74f 05000000070000000568656c6c6f 7dbf73b9")) {
		t.Errorf("got %x", got)
	}
}

func TestEveryDamagedBitOfASegmentIsFound(t *testing.T) {
	segment := AppendSegments(nil, frameOf([]byte("hello")), Uncompressed)
	for bit := range 8 * len(segment) {
		damaged := bytes.Clone(segment)
		damaged[bit/8] ^= 1 << (bit % 8)
		if _, err := readSegments(damaged, Uncompressed); !cqlerr.Is(err, cqlerr.CodeProtocol) {
			t.Errorf("bit %d: got %v", bit, err)
		}
	}
}

// FuzzDecoders demands that no input makes a decoder panic or run away.
func FuzzDecoders(f *testing.F) {
	compressed, _ := LZ4.Compress(nil, frameOf(make([]byte, 600)))
	f.Add(byte(V4), compressed[HeaderSize:])
	f.Add(byte(V5), AppendParams(nil, V5, &Params{Values: [][]byte{{1}}, Names: []string{"a"}, Keyspace: "ks"}))
	f.Add(byte(V5), AppendSegments(nil, frameOf(make([]byte, 600)), LZ4))
	f.Add(byte(V4), AppendMetadata(nil, V4, &Metadata{Columns: []Column{{Type: schema.SetOf(schema.Int)}}}))
	f.Fuzz(func(_ *testing.T, version byte, data []byte) {
		for _, decode := range []func(*Reader){
			func(r *Reader) { r.Params(&Params{}) },
			func(r *Reader) { r.Batch() },
			func(r *Reader) { r.Prepare() },
			func(r *Reader) { r.StringMap() },
			func(r *Reader) { r.Variables() },
			func(r *Reader) { r.Metadata() },
			(*Reader).SkipPayload,
		} {
			r := NewReader(Version(version), data)
			decode(&r)
		}
		_, _ = ReadHeader(bufio.NewReader(bytes.NewReader(data)))
		for _, c := range []Compression{Uncompressed, LZ4, Snappy} {
			_, _ = readSegments(data, c)
			if n, err := c.DecompressedLen(data); err == nil && n < 1<<20 {
				_ = c.Decompress(make([]byte, n), data)
			}
		}
	})
}
