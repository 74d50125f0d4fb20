package external

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"
	"time"

	"sluice/credentials"
	"sluice/external/store"
	"sluice/external/table"
)

// Perform waits for the write's turn, has fill make the objects, and commits them. After an error the table is as it was.
func (j *Journal) Perform(ctx context.Context, job *Job, w *Write, fill func(context.Context, *Output) error) (Result, error) {
	intent := Intent{Place: w.Table.Root().Join(w.Table.Folder(w.Static)), Backend: w.Backend}
	if w.Use.Form != credentials.OwnObjects {
		intent.Credential = w.Use.Credential
	}
	named := w.named()
	if intent.Folder = intent.Place.Path; named != "" {
		intent.Place.Path, intent.Folder = named, named
	}
	// A name with the job's id in it is no one else's, and so needs no stand-in.
	if named != "" && !strings.Contains(named, job.ID) {
		intent.Named = named
		intent.Folder, _ = path.Split(named)
	}
	writer, err := j.begin(ctx, job.ID, intent, w.Store)
	if err != nil {
		return Result{}, err
	}
	out := &Output{Write: w, Job: job, Staging: writer.staging(), only: named, suffix: w.Table.Suffix(), folders: map[string]bool{}}
	if intent.Named != "" {
		out.only = out.Staging + path.Base(named)
	}
	held, stop := writer.hold(ctx)
	result, err := writer.prepare(held, out, fill)
	err = cmp.Or(err, context.Cause(held))
	stop()
	pending, err := writer.conclude(ctx, err)
	if pending != nil {
		result.Warnings = append(result.Warnings, fmt.Sprintf("the write is committed, but until Sluice has tidied up, readers that go around it see the old objects: %v", pending))
	}
	return result, err
}

// prepare does all that comes before the decision.
func (w *writer) prepare(ctx context.Context, out *Output, fill func(context.Context, *Output) error) (r Result, err error) {
	if skip, err := w.checkTarget(ctx, out); skip || err != nil {
		w.Named = ""
		return Result{Warnings: []string{"the partition " + out.Table.Folder(out.Static) + " has data, so nothing was written"}}, err
	}
	if err := fill(ctx, out); err != nil {
		return r, err
	}
	if w.Rows = out.Job.Rows.Load(); w.Rows == 0 {
		if err := w.writeNothing(ctx, out); err != nil {
			return r, err
		}
	}
	switch r.Added = len(out.paths); {
	case w.Named != "":
		staged, err := w.store.Find(ctx, out.only)
		if err != nil || len(staged) == 0 {
			return r, cmp.Or(err, errors.New("the object that was written is not in the store"))
		}
		if w.Staged, w.Size = out.only, staged[0].Size; w.Overwrites {
			r.Removed = 1
		}
	case !out.Overwrite:
	case w.Rows == 0 && out.Table.Partitions > 0:
		if len(out.Static) > 0 {
			r.Warnings = []string{"the SELECT gave no rows, so the partition " + out.Table.Folder(out.Static) + " was kept as it is"}
		}
	default:
		if err = w.findReplaced(ctx, out); err == nil && w.Credential == "" {
			err = w.checkMayDelete(ctx)
		}
		r.Removed = len(w.Replaced)
	}
	return r, err
}

// checkTarget looks at what is there already, and reports whether the write is to be skipped.
func (w *writer) checkTarget(ctx context.Context, out *Output) (skip bool, err error) {
	t := out.Table
	if root := t.Root().Path; !out.Exact && t.Shape() == table.Folder && root != t.Place.Path && strings.Contains(t.Place.Path, "/") {
		if same, err := w.store.Find(ctx, t.Place.Path); err != nil || len(same) > 0 {
			return false, cmp.Or(err, BadData("%s is one object; define the table on its folder, and write with OUTPUT_FILENAME", t.Place))
		}
	}
	if out.IfAbsent {
		snapshot, err := w.Read(ctx, t.Root(), func(ctx context.Context) ([]store.Object, error) { return w.store.List(ctx, t.Root().Path) })
		if err != nil {
			return false, err
		}
		snapshot.Release()
		for _, file := range snapshot.Files {
			if folder, ok := folderOf(t, file.Name); ok && folder == t.Folder(out.Static) {
				return true, nil
			}
		}
	}
	if w.Named != "" {
		same, err := w.store.Find(ctx, w.Named)
		if w.Overwrites = len(same) > 0; w.Overwrites && !out.Overwrite {
			err = BadData("s3://%s exists; use INSERT OVERWRITE to replace it", w.Named)
		}
		return false, err
	}
	return false, nil
}

// writeNothing leaves an empty object if one was named, and else none, whatever the engine has made of no rows.
func (w *writer) writeNothing(ctx context.Context, out *Output) error {
	if out.IfEmpty != nil {
		return out.IfEmpty
	}
	if paths := out.paths; out.only == "" {
		out.paths = nil
		return w.store.Delete(ctx, paths)
	}
	out.paths = []string{out.only}
	file, err := out.create(ctx, out.only)
	if err != nil {
		return err
	}
	return file.Close()
}

// findReplaced lists the data objects of others in the partitions that have got rows.
func (w *writer) findReplaced(ctx context.Context, out *Output) error {
	// Another writer may have spelt a partition's value in another way, so the whole table is listed.
	objects, err := w.store.List(ctx, out.Table.Root().Path)
	for _, o := range objects {
		if folder, ok := folderOf(out.Table, o.Path); ok && !w.owns(o.Path) && (out.Table.Partitions == 0 || out.folders[folder]) {
			if w.Replaced = append(w.Replaced, o.Path); usedOnce.MatchString(o.Path) && time.Since(o.Modified) < w.UploadDelay {
				w.Recent = append(w.Recent, o.Path)
			}
		}
	}
	return err
}

// checkMayDelete tries a session's own keys on a name that no object has, in each folder that is to lose some. No grant vouches
// for those keys, and the decision alone would hide the objects, and have the next writer delete them with its own.
func (w *writer) checkMayDelete(ctx context.Context) error {
	unused := map[string]bool{}
	for _, replaced := range w.Replaced {
		folder, _ := path.Split(replaced)
		unused[folder+"_sluice-"+w.ID] = true
	}
	if err := w.store.Delete(ctx, slices.Collect(maps.Keys(unused))); err != nil {
		return fmt.Errorf("an overwrite needs keys that may delete objects, so nothing was changed: %w", err)
	}
	return nil
}

// usedOnce matches the names that NewPath makes, which no later object has.
var usedOnce = regexp.MustCompile(`/part-\w+-\d{5,}-[0-9a-f]{8}\.[\w.]+$`)

// folderOf returns the identity of the partition that an object is data of.
func folderOf(t *table.Table, path string) (string, bool) {
	path = strings.TrimPrefix(path, t.Root().Path)
	values, err := t.PartitionOf(path)
	return t.Folder(values), err == nil && table.IsData(path)
}
