package rewrite

import (
	"cmp"
	"path"
	"strconv"
	"strings"

	"sluice/credentials"
	"sluice/external/format"
	"sluice/external/table"
)

// An ExportName is the path of S3EXPORT's object, around its unique part.
type ExportName struct{ Before, After string }

func (p *phrase) export() (Plan, error) {
	const open = 2
	using := p.find(open+1, "USING")
	if p.i = min(using, p.closer(open)); using == open+1 || !p.accept("USING", "PARAMETERS") {
		return Plan{}, p.expected("the columns of S3EXPORT, then USING PARAMETERS")
	}
	given, err := p.parameters(open, "S3EXPORT", "url", "delimiter", "record_terminator", "enclosed_by", "null_as", "compression", "prepend_hash",
		"from_charset", "to_charset", "chunksize", "multipart")
	if err != nil {
		return Plan{}, err
	}
	if !p.accept("OVER", "(", ")") && !p.accept("OVER", "(", "PARTITION", "BEST", ")") && !p.accept("OVER", "(", "PARTITION", "AUTO", ")") {
		return Plan{}, Refusef(Unsupported, "S3EXPORT takes OVER () or OVER (PARTITION BEST); write partitions through an external table, and put ORDER BY after FROM")
	} else if !p.ended() && !p.next().Is("FROM") {
		return Plan{}, p.expected("FROM")
	}
	w := &WriteTable{Table: &table.Table{Name: "S3EXPORT"}}
	if p.r.Prepared && p.has("?") {
		return act(&Nothing{}), nil
	}
	if w.Table.Format, err = exportFormat(given); err != nil {
		return Plan{}, invalid(err)
	}
	if err := p.exportName(w, given); err != nil {
		return Plan{}, err
	}
	err = p.writeQuery(w, "SELECT "+p.source(span{open + 1, using})+" "+p.rest())
	plan := act(w, w.Query)
	plan.External.note(nil, w.Use)
	return plan, err
}

func exportFormat(given map[string]string) (format.Format, error) {
	f := format.Delimited()
	f.Delimiter, f.Terminator = cmp.Or(given["delimiter"], f.Delimiter), cmp.Or(given["record_terminator"], f.Terminator)
	f.Quote, f.Null, f.Charset = given["enclosed_by"], given["null_as"], given["to_charset"]
	if f.Compression = strings.ToLower(given["compression"]); f.Compression == "none" {
		f.Compression = ""
	}
	if !(format.Format{Charset: given["from_charset"]}).UTF8() {
		return f, Refusef(Unsupported, "from_charset can only be UTF-8, which is what the backend gives")
	}
	// The size of an upload's parts changes nothing of the object, so one that is valid is left to the uploader.
	if size, err := strconv.ParseInt(cmp.Or(given["chunksize"], "10485760"), 10, 64); err != nil || size < 5<<20 || size > 5<<30 {
		return f, Refusef(Invalid, "chunksize must be from 5242880 to 5368709120")
	}
	return f, f.Validate()
}

func (p *phrase) exportName(w *WriteTable, given map[string]string) (err error) {
	if given["url"] == "" {
		return Refusef(Invalid, "S3EXPORT needs the parameter url")
	}
	if w.Use, w.Table.Place, err = p.r.openURL(given["url"], credentials.Write); err != nil {
		return err
	}
	folder, name := path.Split(w.Table.Place.Path)
	prepend, err := strconv.ParseBool(cmp.Or(given["prepend_hash"], "false"))
	switch {
	case err != nil:
		return Refusef(Invalid, "prepend_hash must be true or false")
	case name == "" || strings.ContainsAny(w.Table.Place.Path, "*?"):
		return Refusef(Invalid, "the url of S3EXPORT must end in a file's name, and hold no wildcard")
	case strings.EqualFold(path.Ext(name), ".parquet"):
		return Refusef(Unsupported, "S3EXPORT writes text; for Parquet, write to an external table")
	}
	extension := path.Ext(name)
	if (format.Format{}).CompressionOf(name) != "" {
		extension = path.Ext(strings.TrimSuffix(name, extension)) + extension
	}
	if w.Export = (&ExportName{folder + strings.TrimSuffix(name, extension) + ".", extension}); prepend {
		w.Export = &ExportName{folder, "." + name}
	}
	// The grant must cover the name that the object gets, too.
	named := credentials.Place{Endpoint: w.Table.Place.Endpoint, Path: w.Export.Before + "0" + w.Export.After}
	_, _, err = p.r.openURL(named.URL(), credentials.Write)
	return err
}
