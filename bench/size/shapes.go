package main

import (
	"encoding/binary"
	"fmt"
	"math"
	"math/rand/v2"
	"strings"
)

// A shape is a table and a way to make its rows.
type shape struct {
	name, definition, columns string
	rows                      int
	row                       func(rng *rand.Rand, n int) [][]byte
}

const (
	hexDigits = "0123456789abcdef"
	letters   = "abcdefghijklmnopqrstuvwxyz"
	fields    = "f0, f1, f2, f3, f4, f5, f6, f7, f8, f9"
)

var (
	anyByte   = bytesBetween(0, 0xff)
	printable = bytesBetween(' ', '~')
	words     = vocabulary(5000)
)

var shapes = []shape{
	{
		"readings", "sensor int, at timestamp, value double, PRIMARY KEY (sensor, at)", "sensor, at, value", 50_000,
		func(rng *rand.Rand, n int) [][]byte {
			value := math.Float64bits(float64(150+rng.IntN(100)) / 10)
			return [][]byte{integer(n % 50), bigint(1_800_000_000_000 + uint64(n/50)*1000), bigint(value)}
		},
	},
	{
		"links", "code text PRIMARY KEY, url text, owner text, visits int", "code, url, owner, visits", 30_000,
		func(rng *rand.Rand, _ int) [][]byte {
			url := fmt.Appendf(nil, "https://example.com/%s/%d", words[rng.IntN(100)], rng.IntN(1_000_000))
			return [][]byte{random(rng, letters, 7), url, fmt.Appendf(nil, "user%d", rng.IntN(1000)), integer(rng.IntN(1000))}
		},
	},
	{
		"digits", "p bigint, c int, v text, PRIMARY KEY (p, c)", "p, c, v", 200_000,
		func(rng *rand.Rand, n int) [][]byte {
			return [][]byte{bigint(uint64(n / 20)), integer(n % 20), random(rng, hexDigits, 200)}
		},
	},
	{"posts", "id bigint PRIMARY KEY, body text, tags set<text>", "id, body, tags", 10_000, posts(len(words))},
	{"notes", "id bigint PRIMARY KEY, body text, tags set<text>", "id, body, tags", 10_000, posts(200)},
	{"blobs", "id bigint PRIMARY KEY, v blob", "id, v", 30_000, blobs(1000)},
	{"crumbs", "id bigint PRIMARY KEY, v blob", "id, v", 100_000, blobs(200)},
	{
		"users", "id text PRIMARY KEY, " + strings.ReplaceAll(fields, ",", " text,") + " text", "id, " + fields, 30_000,
		func(rng *rand.Rand, _ int) [][]byte {
			values := [][]byte{fmt.Appendf(nil, "user%d", rng.Int64())}
			for range 10 {
				values = append(values, random(rng, printable, 100))
			}
			return values
		},
	},
}

func blobs(size int) func(*rand.Rand, int) [][]byte {
	return func(rng *rand.Rand, n int) [][]byte { return [][]byte{bigint(uint64(n)), random(rng, anyByte, size)} }
}

// posts have 80 of the first so many words, the nth of which is about 1/n as frequent as the first.
func posts(vocabulary int) func(*rand.Rand, int) [][]byte {
	return func(rng *rand.Rand, n int) [][]byte {
		var body []byte
		for range 80 {
			body = fmt.Appendf(body, "%s ", words[int(math.Pow(float64(vocabulary), rng.Float64()))])
		}
		tags := integer(3)
		for range 3 {
			tag := words[rng.IntN(50)]
			tags = append(append(tags, integer(len(tag))...), tag...)
		}
		return [][]byte{bigint(uint64(n)), body, tags}
	}
}

func vocabulary(size int) (words [][]byte) {
	rng := rand.New(rand.NewPCG(2, 2))
	for range size {
		words = append(words, random(rng, letters, 2+rng.IntN(8)))
	}
	return words
}

func random(rng *rand.Rand, alphabet string, length int) []byte {
	b := make([]byte, length)
	for i := range b {
		b[i] = alphabet[rng.IntN(len(alphabet))]
	}
	return b
}

func bytesBetween(first, last int) string {
	var b []byte
	for c := first; c <= last; c++ {
		b = append(b, byte(c))
	}
	return string(b)
}

func integer(n int) []byte   { return binary.BigEndian.AppendUint32(nil, uint32(n)) }
func bigint(n uint64) []byte { return binary.BigEndian.AppendUint64(nil, n) }
