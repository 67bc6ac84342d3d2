package capacity

import (
	"slices"
	"strings"
	"testing"
)

const header = "partition_key,writes_per_sec,item_size_kb"

func TestUnitsAndOrder(t *testing.T) {
	plan, err := ReadCSV(strings.NewReader(header + `,reads_per_sec
LIMIT,1000,1,
STARTED,600,1.1,0
PROMO#BLACKFRIDAY,2500,1,10
READ,1,4.5,3001
SUM,999.7,0.2,0
SUM,0.1,1,0
SUM,0.2,1,0
`))
	if err != nil {
		t.Fatal(err)
	}
	want := []Key{
		{"PROMO#BLACKFRIDAY", 2500, 1500, 10, 0, true, 3},
		{"READ", 5, 0, 6002, 3002, true, 3},
		{"STARTED", 1200, 200, 0, 0, true, 2},
		{"LIMIT", 1000, 0, 0, 0, false, 1},
		{"SUM", 1000, 0, 0, 0, false, 1},
	}
	if got := plan.Keys(); !slices.Equal(got, want) {
		t.Errorf("got %v\nwant %v", got, want)
	}
}

func TestSpreadsheetFiles(t *testing.T) {
	for _, file := range []string{
		"\ufeffLoad for November\r\n\r\nItem Size KB;Partition Key;Notes;Writes per sec\r\n1,5;A;busy;2 500\r\n;;;\r\n",
		header + "\n A ,\"2,500\",1.5",
	} {
		plan, err := ReadCSV(strings.NewReader(file))
		if err != nil || !slices.Equal(plan.Keys(), []Key{{"A", 5000, 4000, 0, 0, true, 5}}) {
			t.Errorf("%q: got %v, %v", file, plan, err)
		}
	}
}

func TestBadFiles(t *testing.T) {
	for file, want := range map[string]string{
		"partition_key,writes_per_sec\nA,1":  "no column item_size_kb",
		header + ",reads\nA,1,1,9000":        "must be named reads_per_sec",
		header + "\nA,1,1\nB,many,1":         `line 3: writes_per_sec is "many"`,
		header + "\nA,1,1\nB,2,1\nTotal,3,2": "line 4: Total is the sum",
		header + "\n":                        "no rows",
		header + "\nZo\xeb,1,1":              "line 2: the text is not UTF-8",
		header + "\nA,-1,1":                  "not a number from 0",
		header + "\nA,NaN,1":                 "not a number from 0",
		header + "\nA,1,":                    "item_size_kb is empty",
		header + "\n,1,1":                    "partition_key is empty",
		header + "\nA,1,\"1,500\"":           "could be 1500 or 1.500",
	} {
		if _, err := ReadCSV(strings.NewReader(file)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %s", file, err, want)
		}
	}
}
