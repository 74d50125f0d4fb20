package onclickhouse

import (
	"context"
	"io"
	"slices"
	"strings"
	"sync"

	"sluice/external"
	"sluice/external/format"
	"sluice/external/pushdown"
	"sluice/external/store"
)

// maxList is how many bytes of names one s3() call reads.
const maxList = 128 << 10

// Direct implements external.Engine. The objects are named one by one: with a glob
// ClickHouse would list for itself, and pass over one that has gone since the snapshot.
func (e *Engine) Direct(ctx context.Context, scan *external.Scan) (sql string, ok bool, err error) {
	return e.direct(ctx, scan, false)
}

// direct may be hasty if its caller can have the rows read in another way.
func (e *Engine) direct(ctx context.Context, scan *external.Scan, hasty bool) (sql string, ok bool, err error) {
	var selects []string
	for _, source := range scan.Sources {
		t := source.Table
		// ClickHouse fails on most escapes, which only a load can make up for.
		if t.MaxCompute != nil || e.Inline || t.Format.Escape != "" && !scan.Options.Copy {
			return "", false, nil
		}
		folder := t.Root()
		if t.Partitions == 0 { // its place may be an object, a prefix or a glob
			folder.Path, _, _ = strings.Cut(strings.ReplaceAll(t.Place.Path, "?", "*"), "*")
			folder.Path = folder.Path[:strings.LastIndexByte(folder.Path, '/')+1]
		}
		var files []external.File
		for _, partition := range source.Partitions {
			files = append(files, partition.Files...)
		}
		if slices.ContainsFunc(files, isOdd) {
			return "", false, nil
		}
		lists, err := listsOf(ctx, scan, source, files)
		if err != nil {
			return "", false, err
		}
		for _, list := range lists {
			list.Hasty = hasty && list.MayHasten() && endInLineFeeds(ctx, source.Store, list)
			list.Depth = strings.Count(folder.Path, "/")
			call, use := "s3(", source.Use
			names := make([]string, len(list.objects))
			for i, o := range list.objects {
				names[i] = o.Path[len(folder.Path):]
			}
			if use.Location = folder.Join(names[0]).URL(); len(names) > 1 {
				use.Location = folder.Join("{" + strings.Join(names, ",") + "}").URL()
				if e.Cluster != "" {
					call = "s3Cluster(" + dialect.Quote(e.Cluster) + ", "
				}
			}
			keys, err := e.Keys(ctx, use)
			sql, ok := pushdown.Read(list.Source, func(arguments string) string { return call + keys + ", " + arguments + ")" })
			if !ok || err != nil {
				return "", false, err
			}
			selects = append(selects, "("+sql+")")
		}
	}
	if selects == nil {
		return "(SELECT * FROM null(" + dialect.Quote(scan.Sources[0].Table.Structure(nil, "")) + "))", true, nil
	}
	return "(" + strings.Join(selects, " UNION ALL ") + ")", true, nil
}

// isOdd reports whether ClickHouse would not take a file's path as it is.
func isOdd(f external.File) bool {
	return strings.ContainsAny(f.Path, `,{}*?\`) || strings.Contains(f.Path, "::") || strings.Contains(f.Path, "..") ||
		strings.ContainsFunc(f.Path, func(r rune) bool { return r < ' ' })
}

// A list is objects that one call can read.
type list struct {
	pushdown.Source
	objects []store.Object
	size    int
}

// endInLineFeeds reads the last byte of each object. If it cannot, the read itself will say why.
func endInLineFeeds(ctx context.Context, s *store.Store, l *list) bool {
	return l.Format.IsPlainText(l.objects[0].Path) && store.Each(ctx, l.objects, func(ctx context.Context, o store.Object) error {
		tail := s.Open(ctx, o, max(0, o.Size-1), 1)
		defer tail.Close()
		if last, err := io.ReadAll(tail); err != nil || o.Size > 0 && string(last) != "\n" {
			return io.ErrUnexpectedEOF
		}
		return nil
	}) == nil
}

func listsOf(ctx context.Context, scan *external.Scan, source external.Source, files []external.File) (lists []*list, err error) {
	t, suffix := source.Table, source.Table.Suffix()
	var schemas map[string]format.Schema
	if t.Format.Parquet {
		if schemas, err = schemasOf(ctx, scan, source, files); err != nil {
			return nil, err
		}
	}
	open := map[string]*list{}
	for _, f := range files {
		from := pushdown.Source{Format: t.Format, Columns: t.Stored(), Partitions: t.Keys(), Zone: scan.Options.Zone.String(), Schema: schemas[external.Family(f, suffix)], Own: true}
		from.Format.Compression = t.Format.CompressionOf(f.Name)
		kind := from.Format.Compression + from.Schema.String()
		l := open[kind]
		if l == nil || l.size > maxList {
			l = &list{Source: from}
			open[kind], lists = l, append(lists, l)
		}
		l.objects, l.size, l.Own = append(l.objects, f.Object), l.size+len(f.Path), l.Own && strings.HasSuffix(f.Name, suffix)
	}
	return lists, nil
}

// schemasOf reads the footer of one Parquet file in each family. ClickHouse would convert its types without a check.
func schemasOf(ctx context.Context, scan *external.Scan, source external.Source, files []external.File) (map[string]format.Schema, error) {
	var mu sync.Mutex
	schemas, suffix := map[string]format.Schema{}, source.Table.Suffix()
	return schemas, store.Each(ctx, files, func(ctx context.Context, f external.File) error {
		family := external.Family(f, suffix)
		mu.Lock()
		defer mu.Unlock()
		if _, taken := schemas[family]; taken {
			return nil
		}
		schemas[family] = nil
		mu.Unlock()
		schema, err := format.ReadSchema(f.In(ctx, source.Store, &external.Job{}), source.Table.Stored(), scan.ReadOptions())
		mu.Lock()
		schemas[family] = schema
		return external.Unreadable(ctx, err)
	})
}
