package rewrite

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"sluice/credentials"
	"sluice/external/rows"
	"sluice/external/table"
)

func (p *phrase) define(d *definition) (err error) {
	t := d.Table
	if slices.ContainsFunc(d.columns, func(c declaredColumn) bool { return c.comment != "" }) {
		t.Comments = map[string]string{}
		for _, c := range d.columns {
			t.Comments[c.name] = c.comment
		}
	}
	switch d.engine {
	case "ODPS", "MAXCOMPUTE", "MAXCOMPUTERAW":
		return p.defineMaxCompute(d)
	case "", "OSS":
	default:
		return Refusef(Unsupported, "an external table's engine is 'OSS' or 'ODPS', not %.64s", d.engine)
	}
	if t.Format, err = t.Properties.Format(); err != nil {
		return invalid(err)
	}
	if err := cmp.Or(d.parseColumns(), d.partitionColumns()); err != nil {
		return err
	}
	return p.locate(d)
}

// parseColumns gives the table the declared columns.
func (d *definition) parseColumns() error {
	for _, c := range d.columns {
		column := rows.Column{Name: c.name}
		var err error
		if column.Type, column.NotNull, err = rows.ParseType(c.declared); err != nil {
			return Refusef(Invalid, "column %s: %s", c.name, err)
		}
		d.Table.Columns = append(d.Table.Columns, column)
	}
	return nil
}

// partitionColumns checks the property partition_column against the table's columns, or makes it of PARTITIONED BY.
func (d *definition) partitionColumns() (err error) {
	t := d.Table
	if d.partitioned > 0 {
		var names []string
		for _, c := range d.columns[len(d.columns)-d.partitioned:] {
			names = append(names, c.name)
		}
		if t.Properties, err = t.Properties.With("partition_column", strings.Join(names, ", ")); err != nil {
			return invalid(err)
		}
	}
	names := strings.FieldsFunc(t.Properties.Get("partition_column"), func(r rune) bool { return r == ',' })
	if t.Partitions = len(names); t.Partitions >= len(t.Columns) {
		return Refusef(Invalid, "an external table needs a column that is not a partition column")
	}
	for i, c := range t.Keys() {
		switch name := strings.TrimSpace(names[i]); {
		case !strings.EqualFold(name, c.Name):
			return Refusef(Invalid, "the partition columns must be declared last, in the order of partition_column: %s stands where %.64s should", c.Name, name)
		case c.Type.Kind == rows.Binary:
			return Refusef(Invalid, "the partition column %s cannot be binary", c.Name)
		}
	}
	return nil
}

// locate gives the table its place, which the user must be able to read.
func (p *phrase) locate(d *definition) error {
	t := d.Table
	url, host := t.Properties.Get("url"), t.Properties.Get("endpoint")
	if url == "" {
		return Refusef(Invalid, "an external table needs a location: the property url, or LOCATION")
	}
	if scheme, path, _ := strings.Cut(url, "://"); host != "" && (strings.EqualFold(scheme, "oss") || strings.EqualFold(scheme, "s3")) {
		url = "https://" + credentials.HostOf(host) + "/" + path
	}
	use, place, err := p.r.openURL(url, credentials.Read)
	switch d.Use, t.Place = use, place; {
	case err != nil:
		return err
	case host != "" && credentials.HostOf(host) != credentials.HostOf(place.Endpoint):
		return Refusef(Invalid, "the url is at %s, and the endpoint is %.200s", place.Endpoint, host)
	case strings.ContainsAny(strings.TrimSuffix(place.Path, "*"), "*?"), strings.Contains(place.Path, "//"):
		return Refusef(Invalid, "the location %s is no object, folder or prefix: only a final * is a wildcard, and no part of the path may be empty", place)
	case t.Shape() == table.Prefix && t.Partitions > 0:
		return Refusef(Invalid, "a partitioned table needs a folder, not a prefix; leave the * out")
	}
	if t.Properties.Get("accessid")+t.Properties.Get("accesskey") != "" {
		d.Warnings = append(d.Warnings, fmt.Sprintf("accessid and accesskey were dropped: %s is read with the keys of whoever uses it", t))
	}
	t.Properties = append(table.Properties{{Name: "endpoint", Value: credentials.HostOf(place.Endpoint)}, {Name: "url", Value: strings.ReplaceAll(place.String(), "%", "%25")}},
		t.Properties.Without("endpoint", "url", "accessid", "accesskey")...)
	return nil
}
