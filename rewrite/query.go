package rewrite

import (
	"strings"

	"sluice/policies"
	"sluice/sqltext"
)

// A queryText is a statement, a view's query or a policy's expression, read as far as
// it takes to know each place where it names a table. Expressions stay tokens.
//
// The reader knows the forms that it accepts, and gives up on any other with an unreadable.
type queryText struct {
	*tokens
	// database is that of its unqualified names, or empty for the session's.
	database string
	// parameter gives the value of an identifier parameter.
	parameter func(i int) (string, bool)
	maxDepth  int

	blocks  []*queryBlock
	sources []*fromItem
	ctes    []*commonTable
	chains  []nameChain
	// subqueries are those of its expressions, by their opening bracket.
	subqueries map[int]*queryExpr
	// placed marks the names whose part is known: a table's, or an alias's.
	placed map[int]bool
	// aliases are the names that its expressions may define, and withAliases those of a WITH.
	aliases, withAliases map[string]bool
	// names are all that it has, once they have been needed.
	names map[string]bool
	// trusted means that an admin wrote it, so it needs no barrier.
	trusted bool
	edits   []sqltext.Edit
}

// A queryExpr is one SELECT, or several with set operators between them.
type queryExpr struct {
	terms []*queryBlock
	// whole means that it is one term, with nothing around it.
	whole bool
	// vetted means that what it is compared with has been found harmless.
	vetted bool
}

// A queryBlock is one SELECT, UPDATE or DELETE.
type queryBlock struct {
	text *queryText
	// outer is the block whose columns it can name, and ctes the common tables that it can.
	outer *queryBlock
	ctes  []*commonTable
	// nested means that its rows go to another block, and not to the client.
	nested bool
	// clauses are by their first word, which the spans leave out.
	clauses    map[string]span
	items      []span
	sources    []*fromItem
	conditions []blockCondition
	distinct   bool
	// natural means that it joins on columns that it does not name.
	natural bool
	// irregular means that Sluice does not know what its conditions do to each source.
	irregular bool
	// late is set in the copy by which HAVING and ORDER BY are read, and resolving while one of its items is.
	late, resolving bool
}

// A blockCondition is a WHERE, PREWHERE or ON, or one column of a USING.
type blockCondition struct {
	span
	// scope resolves its names.
	scope *queryBlock
	// limits are the sources that lose the rows which fail it. Those marked true may be filled in with NULL first.
	limits map[*fromItem]bool
	// left counts, for USING, the sources of scope that are on the left.
	left int
}

type commonTable struct {
	name  string
	at    span
	query *queryExpr
	// columns are the names that it gives them, if it does.
	columns []string
	uses    int
}

// A nameChain is a.b.c in an expression.
type nameChain struct {
	span
	parts []string
	block *queryBlock
}

// An unreadable is raised by panic at a construct that the reader does not know.
type unreadable struct{ construct string }

func newQueryText(t *tokens, database string, maxDepth int) *queryText {
	return &queryText{tokens: t, database: database, maxDepth: maxDepth, subqueries: map[int]*queryExpr{},
		placed: map[int]bool{}, aliases: map[string]bool{}, withAliases: map[string]bool{}}
}

// attempt runs read, and returns the construct at which it gave up, if it did.
func (q *queryText) attempt(read func()) (construct string) {
	if last := q.at(len(q.list) - 1); q.stray || q.open >= 0 || last.Kind == sqltext.Unclosed || last.Kind == sqltext.Unsure {
		return "a bracket or quote that is not closed"
	}
	depth := 0
	for _, token := range q.list {
		if token.IsAny(")", "]", "}") {
			depth--
		} else if token.partner > 0 {
			depth++
		}
		if depth > q.maxDepth {
			return "brackets deeper than limits.nesting"
		}
	}
	return caught[unreadable](read).construct
}

func (q *queryText) giveUp(i int) {
	if i >= len(q.list) {
		panic(unreadable{"the end of the statement"})
	}
	words := []string{q.at(i).Text}
	if next := q.at(i + 1); next.Kind == sqltext.Word {
		words = append(words, next.Text)
	}
	if q.at(i).Kind == sqltext.String {
		words[0] = "a string" // which could be a key
	}
	panic(unreadable{strings.Join(words, " ")})
}

func (q *queryText) clickHouse() bool { return q.mode.Dialect == sqltext.ClickHouse }

// all returns the span of the text without its final semicolons.
func (q *queryText) all() span {
	s := span{0, len(q.list)}
	for q.at(s.to - 1).Is(";") {
		s.to--
	}
	return s
}

func (q *queryText) inside(open int) span { return span{open + 1, q.closer(open)} }

// touches reports whether no space follows token i.
func (q *queryText) touches(i int) bool { return q.at(i).End() == q.at(i+1).Pos }

// word is keyword by the server's own rule, under which a space can part a keyword from a dot.
func (q *queryText) word(i int, words ...string) bool {
	return q.at(i).IsAny(words...) && (!q.at(i-1).IsAny(".", "@") || !q.touches(i-1)) &&
		(!q.at(i+1).Is(".") || !q.touches(i) || !q.touches(i+1) || q.at(i+2).Kind != sqltext.Word) && (!q.clickHouse() || !q.at(i-1).Is("AS") || q.at(i).IsAny("SELECT", "WITH"))
}

// namePart reads a name or an identifier parameter. next is i if there is none.
func (q *queryText) namePart(i int) (name string, next int) {
	switch {
	case q.at(i).IsName():
		return q.value(i), i + 1
	case !q.clickHouse() || !q.isParameter(i) || !q.at(i+3).Is("Identifier"):
		return "", i
	case q.parameter != nil:
		if value, known := q.parameter(i); known {
			return value, q.after(i)
		}
	}
	return anyName, q.after(i)
}

// chain reads names with dots between them.
func (q *queryText) chain(i int) (parts []string, next int) {
	for next = i; ; i = next + 1 {
		name, end := q.namePart(i)
		if end == i {
			return parts, next
		}
		if parts, next = append(parts, name), end; !q.at(next).Is(".") {
			return parts, next
		}
	}
}

// tableName reads [database.]table.
func (q *queryText) tableName(i int) (name policies.Name, next int) {
	parts, next := q.chain(i)
	if len(parts) == 0 || len(parts) > 2 {
		q.giveUp(i)
	}
	for n := i; n < next; n++ {
		q.placed[n] = true
	}
	if name.Table = parts[len(parts)-1]; len(parts) == 2 {
		name.Database = parts[0]
	}
	return name, next
}

// nameList reads (a, b, c).
func (q *queryText) nameList(open int) []string {
	var names []string
	for _, s := range q.split(q.inside(open)) {
		if s.size() != 1 || !q.at(s.from).IsName() {
			q.giveUp(s.from)
		}
		names = append(names, q.value(s.from))
	}
	return names
}

// sameName compares the names of columns, or of common tables.
func (q *queryText) sameName(a, b string) bool {
	return a == b || !q.clickHouse() && strings.EqualFold(a, b)
}

func (q *queryText) nameKey(name string) string {
	if q.clickHouse() {
		return name
	}
	return strings.ToLower(name)
}

// put replaces the tokens of a span one by one, so the marks of a versioned comment between them stay.
func (q *queryText) put(s span, text string) {
	for i := s.from; i < s.to; i++ {
		q.edits, text = append(q.edits, q.replace(span{i, i + 1}, text)), ""
	}
}

func (q *queryText) putAfter(i int, text string) {
	q.edits = append(q.edits, insertion(q.at(i).End(), text))
}
