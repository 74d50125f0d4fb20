package rewrite

import (
	"encoding/binary"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	gomysql "github.com/go-mysql-org/go-mysql/mysql"

	"sluice/sqltext"
)

const (
	// maxShaped is the length of the longest statement whose plan is kept, and maxShapes the bytes of a user's.
	maxShaped = 64 << 10
	maxShapes = 8 << 20
	// keptScratch is what a session holds on to between statements.
	keptScratch = 2 << 10
)

// A literalClass is all that a plan may know of a constant, so that it holds for any other of the class.
type literalClass byte

const (
	notLiteral   literalClass = iota
	smallInteger              // of up to three digits
	wholeNumber               // of up to 18
	decimalNumber
	oddNumber
	digitString
	dateString
	timeString // a date with a time
	uuidString
	plainString
	escapedString // has a backslash, which could be half of a pattern's escape
	oddString
	commentGap
)

func classOf(token sqltext.Token) literalClass {
	switch text := token.Text; {
	case token.Kind == sqltext.Number:
		whole, fraction, pointed := strings.Cut(text, ".")
		switch {
		case len(text) > 18 && !pointed, len(text) > 30, !allDigits(whole), !allDigits(fraction):
			return oddNumber
		case pointed:
			return decimalNumber
		case len(text) > 3:
			return wholeNumber
		}
		return smallInteger
	case token.Kind != sqltext.String:
		return notLiteral
	case text[0] != '\'' && text[0] != '"':
		return oddString
	default:
		return classOfString(text[1 : len(text)-1])
	}
}

func allDigits(text string) bool {
	for i := range len(text) {
		if text[i]-'0' > 9 {
			return false
		}
	}
	return true
}

