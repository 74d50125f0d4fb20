package rewrite

import (
	"cmp"
	"slices"
	"strings"

	"sluice/credentials"
	"sluice/external"
	"sluice/external/format"
	"sluice/sqltext"
)

// A Load inserts the rows of objects, or of an external table, into a table of the backend.
type Load struct {
	Target external.Target
	// From is set for an INSERT ... SELECT, and the rest for COPY.
	From       *Read
	Sources    []LoadSource
	Format     format.Format
	MaxRejects int
	// Guard is the plan of an INSERT into the target. What that would hold while it ran, the load holds.
	Guard Plan
}

// A LoadSource is an object or a glob.
type LoadSource struct {
	Use   credentials.Use
	Place credentials.Place
}

// Describe implements Action.
func (l *Load) Describe() string {
	lines := []string{"transfer: load into " + l.Target.String()}
	if l.Target.Columns != nil {
		lines[0] += " (" + strings.Join(l.Target.Columns, ", ") + ")"
	}
	if l.From != nil {
		lines = append(lines, l.From.describe())
	}
	for _, source := range l.Sources {
		lines = append(lines, describeUse(source.Use, credentials.Read))
	}
	return strings.Join(lines, "\n")
}

func (l *Load) checkTarget() error {
	if l.Target.Database == "" {
		return Refusef(Invalid, "no database is selected")
	}
	return nil
}

func (p *phrase) load() (Plan, error) {
	p.i = 1
	w, err := p.table()
	l := &Load{Target: external.Target{Name: w.name, Bare: w.database == ""}, Format: format.Delimited()}
	if err == nil && p.next().Is("(") {
		l.Target.Columns, err = p.names()
	}
	var urls []string
	if p.accept("WITH"); err == nil {
		urls, err = p.loadSources(l)
	}
	if err = cmp.Or(err, p.loadOptions(l)); err != nil || p.r.Prepared && p.has("?") {
		return act(l), err
	}
	if l.Target.Database, err = p.r.databaseOf(w); err != nil {
		return Plan{}, err
	}
	if t, err := p.r.externalTable(w); t != nil || err != nil {
		return Plan{}, cmp.Or(err, error(Refusef(Unsupported, "%s is an external table; COPY loads tables of the backend", w.name)))
	}
	if err := l.checkTarget(); err != nil {
		return Plan{}, err
	}
	if l.Guard, err = p.r.probe(l.Target.Database, l.Target.Name); err != nil {
		return Plan{}, err
	}
	plan := act(l, l.Guard)
	for _, url := range urls {
		use, place, err := p.r.openURL(url, credentials.Read)
		if err != nil {
			return Plan{}, err
		}
		l.Sources = append(l.Sources, LoadSource{use, place})
		plan.External.note(nil, use)
	}
	plan.External.Tables = append(plan.External.Tables, l.Target.String())
	return plan, nil
}

// loadSources moves past SOURCE S3(...) or FROM '...', and returns the URLs. A folder becomes a glob.
func (p *phrase) loadSources(l *Load) (urls []string, err error) {
	switch {
	case p.accept("FROM"):
		for more := true; more && err == nil; more = p.accept(",") {
			var url string
			url, err = p.text("an s3:// location (COPY reads neither files nor STDIN)")
			urls = append(urls, url)
			p.loadEncoding(l)
		}
	case p.accept("SOURCE", "S3"):
		var given map[string]string
		given, err = p.parameters(p.i, "S3()", "url", "bucket", "delimiter")
		url, bucket, separator := given["url"], given["bucket"], cmp.Or(given["delimiter"], "|")
		switch {
		case err != nil:
		case (url == "") == (bucket == "") && !p.r.Prepared:
			err = Refusef(Invalid, "S3() takes either url or bucket")
		case len(separator) > 1 || strings.ContainsAny(separator, ":-,/\x00"):
			err = Refusef(Invalid, "the delimiter inside S3() separates URLs, and cannot be %q; that of columns is the option DELIMITER, after the bracket", separator)
		case bucket != "" && !strings.ContainsAny(bucket, "*?"):
			urls = []string{strings.TrimSuffix(bucket, "/") + "/"}
		default:
			urls = strings.Split(url+bucket, separator)
		}
	default:
		err = p.expected("SOURCE S3(...) or FROM")
	}
	for i, url := range urls {
		if urls[i] = strings.TrimSpace(url); strings.HasSuffix(urls[i], "/") {
			urls[i] += "*"
		}
	}
	return urls, err
}

