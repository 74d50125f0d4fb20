package external

import (
	"cmp"
	"fmt"
	"path"
	"slices"
	"strings"

	"sluice/credentials"
	"sluice/external/rows"
	"sluice/external/store"
	"sluice/external/table"
)

// A Write says where a statement's rows go, and what they replace.
type Write struct {
	Table *table.Table
	// Static holds the values of the first partition columns. The rows bring the others.
	Static              rows.Row
	Overwrite, IfAbsent bool
	// FileName, if set, is that of the one object to write.
	FileName string
	// Exact means that the table's place is one object, whatever its name looks like.
	Exact bool
	// IfEmpty, if set, is the error of a write that gets no rows.
	IfEmpty error

	Store *store.Store
	// Use is that of the table's root.
	Use           credentials.Use
	Backend       string
	MaxPartitions int
}

// A Result is what a write has done.
type Result struct {
	Added, Removed int
	Warnings       []string
}

// A DataError is the fault of a statement's input, not of a service.
type DataError struct{ error }

// BadData returns a DataError.
func BadData(format string, args ...any) error { return DataError{fmt.Errorf(format, args...)} }

func (e DataError) Unwrap() error { return e.error }

// An Output is a write that has its turn. An Engine makes its objects and counts their rows in Job.
type Output struct {
	*Write
	Job *Job
	// Staging is a folder for objects that are yet to get their names.
	Staging string
	// only is the path of a write of one object.
	only   string
	suffix string

	paths   []string
	folders map[string]bool
}

// Dynamic returns the partition columns that the rows bring.
func (w *Write) Dynamic() []rows.Column { return w.Table.Keys()[len(w.Static):] }

// Columns returns those that the rows bring.
func (w *Write) Columns() []rows.Column {
	return slices.Concat(w.Table.Stored(), w.Dynamic())
}

// CheckWidth refuses a query that gives another number of columns.
func (w *Write) CheckWidth(width int) error {
	if columns := w.Columns(); width != len(columns) {
		names := make([]string, len(columns))
		for i, c := range columns {
			names[i] = c.Name
		}
		return BadData("the SELECT gives %d columns, and %s takes %d: %s", width, w.Table, len(columns), strings.Join(names, ", "))
	}
	return nil
}

// NewPath returns the path of a new object in the partition that has these dynamic values. One goroutine calls it at a time.
func (o *Output) NewPath(dynamic rows.Row) (string, error) {
	values := slices.Concat(o.Static, dynamic)
	if err := o.Table.CheckKeys(values); err != nil {
		return "", DataError{err}
	}
	folder := o.Table.Folder(values)
	if o.folders[folder] = true; len(o.folders) > o.MaxPartitions {
		return "", BadData("the rows fall into more than %d partitions; see limits.open_partitions", o.MaxPartitions)
	}
	name := cmp.Or(o.only, fmt.Sprintf("%s%spart-%s-%05d%s", o.Table.Root().Path, folder, o.Job.ID, len(o.paths), o.suffix))
	o.paths = append(o.paths, name)
	return name, nil
}

// Family returns what the objects have in common that one statement wrote for a table with that suffix. Any other is a family by itself.
func Family(f File, suffix string) string {
	if name, own := strings.CutSuffix(path.Base(f.Name), suffix); own {
		return strings.TrimRight(name, "0123456789")
	}
	return f.Path
}

// named returns the path of the one object that the write is to make, if that is what it does.
func (w *Write) named() string {
	if w.FileName != "" {
		return w.Table.Root().Path + w.Table.Folder(w.Static) + w.FileName
	} else if w.Exact || w.Table.Shape() == table.Object {
		return w.Table.Place.Path
	}
	return ""
}
