package rewrite

import (
	"fmt"
	"net/url"
	"strings"

	"sluice/credentials"
	"sluice/sqltext"
)

const partitionMarker = "{_partition_id}"

// guardPartitions makes the backend refuse a row whose partition would lead out
// of the grant. ClickHouse puts the value in the object's name as it is, and a
// store that runs on a file system resolves the .. in ../x.
func (a *analysis) guardPartitions(call int, in Injection, r role) error {
	if r == asFunction && in.Access == credentials.Read && !in.Stored {
		return nil
	}
	by := a.find(a.after(call+1), "PARTITION", "SELECT", "WITH", "AS", "VALUES", "FORMAT") + 1
	if a.parent(call) >= 0 || !a.match(by-1, "PARTITION", "BY") {
		return nil
	}
	key := span{by + 1, a.after(by + 1)}
	for key.to < len(a.list) && !a.endsPartitionKey(key.to) {
		key.to = a.after(key.to)
	}
	name, _ := url.PathUnescape(in.Use.Location)
	if !strings.Contains(name, partitionMarker) || key.to > len(a.list) {
		return fmt.Errorf("user %s may not write %s in partitions that Sluice cannot keep inside the grant; put %s in the name, as in dt=%[3]s/data.csv",
			a.User.Name, in.Use.Location, partitionMarker)
	}
	_, name, _ = strings.Cut(name, "://")
	quote, value := sqltext.ClickHouse.Quote, "toString("+a.source(key)+")"
	a.plan.Edits = append(a.plan.Edits, a.replace(key, fmt.Sprintf(
		"substring(%s, 1 + throwIf(match(replaceAll(materialize(%s), %s, %[1]s), '/[.]{1,2}(/|$)'), 'Sluice: a partition value would lead out of the granted location'))",
		value, quote(name), quote(partitionMarker))))
	return nil
}

func (t *tokens) endsPartitionKey(i int) bool {
	if !t.endsOperand(i - 1) {
		return false
	}
	return t.keyword(i, "SELECT", "WITH", "FROM", "AS", "VALUES", "FORMAT", "SETTINGS", "COMMENT", "ORDER", "PRIMARY", "TTL", "EMPTY", ";") ||
		t.at(i).Is("(") && (!t.at(i-1).IsName() || t.at(i+1).IsAny("SELECT", "WITH"))
}
