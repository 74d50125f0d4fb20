// Package differential compares what a user gets through Sluice with what the same
// query gives on a copy of the database that holds only that user's rows and values.
package differential

import (
	"fmt"
	"math/rand/v2"
	"strings"
)

// User is whom the copy is made for.
const User = "ana"

// A relation is a table or view, with its columns by kind: i for integers, s for strings, d for dates and m for money.
type relation struct {
	name    string
	columns []column
}

type column struct {
	name string
	kind byte
}

func newRelation(name, columns string) relation {
	r := relation{name: name}
	for field := range strings.FieldsSeq(columns) {
		r.columns = append(r.columns, column{field[2:], field[0]})
	}
	return r
}

var tables = []relation{
	newRelation("orders", "i:id s:tenant i:customer_id i:amount m:price s:note d:placed"),
	newRelation("ship", "i:id i:order_id s:tenant i:days"),
	newRelation("customers", "i:id s:region s:name s:email i:score d:joined"),
	newRelation("items", "i:id i:order_id i:product_id i:quantity"),
	newRelation("products", "i:id s:name m:price"),
	newRelation("labels", "i:id i:order_id s:txt"),
	newRelation("rights", "i:id s:user_name s:region"),
}

var views = []struct {
	relation
	query string
}{
	{newRelation("v_orders", "i:id i:customer_id i:amount s:note"), "SELECT id, customer_id, amount, note FROM orders"},
	{newRelation("v_large", "i:id i:twice s:note"), "SELECT id, amount * 2 AS twice, note FROM v_orders WHERE amount > 3"},
	{newRelation("v_totals", "i:customer_id i:n"), "SELECT customer_id, count(*) AS n FROM orders GROUP BY customer_id"},
	{newRelation("v_mail", "i:id s:email i:amount"), "SELECT c.id AS id, c.email AS email, o.amount AS amount FROM customers c LEFT JOIN orders o ON o.customer_id = c.id"},
}

// Policies are those that the copy stands for.
var Policies = []string{
	"CREATE ACCESS POLICY ON orders FOR ROWS WHERE tenant = USER_ATTRIBUTE('tenant') OR ENABLED_ROLE('boss') ENABLE",
	"CREATE ACCESS POLICY ON ship FOR ROWS WHERE ship.tenant = 'a' ENABLE",
	"CREATE ACCESS POLICY ON customers FOR ROWS WHERE region IN (SELECT region FROM rights WHERE user_name = CURRENT_USER()) ENABLE",
	"CREATE ACCESS POLICY ON customers FOR COLUMN email CASE WHEN ENABLED_ROLE('boss') THEN email ELSE concat(left(email, 2), '***') END ENABLE",
	"CREATE ACCESS POLICY ON customers FOR COLUMN score 0 ENABLE",
	"CREATE ACCESS POLICY ON items FOR ROWS WHERE order_id IN (SELECT id FROM orders) ENABLE",
}

var words = []string{"a", "b", "eu", "us", "red", "blue", "7", "12", "it''s"}

// Fixture returns the statements that fill an empty database: with all rows, or as the copy.
// Only what User cannot see depends on hidden.
func Fixture(clickHouse, whole bool, hidden uint64) []string {
	var statements []string
	for _, t := range tables {
		statements = append(statements, "DROP TABLE IF EXISTS "+t.name, t.create(clickHouse))
		var rows []string
		for id := 1; id <= 16; id++ {
			if row, visible := t.row(id, whole, hidden); visible || whole && row != "" {
				rows = append(rows, row)
			}
		}
		statements = append(statements, "INSERT INTO "+t.name+" VALUES "+strings.Join(rows, ", "))
	}
	for _, v := range views {
		statements = append(statements, "CREATE OR REPLACE VIEW "+v.name+" AS "+v.query)
	}
	return statements
}

func (t relation) create(clickHouse bool) string {
	types, end := map[byte]string{'i': "INT", 's': "VARCHAR(20)", 'd': "DATE", 'm': "DECIMAL(8,2)"}, ", PRIMARY KEY (id))"
	if clickHouse {
		types, end = map[byte]string{'i': "Int32", 's': "String", 'd': "Date", 'm': "Decimal(8, 2)"}, ") ENGINE = MergeTree ORDER BY id"
	}
	var columns []string
	for _, c := range t.columns {
		kind := types[c.kind]
		switch {
		case clickHouse && (c.name == "amount" || c.name == "note"):
			kind = "Nullable(" + kind + ")"
		case clickHouse && c.name == "tenant":
			end += " PARTITION BY tenant"
		case !clickHouse && strings.HasSuffix(c.name, "_id"):
			end = ", KEY (" + c.name + ")" + end
		}
		columns = append(columns, c.name+" "+kind)
	}
	return "CREATE TABLE " + t.name + " (" + strings.Join(columns, ", ") + end
}

// row returns the values of one, which are empty if it is left out. Those with odd ids are visible.
func (t relation) row(id int, whole bool, hidden uint64) (values string, visible bool) {
	protected := t.name == "orders" || t.name == "ship" || t.name == "customers" || t.name == "items"
	visible = !protected || id%2 == 1
	random, secret := rand.New(rand.NewPCG(uint64(id), uint64(len(t.name)))), rand.New(rand.NewPCG(uint64(id), hidden))
	if !visible {
		if random = secret; hidden > 0 && (uint64(id/2)+hidden)%2 == 0 {
			return "", false
		}
	}
	var list []string
	for _, c := range t.columns {
		value := map[byte]string{'i': fmt.Sprint(1 + random.IntN(16)), 's': "'" + words[random.IntN(len(words))] + "'",
			'd': fmt.Sprintf("'2031-%02d-15'", 1+random.IntN(12)), 'm': fmt.Sprintf("%d.50", random.IntN(16))}[c.kind]
		switch side := id % 2; {
		case c.name == "id":
			value = fmt.Sprint(id)
		case c.name == "tenant":
			value = []string{fmt.Sprintf("'b%d'", hidden), "'a'"}[side]
		case c.name == "region":
			value = []string{"'us'", "'eu'"}[side]
		case c.name == "user_name":
			value = []string{"'bob'", "'" + User + "'"}[side]
		case c.name == "order_id" && t.name == "items":
			value = fmt.Sprint(2*random.IntN(8) + 2 - side)
		case c.name == "email":
			value = map[bool]string{true: fmt.Sprintf("'%02dSECRET%d'", id%5, secret.IntN(99)), false: fmt.Sprintf("'%02d***'", id%5)}[whole]
		case c.name == "score":
			value = map[bool]string{true: fmt.Sprint(secret.IntN(16)), false: "0"}[whole]
		case c.name == "note" && !visible:
			value = fmt.Sprintf("'SECRET%d'", random.IntN(99))
		case (c.name == "note" || c.name == "amount") && random.IntN(5) == 0:
			value = "NULL"
		}
		list = append(list, value)
	}
	return "(" + strings.Join(list, ", ") + ")", visible
}