func classOfString(text string) literalClass {
	parses := func(layout string) bool {
		t, err := time.Parse(layout, text)
		return err == nil && t.Year() >= 1000
	}
	switch dated := len(text) >= len(time.DateOnly) && text[4] == '-' && text[7] == '-'; {
	case text != "" && len(text) <= 18 && allDigits(text):
		return digitString
	case dated && len(text) == len(time.DateOnly) && parses(time.DateOnly):
		return dateString
	case dated && len(text) >= len(time.DateTime) && len(text) <= len(time.DateTime)+7 && !strings.Contains(text, ",") && parses(time.DateTime):
		return timeString
	case len(text) == 36 && text[8] == '-' && text[13] == '-' && text[18] == '-' && text[23] == '-' && strings.Count(text, "-") == 4 && strings.Trim(text, "0123456789abcdefABCDEF-") == "":
		return uuidString
	case !utf8.ValidString(text):
		return oddString
	case strings.Contains(text, `\`):
		return escapedString
	}
	return plainString
}

// A Mark is the type of the column that a ? is compared with. The zero Mark is compared with none.
type Mark struct{ class columnClass }

// Takes reports whether an argument of a type of MySQL's protocol can be compared without a warning.
// text is its value if the type is a string's, and nil if that is not known.
func (m Mark) Takes(fieldType byte, text []byte) bool {
	switch fieldType {
	case gomysql.MYSQL_TYPE_TINY, gomysql.MYSQL_TYPE_SHORT, gomysql.MYSQL_TYPE_INT24, gomysql.MYSQL_TYPE_LONG, gomysql.MYSQL_TYPE_LONGLONG,
		gomysql.MYSQL_TYPE_FLOAT, gomysql.MYSQL_TYPE_DOUBLE, gomysql.MYSQL_TYPE_DECIMAL, gomysql.MYSQL_TYPE_NEWDECIMAL:
		return m.class == untyped || m.class.numeric()
	case gomysql.MYSQL_TYPE_DATE, gomysql.MYSQL_TYPE_DATETIME, gomysql.MYSQL_TYPE_TIMESTAMP:
		return m.class == untyped || m.class.temporal()
	}
	return m.class == untyped || text != nil && m.class.takes(classOfString(string(text)), sqltext.MySQL)
}

// A statementShape is a statement with its constants and comments taken out, and all else that its plan depends on.
type statementShape struct {
	key []byte
	// slots are where those were.
	slots []textRange
}

type textRange struct{ pos, end int }

// read finds the shape of a text, and reports false if it is not to be kept.
func (s *statementShape) read(r *Request, text string) bool {
	if cap(s.key) > keptScratch {
		*s = statementShape{}
	}
	if len(text) > maxShaped || strings.IndexByte(text, 0) >= 0 {
		return false
	}
	session := r.Policies.Session
	key, slots := s.key[:0], s.slots[:0]
	key = append(key, bit(session.KnowsDatabase)|bit(r.Prepared)<<1|bit(r.Wary)<<2)
	key = r.Mode.AppendKey(key)
	key = append(binary.AppendUvarint(key, uint64(len(session.Database))), session.Database...)
	key = append(binary.AppendUvarint(key, uint64(len(session.temporary))), session.temporary...)
	lexer, copied := sqltext.NewLexer(text, r.Mode), 0
	take := func(pos, end int, class literalClass) {
		key, slots, copied = append(append(key, text[copied:pos]...), 0, byte(class)), append(slots, textRange{pos, end}), end
	}
	for last, running := 0, false; ; running = lexer.InRunningComment() {
		token := lexer.Next()
		if gap := text[last:token.Pos]; len(gap) > 3 && !running && !strings.Contains(gap, "!") && !strings.Contains(gap, "/*+") && strings.TrimSpace(gap) != "" {
			take(last, token.Pos, commentGap)
		}
		switch last = token.End(); token.Kind {
		case sqltext.End:
			key = append(key, text[copied:]...)
			s.key, s.slots = key, slots
			return true
		case sqltext.Unsure, sqltext.Unclosed:
			return false
		case sqltext.Number, sqltext.String:
			if token.Text[0] != '"' || r.Mode.Session != nil { // else it may be a name
				take(token.Pos, last, classOf(token))
			}
		}
	}
}

func bit(set bool) byte {
	if set {
		return 1
	}
	return 0
}

// A shapePlan is what the policies make of every statement of one shape.
type shapePlan struct {
	policing Policing
	// pieces are the new text, with a slot of the old after each but the last. With none the text stays.
	pieces []string
	slots  []int
	// only, if set, is the one text that the plan holds for.
	only string
}

// slotMarker stands for a slot in a text that is still to become a shapePlan.
func slotMarker(slot int) string { return "\x00" + strconv.Itoa(slot) + "\x00" }

func newShapePlan(policing Policing, marked string) *shapePlan {
	p := &shapePlan{policing: policing}
	for i, part := range strings.Split(marked, "\x00") {
		if i%2 == 1 {
			slot, _ := strconv.Atoi(part) // slotMarker wrote it
			p.slots = append(p.slots, slot)
		} else if marked != "" {
			p.pieces = append(p.pieces, strings.Clone(part))
		}
	}
	return p
}

func (p *shapePlan) fill(text string, slots []textRange) string {
	if p.pieces == nil {
		return ""
	}
	size := len(p.pieces[0])
	for i, slot := range p.slots {
		size += slots[slot].end - slots[slot].pos + len(p.pieces[i+1])
	}
	var out strings.Builder
	out.Grow(size)
	out.WriteString(p.pieces[0])
	for i, slot := range p.slots {
		out.WriteString(text[slots[slot].pos:slots[slot].end])
		out.WriteString(p.pieces[i+1])
	}
	return out.String()
}

// apply returns the text to run in the place of a statement, or nothing if that can run as it is.
func (u *PolicyRules) apply(r *Request, text string, policing *Policing) (string, error) {
	shape := &r.Policies.Session.shape
	if !shape.read(r, text) {
		return u.analyse(r, text, nil, policing)
	}
	u.mu.RLock()
	plan := u.shapes[string(shape.key)]
	u.mu.RUnlock()
	if plan == nil || plan.only != "" && plan.only != text {
		return u.analyse(r, text, shape, policing)
	}
	*policing = plan.policing
	return plan.fill(text, shape.slots), nil
}

func (u *PolicyRules) keep(shape *statementShape, plan *shapePlan) {
	const overhead = 256
	u.mu.Lock()
	defer u.mu.Unlock()
	if u.shapes == nil || u.size > maxShapes {
		u.shapes, u.size = map[string]*shapePlan{}, 0
	}
	u.shapes[string(shape.key)] = plan
	u.size += overhead + len(shape.key) + len(plan.only)
	for _, piece := range plan.pieces {
		u.size += len(piece) + overhead/8
	}
}
