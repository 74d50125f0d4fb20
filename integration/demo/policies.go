package main

func init() { laterParts = append(laterParts, (*tour).policies) }

func (t *tour) policies() part {
	send := func(user, sql string) func() error { return func() error { return t.send(user, sql) } }
	return part{"Each user sees their own rows, and a mask in the place of a card's number", []func() error{
		send("dbadmin", "CREATE TABLE payments (id Int32, owner String, card String) ENGINE = MergeTree ORDER BY id"),
		send("dbadmin", "INSERT INTO payments VALUES (1, 'ana', '4111111111111111'), (2, 'reader', '5500000000000004')"),
		send("dbadmin", "CREATE ACCESS POLICY ON payments FOR ROWS WHERE owner = CURRENT_USER() ENABLE"),
		send("dbadmin", "CREATE ACCESS POLICY ON payments FOR COLUMN card concat('*', right(card, 4)) ENABLE"),
		send("ana", "SELECT * FROM payments"),
		send("ana", "SELECT id FROM payments WHERE id = 2 AND throwIf(owner = 'reader') = 0"),
		t.refused("ana", "SELECT * FROM merge('^pay')"),
		send("dbadmin", "DROP ACCESS POLICY ON payments FOR COLUMN card"),
		send("dbadmin", "DROP ACCESS POLICY ON payments FOR ROWS"),
	}}
}
