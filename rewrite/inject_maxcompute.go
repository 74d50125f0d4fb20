package rewrite

import (
	"cmp"
	"slices"
	"strings"

	"sluice/credentials"
	"sluice/sqltext"
)

// maxComputeNames are the arguments that may stand beside Sluice's keys.
var maxComputeNames = slices.Concat(maxComputePlace, maxComputeKeys, maxComputeOptions, []string{"partition", "endpoint_mode"})

// injectMaxCompute writes keys into the definition of a table of ApsaraDB's own engine.
func (a *analysis) injectMaxCompute(i int) error {
	if !a.InlineKeys { // the backend would log any keys, and then say that it has no such engine
		return Refusef(Unsupported, "%s() makes an external table, which takes a plain CREATE TABLE", a.value(i))
	}
	c, err := a.readMaxCompute(a.value(i), a.arguments(i))
	if err != nil {
		return err
	}
	given, blank := c.keys(a)
	if id, ok := c.args["access_key_id"]; ok && a.isBlank(id) && blank < given {
		return Refusef(Invalid, "the key's id is left out but its secret is not; give both or neither")
	} else if blank < given {
		return nil
	}
	in, err := a.injection(i, asEngine)
	if err != nil {
		return err
	}
	endpoint, t, err := c.place(a)
	if err == nil {
		in.Use, err = a.forTable(endpoint, t, c.routed, in.Access)
	}
	switch {
	case err != nil && c.collection && given == 0:
		return nil // the user's collection has keys of its own
	case err != nil:
		return err
	case !a.defines("TABLE"):
		return Refusef(Unsupported, "Sluice supplies the keys of %s() to a table only", a.value(i))
	}
	if err := cmp.Or(c.checkNames(), a.shield(in.Use)); err != nil {
		return err
	}
	a.placeMaxCompute(i, c, in)
	return nil
}

func (c maxComputeCall) checkNames() error {
	for name := range c.args {
		if !slices.Contains(maxComputeNames, name) {
			return Refusef(Invalid, "MaxCompute() has no argument %.100s; it has %s", name, strings.Join(maxComputeNames, ", "))
		}
	}
	return nil
}

// placeMaxCompute spells out the place that was granted, and puts the injection where the keys go.
func (a *analysis) placeMaxCompute(i int, c maxComputeCall, in Injection) {
	endpoint, t := in.Use.Table()
	a.plan.Edits = append(a.plan.Edits, a.replace(span{i, i + 1}, maxComputeEngines[strings.ToLower(a.value(i))]))
	for n, value := range []string{endpoint, t.Project, t.Name} {
		a.plan.Edits = append(a.plan.Edits, a.replace(c.args[maxComputePlace[n]], sqltext.ClickHouse.Quote(value)))
	}
	before, hasPartition := c.args["partition"]
	if in.before = ", "; c.collection {
		before, in.Use.Form = c.args["table"], credentials.NamedTables
	} else if !hasPartition {
		before, in.before = c.args["table"], ", '', "
	}
	for _, name := range maxComputeKeys {
		if s, given := c.args[name]; given && c.collection {
			a.dropArgument(span{s.from - 2, s.to})
		} else if given {
			a.dropArgument(s)
		}
	}
	in.Pos = a.at(before.to - 1).End()
	in.End = in.Pos
	a.plan.Injections = append(a.plan.Injections, in)
}

// holdsTable reports whether the definition is of a table of that engine, on a use's table.
func (d Definition) holdsTable(use credentials.Use) bool {
	endpoint, t := use.Table()
	has := func(value string) bool { return strings.Contains(d.Text, sqltext.ClickHouse.Quote(value)) }
	return strings.Contains(d.Text, "MaxCompute") && has(endpoint) && has(t.Project) && has(t.Name)
}
