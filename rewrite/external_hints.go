package rewrite

import (
	"cmp"
	"regexp"
	"strings"

	"sluice/external/table"
)

var (
	hintComment = regexp.MustCompile(`(?s)/\*\s*\+(.*?)\*/`)
	hintEntry   = regexp.MustCompile(`^[\s,]*(\w+)\s*=\s*('[^']*'|"[^"]*"|[^\s,]+)[\s,]*`)
	hintLike    = regexp.MustCompile(`(?i)out\w*[ _-]?file\w*\s*[=(]|file_?name\s*[=(]`)
)

// hints reads those that come before the query. One that went unread could turn the overwrite of an object into that of a table.
func (p *phrase) hints(w *WriteTable) error {
	for i, from := 0, 0; i <= len(p.list); i++ {
		gap := p.tokens.text[from:p.at(i).Pos]
		if after, batch := strings.CutPrefix(p.r.Text, p.tokens.text+";"); batch && i == len(p.list) && tokenize(after, p.mode).ends(0) {
			gap += after
		}
		if from = p.at(i).End(); i <= p.i {
			for _, comment := range hintComment.FindAllStringSubmatch(gap, -1) {
				if err := w.hint(comment[1]); err != nil {
					return err
				}
			}
			gap = hintComment.ReplaceAllString(gap, "")
		}
		if len(gap) > 4 && hintLike.MatchString(gap) {
			return Refusef(Invalid, "a comment looks like a hint, and is none: write /*+output_filename=name*/ before INSERT, or OUTPUT_FILENAME 'name' before the SELECT")
		}
	}
	return nil
}

func (w *WriteTable) hint(text string) error {
	for text = strings.TrimSpace(text); text != ""; {
		entry := hintEntry.FindStringSubmatch(text)
		switch {
		case entry != nil && strings.EqualFold(entry[1], "direct_batch_load"): // it only asks for speed
		case entry == nil || !strings.EqualFold(entry[1], "output_filename"):
			return Refusef(Invalid, "the hint %.64q is unknown; a write to an external table takes output_filename=name", text)
		default:
			name := strings.Trim(entry[2], `'"`)
			if name == "" || cmp.Or(w.FileName, name) != name {
				return Refusef(Invalid, "output_filename is empty, or is given twice")
			}
			w.FileName = name
		}
		text = text[len(entry[0]):]
	}
	return nil
}

var plainFileName = regexp.MustCompile(`^[\pL\pN][\pL\pN\pM_ .()+@-]{0,199}$`)

func (p *phrase) checkFileName(w *WriteTable) error {
	switch {
	case w.FileName == "":
	case w.Table.Format.Parquet:
		return Refusef(Unsupported, "output_filename is for CSV, and %s is Parquet", w.Table)
	case len(w.Static) < w.Table.Partitions:
		return Refusef(Invalid, "output_filename names one object, so every partition column needs a value in the PARTITION clause")
	case w.Table.Shape() == table.Object:
		return Refusef(Invalid, "the location of %s is one object, which has a name already", w.Table)
	case !plainFileName.MatchString(w.FileName) || strings.Contains(w.FileName, ".."):
		return Refusef(Invalid, "output_filename %.80q is not a plain file name: a letter or a digit, then those or _ - . + @ ( ) and spaces", w.FileName)
	}
	return nil
}
