package external

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"

	"sluice/catalog"
	"sluice/credentials"
	"sluice/external/store"
)

// A File is an object that holds data.
type File struct {
	store.Object
	// Name is its path in the layout. It differs from Path while the object is being renamed.
	Name string
}

// A Snapshot is the files at a location at one moment. Overwrites wait for its release before they delete any.
type Snapshot struct {
	Files   []File
	Release func()
}

// A Lister lists the objects of a location.
type Lister func(context.Context) ([]store.Object, error)

var errOvertaken = errors.New("an overwrite could not wait for the listing")

// Read takes a snapshot of what list finds under a place.
func (j *Journal) Read(ctx context.Context, place credentials.Place, list Lister) (s *Snapshot, err error) {
	for range 3 {
		if s, err = j.read(ctx, place, list); !errors.Is(err, errOvertaken) && !errors.Is(err, catalog.ErrFenced) {
			return s, err
		}
	}
	return nil, fmt.Errorf("cannot take a snapshot of %s: %w", place, err)
}

func (j *Journal) read(ctx context.Context, place credentials.Place, list Lister) (_ *Snapshot, err error) {
	id := newID()
	_, stop := keep(context.WithoutCancel(ctx), func(ctx context.Context) error { return j.Ledger.HoldRead(ctx, j.Holder, id, lease) })
	s := &Snapshot{Release: sync.OnceFunc(func() {
		stop()
		ctx, cancel := afterwards(ctx)
		defer cancel()
		_ = j.Ledger.EndRead(ctx, id) // else it lapses
	})}
	defer func() {
		if err != nil {
			s.Release()
		}
	}()
	tick, err := j.Ledger.BeginRead(ctx, j.Holder, id, place.URL(), lease)
	if err != nil {
		return nil, err
	}
	objects, err := list(ctx)
	if err != nil {
		return nil, err
	}
	writes, err := j.Ledger.WritesAt(ctx, j.Holder, id, place.URL())
	if err != nil {
		return nil, err
	}
	s.Files, err = visible(objects, writes, tick, place.Path)
	return s, err
}

// visible returns the files under a prefix that a reader sees who began at a tick.
func visible(objects []store.Object, writes []catalog.Write, tick int64, prefix string) ([]File, error) {
	var unseen []*entry
	hidden, renamed := map[string]bool{}, map[string]*entry{}
	hide := func(paths []string) {
		for _, path := range paths {
			hidden[path] = true
		}
	}
	for _, w := range writes {
		e, err := decode(w)
		switch {
		case err != nil:
			return nil, err
		case e.Decided == 0:
			unseen = append(unseen, e)
		case e.Decided > tick && e.State != catalog.Decided && (len(e.Replaced) > 0 || e.Overwrites):
			return nil, errOvertaken
		case e.Decided > tick:
			if unseen = append(unseen, e); !e.Overwrites {
				hidden[e.Named] = true
			}
		case e.Staged != "" && (e.Published == 0 || e.Published > tick) && strings.HasPrefix(e.Named, prefix):
			renamed[e.Named] = e
		case e.Holds() || e.Changed > tick:
			hide(e.Replaced)
		default:
			hide(e.Recent)
		}
	}
	var files []File
	for _, o := range objects {
		if !hidden[o.Path] && renamed[o.Path] == nil && !slices.ContainsFunc(unseen, func(e *entry) bool { return e.owns(o.Path) }) {
			files = append(files, File{o, o.Path})
		}
	}
	for name, e := range renamed {
		files = append(files, File{store.Object{Path: e.Staged, Size: e.Size}, name})
	}
	slices.SortFunc(files, func(a, b File) int { return strings.Compare(a.Name, b.Name) })
	return files, nil
}
