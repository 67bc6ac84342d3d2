package dynamo

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/anillodb/anillo/internal/cluster"
	"github.com/anillodb/anillo/internal/cluster/metadata"
	"github.com/anillodb/anillo/internal/dynamo/item"
	"github.com/anillodb/anillo/internal/dynamo/partiql"
	"github.com/anillodb/anillo/internal/simulation"
)

func randomCondition(r *rand.Rand, depth int) string {
	name := []string{"s", "s", "l", "l", "v"}[r.IntN(5)]
	low := r.IntN(5)
	switch choice := r.IntN(5 + 4*depth); choice {
	case 0, 1:
		return fmt.Sprintf("%s %s '%d'", name, []string{"=", "<", "<=", ">", ">=", "<>"}[r.IntN(6)], low)
	case 2:
		return fmt.Sprintf("%s BETWEEN '%d' AND '%d'", name, low, low+r.IntN(3))
	case 3:
		return fmt.Sprintf("%s IN ['%d', '%d']", name, r.IntN(5), low)
	case 4:
		return fmt.Sprintf("begins_with(%s, '%d')", name, low)
	case 5:
		return "NOT " + randomCondition(r, depth-1)
	default:
		return "(" + randomCondition(r, depth-1) + []string{" AND ", " OR "}[choice%2] + randomCondition(r, depth-1) + ")"
	}
}

// However a SELECT is split into reads and pages, it returns once and in order each item that its WHERE holds for.
func TestPagesOfASelectAddUp(t *testing.T) {
	withTable(t, []string{"a"}, func(c *simulation.Cluster, d *doors, n *simulation.Node) {
		c.Must(d.do(n, "CreateTable", nil, `{'TableName':'grid','BillingMode':'PAY_PER_REQUEST',
			'AttributeDefinitions':[{'AttributeName':'p','AttributeType':'N'},{'AttributeName':'s','AttributeType':'S'},{'AttributeName':'l','AttributeType':'S'},
				{'AttributeName':'v','AttributeType':'S'},{'AttributeName':'w','AttributeType':'N'}],
			'KeySchema':[{'AttributeName':'p','KeyType':'HASH'},{'AttributeName':'s','KeyType':'RANGE'}],
			'GlobalSecondaryIndexes':[{'IndexName':'multi','Projection':{'ProjectionType':'ALL'},'KeySchema':[
				{'AttributeName':'p','KeyType':'HASH'},{'AttributeName':'w','KeyType':'HASH'},{'AttributeName':'l','KeyType':'RANGE'},{'AttributeName':'v','KeyType':'RANGE'}]}],
			'LocalSecondaryIndexes':[{'IndexName':'ties','Projection':{'ProjectionType':'ALL'},
				'KeySchema':[{'AttributeName':'p','KeyType':'HASH'},{'AttributeName':'l','KeyType':'RANGE'}]}]}`))
		r := rand.New(rand.NewPCG(1, 2))
		text := func(s string) item.Value { return item.Value{Type: item.String, Text: s} }
		var all []item.Item
		for p := range 3 {
			for s := range strings.FieldsSeq("0 1 10 2 25 3 4") {
				it := item.Item{}.With("p", item.Int(p)).With("s", text(s)).With("l", text(fmt.Sprint(r.IntN(4)))).With("v", text(fmt.Sprint(r.IntN(4))))
				it = it.With("w", item.Int(r.IntN(2)))
				c.Must(d.do(n, "PutItem", nil, `{'TableName':'grid','Item':%s}`, it.AppendJSON(nil)))
				all = append(all, it)
			}
		}
		served := 0
		const rounds = 450
		for range rounds {
			source, sortKey := "grid", "s"
			if r.IntN(2) == 0 {
				source, sortKey = "grid.ties", "l"
			}
			direction := 1 - 2*r.IntN(2)
			statement := fmt.Sprintf("SELECT * FROM %s WHERE p IN [2, 0] AND %s AND %s ORDER BY p, %s %s",
				source, randomCondition(r, 2), randomCondition(r, 0), sortKey, map[int]string{1: "ASC", -1: "DESC"}[direction])
			unordered := false
			switch condition := randomCondition(r, 1) + " AND " + randomCondition(r, 0); r.IntN(6) {
			case 0:
				sortKey = "l"
				statement = fmt.Sprintf("SELECT * FROM grid.multi WHERE w = 1 AND p = 2 AND %s ORDER BY l %s", condition, map[int]string{1: "ASC", -1: "DESC"}[direction])
			case 1:
				unordered = true
				statement = "SELECT * FROM grid.multi WHERE p IN [2, 0] AND " + []string{"w IN [1, 0] AND l = '1' AND ", ""}[r.IntN(2)] + condition
			}
			got, err := selectAllPages(d, n, statement, 1+r.IntN(4), r.IntN(2) == 0)
			if err != nil && (strings.Contains(err.Error(), "Overlapping") || strings.Contains(err.Error(), "Filter Expression")) {
				continue
			}
			c.Must(err)
			served++
			parsed, err := partiql.Parse(statement, nil)
			c.Must(err)
			want := slices.DeleteFunc(slices.Clone(all), func(it item.Item) bool { return !parsed.Where.Holds(it) })
			order := func(key string, direction int) func(a, b item.Item) int {
				return func(a, b item.Item) int {
					return 2*item.Compare(a.Get("p"), b.Get("p")) + direction*item.Compare(a.Get(key), b.Get(key))
				}
			}
			ordered := unordered || slices.IsSortedFunc(got, order(sortKey, direction))
			slices.SortFunc(got, order("s", 1))
			if !ordered || !slices.EqualFunc(got, want, item.Item.Equal) {
				c.T.Fatalf("%s: in order: %v; got %v, want %v", statement, ordered, got, want)
			}
		}
		if served < rounds/2 {
			c.T.Errorf("only %d of %d statements were served", served, rounds)
		}
	})
}