// parameters moves to the end of the bracket at open, and returns each name = value from here on in it.
func (p *phrase) parameters(open int, of string, names ...string) (map[string]string, error) {
	if !p.at(open).Is("(") || p.closer(open) >= len(p.list) {
		return nil, p.expected("the parameters of " + of + " in brackets")
	}
	given := map[string]string{}
	for _, part := range p.split(span{max(p.i, open+1), p.closer(open)}) {
		name, read := strings.ToLower(p.value(part.from)), p.mark
		if name == "url" || name == "bucket" {
			read = p.text
		}
		_, twice := given[name]
		switch p.i = part.from; {
		case !p.next().IsName() || !p.at(p.i+1).Is("="):
			return nil, p.expected("name = value")
		case !slices.Contains(names, name):
			return nil, Refusef(Unsupported, "%s has no parameter %.64s; it takes %s", of, name, strings.Join(names, ", "))
		case twice:
			return nil, Refusef(Invalid, "the parameter %s is given twice", name)
		}
		p.i += 2
		value, err := read(name)
		if given[name] = value; err == nil && p.i != part.to {
			err = p.expected("a comma or a bracket")
		}
		if err != nil {
			return nil, err
		}
	}
	p.i = p.after(open)
	return given, nil
}

func (p *phrase) loadEncoding(l *Load) bool {
	switch {
	case p.accept("PARQUET"):
		p.accept("(", ")")
		l.Format.Parquet = true
	case p.acceptAny("GZIP", "ZSTD"):
		l.Format.Compression = strings.ToLower(p.at(p.i - 1).Text)
	default:
		return false
	}
	return true
}

func (p *phrase) loadOptions(l *Load) (err error) {
	f, abort, forText := &l.Format, false, ""
	for err == nil && !p.ended() {
		option := strings.ToUpper(p.next().Text)
		mark := func(field *string) {
			p.acceptAny("AS", "BY")
			forText = option
			*field, err = p.mark("the value of " + option)
		}
		switch {
		case p.loadEncoding(l):
		case p.accept("DELIMITER"):
			mark(&f.Delimiter)
		case p.accept("NULL"):
			mark(&f.Null)
		case p.accept("ENCLOSED"):
			mark(&f.Quote)
		case p.accept("ESCAPE"):
			mark(&f.Escape)
		case p.accept("RECORD", "TERMINATOR"):
			mark(&f.Terminator)
		case p.accept("NO", "ESCAPE"):
			f.Escape, forText = "", "NO ESCAPE"
		case p.accept("TRAILING", "NULLCOLS"):
			f.TrailingNulls, forText = true, "TRAILING NULLCOLS"
		case p.match(p.i, "SKIP", "BYTES"):
			err = Refusef(Unsupported, "the option SKIP BYTES of COPY is not supported")
		case p.accept("SKIP"):
			forText = option
			f.Skip, err = p.number("the rows to skip")
		case p.accept("REJECTMAX"):
			l.MaxRejects, err = p.number("the bad rows to allow")
		case p.accept("ABORT", "ON", "ERROR"):
			abort = true
		case p.accept("ENFORCELENGTH"): // no value is ever cut
		case p.next().Kind == sqltext.Word:
			if p.next().IsAny("REJECTED", "NO", "STREAM", "COLUMN") {
				option += " " + strings.ToUpper(p.at(p.i+1).Text)
			}
			err = Refusef(Unsupported, "the option %.64s of COPY is not supported", option)
		default:
			err = p.expected("an option of COPY")
		}
	}
	switch {
	case err != nil || p.r.Prepared && p.has("?"):
		return err
	case abort && l.MaxRejects > 0:
		return Refusef(Invalid, "ABORT ON ERROR and REJECTMAX contradict each other")
	case f.Parquet && forText != "":
		return Refusef(Invalid, "the option %s is for text, and the format is Parquet", forText)
	}
	return invalid(f.Validate())
}
