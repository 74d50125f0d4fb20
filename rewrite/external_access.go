package rewrite

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"sluice/credentials"
	"sluice/external/table"
)

// keysFor picks the keys for a URL: the session's own, else those of a grant.
func (r *Request) keysFor(url string, access credentials.Access) (credentials.Use, error) {
	switch keys := r.External.Keys; {
	case keys == nil:
		return r.Grants.ForURL(r.User, url, access)
	case keys.Missing != "":
		return credentials.Use{}, Refusef(Invalid, "this session has half a key: set %s too, or clear the other half", keys.Missing)
	default:
		return r.Grants.ForOwnKeys(r.User, url, keys.Endpoint, access)
	}
}

// openURL returns the keys for a location that a statement names by itself, and the location.
func (r *Request) openURL(url string, access credentials.Access) (credentials.Use, credentials.Place, error) {
	use, err := r.keysFor(url, access)
	if err != nil {
		return use, credentials.Place{}, err
	}
	place, err := r.Grants.PlaceOf(use)
	if err == nil && (strings.ContainsAny(place.Path, "{}") || strings.Contains(place.Path, "::")) {
		err = Refusef(Invalid, "the location %s holds { } or ::, which only s3() reads", place)
	}
	if err == nil {
		err = r.shield(use)
	}
	return use, place, err
}

// mayOpen returns the keys with which the user can reach a table's data.
func (r *Request) mayOpen(t *table.Table, access credentials.Access) (credentials.Use, error) {
	if t.MaxCompute != nil {
		return r.maxComputeUse(t)
	}
	place := t.Root()
	switch {
	case t.Shape() == table.Prefix:
		place = t.Place
	case t.Shape() == table.Object && access == credentials.Write: // its successor waits beside it
		place.Path = place.Path[:strings.LastIndexByte(place.Path, '/')+1]
	}
	use, err := r.keysFor(place.URL(), access)
	if _, refused := err.(*Refusal); err != nil && !refused { //nolint:errorlint // it is never wrapped
		err = fmt.Errorf("%w (by way of the external table %s)", err, t)
	}
	return use, err
}

// openTable is mayOpen for a statement that does reach the data.
func (r *Request) openTable(t *table.Table, access credentials.Access) (credentials.Use, error) {
	use, err := r.mayOpen(t, access)
	if err != nil {
		return use, err
	}
	// An admin who has put a policy on this table has said what its readers may see.
	if r.filters(t.Database, t.Name) {
		return use, nil
	}
	return use, r.shield(use)
}

// shield keeps a user from the data of an external table on which they are filtered, whichever backend has that table.
func (r *Request) shield(use credentials.Use) error {
	if r.External.Everywhere == nil || use.Form == credentials.Topics || use.Form == "" {
		return nil
	}
	holds := r.holds(use)
	for _, t := range r.External.Everywhere {
		if !holds(t) {
			continue
		}
		filtered := r.filters(t.Database, t.Name)
		if r.External.Find(t.Database, t.Name) != t {
			answer, err := r.fact(ExternalFact, FilteredOn+strings.Join([]string{t.Backend, t.Database, t.Name}, "\x00"))
			if err != nil {
				return err
			}
			filtered = answer != ""
		}
		if filtered {
			return Refusef(Denied, "user %s may read %s only through the external table %s, which has an access policy", r.User.Name, use.Location, t)
		}
	}
	return nil
}

// holds returns the test of whether a table has data that a use can reach.
func (r *Request) holds(use credentials.Use) func(*table.Table) bool {
	if use.IsTable() {
		_, remote := use.Table()
		return func(t *table.Table) bool {
			return t.MaxCompute != nil && strings.EqualFold(t.MaxCompute.Project, remote.Project) && strings.EqualFold(t.MaxCompute.Table, remote.Name)
		}
	}
	place, _ := r.Grants.PlaceOf(use) // a version of an object is at that object's place
	if wild := strings.IndexAny(place.Path, "*?{:"); wild >= 0 {
		place.Path = place.Path[:wild]
	}
	place.Path = doubleSlash.ReplaceAllString(place.Path, "/") // as a store on a file system reads it
	return func(t *table.Table) bool { return t.MaxCompute == nil && t.Root().Overlaps(place) }
}

var doubleSlash = regexp.MustCompile(`//+`)

// seen returns the tables whose definitions the user may see. A session's keys could be made up, so they count only
// where the store takes them. Unless the statement names the table, they are tried only at the store that they are for.
func (r *Request) seen(tables []*table.Table, named bool) ([]*table.Table, error) {
	var doubtful []string
	tables = slices.DeleteFunc(slices.Clone(tables), func(t *table.Table) bool {
		use, err := r.mayOpen(t, credentials.Read)
		if r.owns(t) || err != nil || use.Form != credentials.OwnObjects {
			return err != nil && !r.owns(t)
		}
		if usual, _ := r.keysFor(t.Root().String(), credentials.Read); !named && usual.Credential != use.Credential {
			return true
		}
		doubtful = append(doubtful, use.Credential, t.Database, t.Name)
		return false
	})
	if doubtful == nil {
		return tables, nil
	}
	need := Need{ExternalFact, KeysRefusedOn + strings.Join(doubtful, "\x00")}
	refused, known := r.Facts[need]
	if !known {
		return nil, need
	}
	return slices.DeleteFunc(tables, func(t *table.Table) bool {
		return slices.ContainsFunc(refused, func(row []string) bool { return row[0] == t.Database && row[1] == t.Name })
	}), nil
}

// owns reports whether the user may drop a table.
func (r *Request) owns(t *table.Table) bool { return r.User.IsAdmin() || t.Creator == r.User.Name }