// selectAllPages may go on from each page as if a node of the first release had made its token.
func selectAllPages(d *doors, n *simulation.Node, statement string, limit int, firstRelease bool) (items []item.Item, err error) {
	for token := "null"; ; {
		var reply struct {
			Items            []json.RawMessage
			NextToken        string
			LastEvaluatedKey json.RawMessage
		}
		if err := d.do(n, "ExecuteStatement", &reply, `{'Statement':%q,'Limit':%d,'NextToken':%s}`, statement, limit, token); err != nil {
			return nil, err
		}
		for _, raw := range reply.Items {
			var it item.Item
			if err := it.UnmarshalJSONFrom(jsontext.NewDecoder(bytes.NewReader(raw))); err != nil {
				return nil, err
			}
			items = append(items, it)
		}
		if reply.NextToken == "" {
			return items, nil
		}
		if firstRelease {
			reply.NextToken = base64.StdEncoding.EncodeToString(reply.LastEvaluatedKey)
		}
		token = strconv.Quote(reply.NextToken)
	}
}

func TestBelowLevel3ANextTokenIsAsTheFirstReleaseKnowsIt(t *testing.T) {
	simulation.Test(t, 1, func(c *simulation.Cluster) {
		d := &doors{}
		c.Attach = d.attach
		c.Must(c.Add("a", cluster.Config{HoldLevel: metadata.Level2}))
		n := c.Node("a")
		c.Must(d.do(n, "CreateTable", nil, `{'TableName':'tab','BillingMode':'PAY_PER_REQUEST',`+simpleKey+`}`))
		c.Must(d.do(n, "PutItem", nil, `{'TableName':'tab','Item':{'p':{'S':'a'}}}`))
		var reply struct{ NextToken []byte }
		c.Must(d.do(n, "ExecuteStatement", &reply, `{'Statement':'SELECT * FROM tab','Limit':1}`))
		if string(reply.NextToken) != `{"p":{"S":"a"}}` {
			c.T.Errorf("the token holds %s", reply.NextToken)
		}
	})
}
