package storage

import (
	"encoding/binary"
	"fmt"
	"hash/crc32"

	json "github.com/go-json-experiment/json/v1"
	"github.com/google/uuid"

	"github.com/anillodb/anillo/internal/row"
	"github.com/anillodb/anillo/internal/vfs"
)

// The bytes on disk are described in docs/formats/store.md.
const (
	manifestMagic       = "ANMF"
	manifestHeaderBytes = 12
	// A manifest of version 1 lists the tables itself, and one of version 2 points to a journal of them.
	listingManifest = 1
	journalManifest = 2
)

// A manifest is the durable list of live SSTables.
type manifest struct {
	// ReplayFrom is the log position before which every write is in an SSTable.
	ReplayFrom Position        `json:"replay_from"`
	LastFile   uint64          `json:"last_file"`
	Tables     []manifestTable `json:"tables,omitzero"`
	Journal    journalExtent   `json:"journal,omitzero"`
}

type manifestTable struct {
	ID      uuid.UUID      `json:"id"`
	Epoch   uint64         `json:"epoch"`
	Flushed Position       `json:"flushed"`
	Files   []manifestFile `json:"files"`

	// Only in a journal.
	Arrivals arrivals `json:"arrivals,omitempty"`
	Dropped  bool     `json:"dropped,omitempty"`
}

type manifestFile struct {
	ID   uint64 `json:"id"`
	Name string `json:"name"`
	// Level is only in version 1, for the first release.
	Level int `json:"level,omitempty"`

	// Only in a journal.
	Depth int             `json:"depth,omitempty"`
	Keep  []manifestRange `json:"keep,omitempty"`
	Live  int64           `json:"live,omitempty"`
}

// A manifestRange is the start and the end of a row.KeyRange.
type manifestRange [2][]byte

func listRanges(ranges []row.KeyRange) (listed []manifestRange) {
	for _, r := range ranges {
		listed = append(listed, manifestRange{r.Start, r.End})
	}
	return listed
}

func (f *manifestFile) keptRanges() (ranges []row.KeyRange) {
	for _, r := range f.Keep {
		ranges = append(ranges, row.KeyRange{Start: r[0], End: r[1]})
	}
	return ranges
}

func (m *manifest) version() uint32 {
	if m.Journal.Number > 0 {
		return journalManifest
	}
	return listingManifest
}

func (m *manifest) encode() ([]byte, error) {
	body, err := json.Marshal(m)
	data := binary.BigEndian.AppendUint32([]byte(manifestMagic), m.version())
	return append(binary.BigEndian.AppendUint32(data, crc32.ChecksumIEEE(body)), body...), err
}

func readManifest(fs vfs.FS, path string) (*manifest, error) {
	data, err := vfs.ReadFile(fs, path)
	if err != nil {
		return nil, err
	}
	if len(data) < manifestHeaderBytes || string(data[:4]) != manifestMagic {
		return nil, fmt.Errorf("%s is not a manifest", path)
	}
	version := binary.BigEndian.Uint32(data[4:])
	if version != listingManifest && version != journalManifest {
		return nil, fmt.Errorf("manifest %s has format version %d; this release reads versions up to %d", path, version, journalManifest)
	}
	m, body := new(manifest), data[manifestHeaderBytes:]
	if binary.BigEndian.Uint32(data[8:]) != crc32.ChecksumIEEE(body) || json.Unmarshal(body, m) != nil || m.version() != version {
		return nil, errDamagedManifest(path)
	}
	return m, nil
}

func errDamagedManifest(path string) error {
	return fmt.Errorf("manifest %s is damaged; restore the node from a backup or rebuild it from its peers", path)
}
