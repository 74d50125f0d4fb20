package sqltext

import (
	"slices"
	"strings"
)

// An Edit replaces the bytes from Pos up to End.
type Edit struct {
	Pos, End int
	Text     string
}

// Splice applies edits to text and keeps every other byte. Of two edits that
// overlap, the one that starts first wins.
func Splice(text string, edits []Edit) string {
	if len(edits) == 0 {
		return text
	}
	edits = slices.SortedStableFunc(slices.Values(edits), func(a, b Edit) int { return a.Pos - b.Pos })
	var out strings.Builder
	done := 0
	for _, edit := range edits {
		if edit.Pos >= done {
			out.WriteString(text[done:edit.Pos])
			out.WriteString(edit.Text)
			done = edit.End
		}
	}
	out.WriteString(text[done:])
	return out.String()
}
