package external

import (
	"context"
	"io"
	"regexp"
	"slices"
	"strings"

	"sluice/credentials"
	"sluice/external/format"
	"sluice/external/rows"
	"sluice/external/store"
	"sluice/external/table"
)

// A Source is a table's data at one moment.
type Source struct {
	Table      *table.Table
	Partitions []Partition
	// Use is that of the table's root, if it is in a store.
	Use credentials.Use
	// Store holds its files.
	Store *store.Store
	// Unordered lets the rows of several parts mingle.
	Unordered bool
	// Release is called, perhaps more than once, when no more will be read.
	Release func()
}

// A Partition is the data that has one value for each partition column. A table without such columns has at most one.
type Partition struct {
	Values rows.Row
	// Files is set if the data is in a store, where a backend can read it too.
	Files []File
	// Parts divides it. Their rows have the table's stored columns, of which those that are not wanted may be NULL.
	Parts func(ctx context.Context, job *Job, options format.ReadOptions) ([]Part, error)
}

// A Part is rows that can be read while others are. Its reader adds the bytes that it fetches to the job.
type Part struct {
	Name string
	Open func(context.Context) (rows.Reader, error)
}

// OpenTable takes a snapshot of a table in a store.
func (j *Journal) OpenTable(ctx context.Context, t *table.Table, use credentials.Use, s *store.Store) (*Source, error) {
	root, shape := t.Root(), t.Shape()
	// Without a final slash, a place that is no folder may be an object.
	place := root
	if shape == table.Folder && strings.Contains(t.Place.Path, "/") {
		place = t.Place
	}
	snapshot, err := j.Read(ctx, place, func(ctx context.Context) (objects []store.Object, err error) {
		if shape != table.Object {
			objects, err = s.List(ctx, root.Path)
		}
		if err == nil && len(objects) == 0 && (shape == table.Object || place != root) {
			return s.Find(ctx, place.Path)
		}
		return objects, err
	})
	if err != nil {
		return nil, err
	}
	source := &Source{Table: t, Use: use, Release: snapshot.Release}
	folder := root.Path[:strings.LastIndexByte(root.Path, '/')+1]
	files := slices.DeleteFunc(snapshot.Files, func(f File) bool {
		return f.Name != place.Path && (shape == table.Object || !strings.HasPrefix(f.Name, root.Path) || !table.IsData(f.Name[len(folder):]))
	})
	if err = source.divide(files, s); err == nil && shape == table.Object && len(files) == 0 {
		err = BadData("%s, the object of %s, does not exist", t.Place, t)
	}
	if err != nil {
		source.Release()
		return nil, err
	}
	return source, nil
}

// divide puts files into their partitions.
func (source *Source) divide(files []File, s *store.Store) error {
	t, index := source.Table, map[string]int{}
	source.Store = s
	for _, f := range files {
		if f.Size == 0 { // no format has rows in that, and some tools mark folders so
			continue
		}
		values, err := t.PartitionOf(strings.TrimPrefix(f.Name, t.Root().Path))
		if err != nil {
			return BadData("s3://%s is not data of %s: %w", f.Name, t, err)
		}
		i, known := index[t.Folder(values)]
		if !known {
			i, index[t.Folder(values)] = len(index), len(index)
			source.Partitions = append(source.Partitions, Partition{Values: values})
		}
		source.Partitions[i].Files = append(source.Partitions[i].Files, f)
	}
	for i, p := range source.Partitions {
		source.Partitions[i].Parts = func(_ context.Context, job *Job, options format.ReadOptions) (parts []Part, _ error) {
			for _, f := range p.Files {
				parts = append(parts, filePart(f, t, s, job, options))
			}
			return parts, nil
		}
	}
	return nil
}

// Reread returns a scan of the first column of objects that the output has written.
func (o *Output) Reread(objects []store.Object) (*Scan, error) {
	flat := *o.Table
	flat.Columns, flat.Partitions = flat.Stored(), 0
	source, files := Source{Table: &flat, Use: o.Use}, make([]File, len(objects))
	for i, object := range objects {
		files[i] = File{object, object.Path}
	}
	err := source.divide(files, o.Store)
	return &Scan{Sources: []Source{source}, Pick: []int{0}}, err
}

func filePart(f File, t *table.Table, s *store.Store, job *Job, options format.ReadOptions) Part {
	return Part{"s3://" + f.Name, func(ctx context.Context) (rows.Reader, error) {
		return format.NewReader(f.In(ctx, s, job), t.Format, t.Stored(), options)
	}}
}

// In returns the file as a reader of its format takes it. What is fetched counts in job.
func (f File) In(ctx context.Context, s *store.Store, job *Job) format.Object {
	return format.Object{Name: "s3://" + f.Name, Size: f.Size, Open: func(offset, length int64) (io.ReadCloser, error) {
		return countedReader{s.Open(ctx, f.Object, offset, length), job}, nil
	}}
}

type countedReader struct {
	io.ReadCloser
	job *Job
}

func (r countedReader) Read(p []byte) (int, error) {
	n, err := r.ReadCloser.Read(p)
	r.job.Bytes.Add(int64(n))
	return n, err
}

// OpenGlob takes a snapshot of what t.Place matches, which must be something. In it, ? is a
// character and * any of them but a slash. At the end, and as **, a * takes slashes too.
func (j *Journal) OpenGlob(ctx context.Context, t *table.Table, use credentials.Use, s *store.Store) (*Source, error) {
	glob, prefix := t.Place.Path, t.Place
	wild := strings.IndexAny(glob, "*?")
	if wild >= 0 {
		prefix.Path = glob[:wild]
	}
	snapshot, err := j.Read(ctx, prefix, func(ctx context.Context) ([]store.Object, error) {
		if wild < 0 {
			return s.Find(ctx, glob)
		}
		return s.List(ctx, prefix.Path)
	})
	if err != nil {
		return nil, err
	}
	if strings.HasSuffix(glob, "*") {
		glob += "*"
	}
	pattern, err := regexp.Compile("(?s)^" + globMarks.Replace(regexp.QuoteMeta(glob)) + "$")
	source, folder := &Source{Table: t, Use: use, Release: snapshot.Release}, strings.LastIndexByte(prefix.Path, '/')+1
	if err == nil {
		files := slices.DeleteFunc(snapshot.Files, func(f File) bool { return !pattern.MatchString(f.Name) || wild >= 0 && !table.IsData(f.Name[folder:]) })
		if err = source.divide(files, s); len(files) == 0 {
			err = BadData("no object matches %s", t.Place)
		}
	}
	if err != nil {
		source.Release()
		return nil, err
	}
	return source, nil
}

var globMarks = strings.NewReplacer(`\*\*`, `.*`, `\*`, `[^/]*`, `\?`, `[^/]`)
