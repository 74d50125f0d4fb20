package rewrite

import (
	"encoding/binary"
	"strconv"
	"strings"

	"sluice/sqltext"
)

const (
	// maxShaped is the length, less its lists of integers and rows of constants, of the longest statement whose plan is kept.
	// maxShapes is the bytes of a user's.
	maxShaped = 64 << 10
	maxShapes = 8 << 20
	// keptScratch is what a session holds on to between statements.
	keptScratch = 2 << 10
)

// A statementShape is a statement with its constants and comments taken out, and all else that its plan depends on.
type statementShape struct {
	key []byte
	// slots are where those were.
	slots []textRange
	// hasRows means that one of the slots holds whole rows.
	hasRows bool
}

type textRange struct{ pos, end int }

// read finds the shape of a text, and reports false if it is not to be kept.
func (s *statementShape) read(r *Request, text string) bool {
	if cap(s.key) > keptScratch {
		*s = statementShape{}
	}
	if strings.IndexByte(text, 0) >= 0 {
		return false
	}
	session := r.Policies.Session
	key, slots := s.key[:0], s.slots[:0]
	key = append(key, bit(session.KnowsDatabase)|bit(r.Prepared)<<1|bit(r.Wary)<<2, r.Mode.Key())
	key = append(binary.AppendUvarint(key, uint64(len(session.Database))), session.Database...)
	key = append(binary.AppendUvarint(key, uint64(len(session.temporary))), session.temporary...)
	lexer, copied := sqltext.NewLexer(text, r.Mode), 0
	take := func(pos, end int, class literalClass) {
		key, slots, copied = append(append(key, text[copied:pos]...), 0, byte(class)), append(slots, textRange{pos, end}), end
	}
	rows, list, limit := rowList{}, integerList{}, maxShaped
	s.hasRows = false
	for last, running := 0, false; ; running = lexer.InRunningComment() {
		token := lexer.Next()
		if token.End() > limit {
			return false
		}
		if gap := text[last:token.Pos]; len(gap) > 3 && !running && !strings.Contains(gap, "!") && !strings.Contains(gap, "/*+") && strings.TrimSpace(gap) != "" {
			take(last, token.Pos, commentGap)
		}
		switch last = max(rows.end(&lexer, token), list.end(&lexer, token)); token.Kind {
		case sqltext.Symbol:
			if last > token.End() {
				if lexer.InRunningComment() { // it may have opened among the rows, and changes how the rest is read
					return false
				}
				take(token.End(), last, constantRows)
				limit, s.hasRows = limit+last-token.End(), true
			}
		case sqltext.End:
			key = append(key, text[copied:]...)
			s.key, s.slots = key, slots
			return true
		case sqltext.Unsure, sqltext.Unclosed:
			return false
		case sqltext.Number, sqltext.String:
			if last > token.End() {
				take(token.Pos, last, integerItems)
				limit += last - token.End()
			} else if token.Text[0] != '"' || r.Mode.Session != nil { // else it may be a name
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
