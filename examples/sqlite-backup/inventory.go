package main

import (
	"database/sql"
	"fmt"
	"math/rand/v2"
	"time"

	_ "modernc.org/sqlite"
)

const (
	warehouses     = 4
	products       = 300
	firstMovements = 6000
	dailyMovements = 120
)

const schema = `
PRAGMA page_size = 4096;
CREATE TABLE warehouses (id INTEGER PRIMARY KEY, name TEXT NOT NULL);
CREATE TABLE products (id INTEGER PRIMARY KEY, sku TEXT NOT NULL UNIQUE, name TEXT NOT NULL, cents INTEGER NOT NULL);
CREATE TABLE stock (warehouse INTEGER, product INTEGER, quantity INTEGER NOT NULL, PRIMARY KEY (warehouse, product));
CREATE TABLE movements (id INTEGER PRIMARY KEY, at TEXT NOT NULL, warehouse INTEGER NOT NULL, product INTEGER NOT NULL,
	quantity INTEGER NOT NULL, reference TEXT NOT NULL);`

// An inventory is a shop's database, and the chance that drives its trade.
type inventory struct {
	*sql.DB
	rng *rand.Rand
}

// openInventory creates the database, with the trade of the days before a time.
func openInventory(path string, before time.Time) (*inventory, error) {
	db, err := sql.Open("sqlite", path)
	if err != nil {
		return nil, err
	}
	v := &inventory{db, rand.New(rand.NewPCG(14, 0))}
	script := schema + "BEGIN;"
	for id := range warehouses {
		script += fmt.Sprintf("INSERT INTO warehouses VALUES (%d, 'Warehouse %[1]d');", id)
	}
	for id := range products {
		script += fmt.Sprintf("INSERT INTO products VALUES (%d, 'SKU-%05[1]d', 'Product number %[1]d', %d);", id, 100+v.rng.IntN(20000))
	}
	if _, err := db.Exec(script + "INSERT INTO stock SELECT w.id, p.id, 500 FROM warehouses w, products p; COMMIT"); err != nil {
		return nil, err
	}
	const history = firstMovements / dailyMovements * day
	return v, v.trade(firstMovements, before.Add(-history), history)
}

// trade books movements over a period, and updates the stock with each.
func (v *inventory) trade(movements int, from time.Time, period time.Duration) error {
	tx, err := v.Begin()
	if err != nil {
		return err
	}
	defer tx.Rollback() //nolint:errcheck // it does nothing after Commit
	for i := range movements {
		at := from.Add(period / time.Duration(movements) * time.Duration(i)).Format(time.RFC3339)
		warehouse, product, quantity := v.rng.IntN(warehouses), v.rng.IntN(products), v.rng.IntN(41)-20
		_, err := tx.Exec(`INSERT INTO movements VALUES (NULL, ?4, ?1, ?2, ?3, ?5);
			UPDATE stock SET quantity = quantity + ?3 WHERE warehouse = ?1 AND product = ?2`,
			warehouse, product, quantity, at, fmt.Sprintf("delivery note %08d of customer %04d", v.rng.IntN(1e8), v.rng.IntN(1e4)))
		if err != nil {
			return err
		}
	}
	return tx.Commit()
}
