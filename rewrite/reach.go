package rewrite

import (
	"fmt"
	"maps"
	"slices"

	"sluice/credentials"
)

// checkReach holds a statement that reaches Sluice's keys through a stored
// definition to the grants of the user who runs it.
func (a *analysis) checkReach() error {
	if a.Snapshot == nil {
		return nil
	}
	verb := a.at(0)
	a.functions = a.Snapshot.functions
	// These read no rows, unless a condition in them does.
	describes := verb.IsAny("SHOW", "DESCRIBE", "DESC", "EXISTS", "DROP", "DETACH", "USE", "GRANT", "REVOKE") && !a.has("(", "WHERE", "PARALLEL")
	reached, query, redefines := map[string]bool{}, len(a.list), false
	if a.defines("TABLE") {
		query = a.query()
	}
	for _, m := range a.allMentions() {
		for _, g := range a.Snapshot.find(m) {
			collections := maps.Clone(g.collections)
			if a.access(m.at) == credentials.Write && !verb.IsAny("ALTER", "TRUNCATE", "DELETE", "UPDATE", "OPTIMIZE") {
				maps.Copy(collections, g.feeds)
			}
			err := a.checkWithheld(g)
			if err == nil && !describes {
				err = a.checkGuard(m, g, collections)
			}
			// The database is worth asking for only if it changes the outcome.
			if m.database == "" && g.database != anyName && err != nil {
				if current, need := a.fact(CurrentDatabase, ""); need != nil {
					return need
				} else if current != g.database {
					continue
				}
			}
			if err != nil {
				return err
			}
			maps.Copy(reached, collections)
			redefines = redefines || m.at < query
		}
	}
	if len(reached) > 0 && a.isParallel() {
		return errParallel
	}
	a.plan.Reaches = slices.Sorted(maps.Keys(reached))
	if verb.IsAny("ATTACH", "UNDROP", "RESTORE", "RENAME", "EXCHANGE") ||
		redefines && verb.IsAny("CREATE", "REPLACE", "ALTER", "DROP", "DETACH") {
		a.plan.Effects |= ChangesDefinitions
	}
	if verb.Is("DETACH") {
		a.plan.Effects |= Detaches
	}
	return nil
}

func (a *analysis) allMentions() []mention {
	all := a.mentions(func(i int) string {
		if !a.isParameter(i) || !a.at(i+3).Is("Identifier") {
			return a.plainName(i)
		}
		if value, ok := a.parameter(i); ok {
			return value
		}
		return anyName
	})
	// What is done to a database is done to its tables.
	if a.at(1).IsAny("DATABASE", "ALL", "TABLES") && a.at(0).IsAny("TRUNCATE", "DETACH", "DROP") {
		for _, m := range slices.Clone(all) {
			all = append(all, mention{at: m.at, database: m.name, name: anyName})
		}
	}
	return append(all, hiddenMentions(a.hiddenSQL())...)
}

func (a *analysis) checkGuard(m mention, g *guard, collections map[string]bool) error {
	copies := a.defines("TABLE") && m.at < a.query() && m.at > a.find(0, "AS") && a.find(0, "ENGINE") == len(a.list)
	for _, collection := range slices.Sorted(maps.Keys(collections)) {
		use := a.Snapshot.uses[collection]
		if err := a.Grants.Allow(a.User, use, a.access(m.at)); err != nil {
			return fmt.Errorf("%w (by way of %s)", err, g)
		}
		// A table's own settings and partition key outrank its collection.
		if copies && a.find(m.at, "SETTINGS", "PARTITION") < len(a.list) || use.Form == credentials.Topics && a.at(0).Is("ALTER") && a.has("SETTING") {
			return fmt.Errorf("user %s may not give %s, or a copy of it, other settings: it uses Sluice's keys; create a table with its own ENGINE", a.User.Name, g)
		}
	}
	return nil
}
