package rewrite

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"sluice/credentials"
)

// A storeCall is the arguments of a member of the S3 family, by meaning.
type storeCall struct {
	url span
	// keys are the arguments that hold keys, by position or by name, and options
	// the ones by position that follow them.
	keys, options []span
	// named are the other name = value arguments, and extras headers(...) and its like.
	named, extras []span
	// own means that the user brings keys, asks for none, or names a collection of their own.
	own bool
}

var (
	keyNames    = []string{"access_key_id", "secret_access_key", "session_token"}
	optionNames = append([]string{"compression", "storage_class_name"}, functionOptions...)
)

// readStoreCall tells keys from options as ClickHouse does: by their number,
// and by whether the argument in a given place is the name of a format.
func (a *analysis) readStoreCall(i int, s signature, r role) (c storeCall, err error) {
	var positional []span
	args := a.arguments(i)
	for _, arg := range args[min(s.shift, len(args)):] {
		switch name := a.value(arg.from); {
		case a.at(arg.from).Is("SETTINGS"):
			return a.sortPositional(c, positional, r)
		case a.isNamed(arg) && slices.Contains(keyNames, name):
			c.keys, c.own = append(c.keys, arg), c.own || !a.isBlank(arg.value())
		case a.isNamed(arg):
			c.named, c.own = append(c.named, arg), c.own || name == "no_sign_request" && a.at(arg.from+2).Text == "1"
		case a.isCall(arg.from) && (name == "headers" || name == "extra_credentials"):
			c.extras = append(c.extras, arg)
		default:
			positional = append(positional, arg)
		}
	}
	return a.sortPositional(c, positional, r)
}

func (a *analysis) sortPositional(c storeCall, args []span, r role) (storeCall, error) {
	if len(args) == 0 {
		return c, nil
	}
	c.url, c.options = args[0], args[1:]
	if len(args) == 1 {
		c.own = c.own || c.url.size() == 1 && a.at(c.url.from).IsName() && !a.isAlias(c.url.from)
		return c, nil
	}
	first, readable := a.word(args[1])
	switch {
	case strings.EqualFold(first, "NOSIGN") && !a.isAlias(args[1].from):
		c.own = true
		return c, nil
	case r == asBackup && len(args) == 2: // a collection and a path
		c.own = a.at(c.url.from).IsName()
		return c, nil
	case len(args) == 2:
		return c, nil
	case !readable || a.isAlias(args[1].from):
		return c, Refusef(Invalid, "the argument after the URL is computed, so Sluice cannot tell a key from a format; write it as a string or a parameter")
	case !a.isBlank(args[1]):
		format, err := a.isFormat(first)
		c.own = c.own || !format
		return c, err
	}
	c.keys, c.options, c.own = append(c.keys, args[1:3]...), args[3:], c.own || !a.isBlank(args[2])
	if len(args) > 3 && a.isBlank(args[3]) {
		c.keys, c.options = append(c.keys, args[3]), args[4:]
	}
	if c.own {
		return c, Refusef(Invalid, "the key's id is left out but its secret is not; give both or neither")
	}
	return c, nil
}

// isAlias reports whether the statement gives the name at i to an expression.
func (t *tokens) isAlias(i int) bool {
	for n := 0; t.at(i).IsName() && n < len(t.list); n++ {
		if t.at(n).Is("AS") && t.value(n+1) == t.value(i) {
			return true
		}
	}
	return false
}

func (a *analysis) injectStore(i int, s signature, r role) error {
	if r == asEngine && a.value(i) != s.engine {
		a.plan.Edits = append(a.plan.Edits, a.replace(span{i, i + 1}, s.engine))
	}
	c, err := a.readStoreCall(i, s, r)
	if err != nil || c.own {
		return err
	}
	if a.defines("DATABASE") {
		return Refusef(Unsupported, "Sluice supplies no keys to a database, because ClickHouse shows a database's keys in its definition; use s3() or tables")
	}
	in, err := a.injection(i, r)
	if err != nil {
		return err
	}
	if r == asEngine && a.engineWrites(i, s) {
		in.Access = credentials.Write
	}
	location, ok := a.literal(c.url)
	if !ok {
		return fmt.Errorf("user %s may not %s with %s(): its location is computed or missing, and Sluice supplies keys "+
			"only for a string, or a parameter that comes with the query", a.User.Name, in.Access, a.value(i))
	}
	if in.Stored { // it outlasts the session, and so its keys
		in.Use, err = a.Grants.ForURL(a.User, location, in.Access)
	} else {
		in.Use, err = a.keysFor(location, in.Access)
	}
	if err = cmp.Or(err, a.shield(in.Use)); err != nil {
		return err
	}
	for _, arg := range slices.Concat(c.extras, c.named) {
		if name := a.value(arg.from); !slices.Contains(optionNames, name) {
			return fmt.Errorf("user %s may not %s %s with %s: Sluice supplies no keys beside it", a.User.Name, in.Access, in.Use.Location, name)
		}
	}
	if r == asBackup || s.lake { // these reach all that is under the location
		folder := in.Use
		folder.Location = strings.TrimSuffix(folder.Location, "/") + "/*"
		if err := a.Grants.Allow(a.User, folder, in.Access); err != nil && folder.Form != credentials.OwnObjects {
			return err
		}
	} else if err := a.guardPartitions(i, in, r); err != nil {
		return err
	}
	return a.placeStore(i, c, in, r)
}

// placeStore puts the injection in the place of the URL and keys, and fits the other arguments to it.
func (a *analysis) placeStore(i int, c storeCall, in Injection, r role) error {
	for _, key := range c.keys {
		a.dropArgument(key)
	}
	// After inline keys, ClickHouse would send a misspelt format to the store as a token.
	if a.InlineKeys && len(c.options) > 0 {
		format, given := a.word(c.options[0])
		if known, err := a.isFormat(format); err != nil {
			return err
		} else if given && !known {
			return Refusef(Invalid, "the backend has no format %s", format)
		}
	}
	names := engineOptions
	if r == asFunction && !slices.ContainsFunc(c.named, func(arg span) bool { return a.value(arg.from) == "structure" }) {
		names = functionOptions
	}
	// ClickHouse evaluates each named argument as an expression, which adds 5% to
	// a small query. In a collection that serves only this call they cost nothing.
	for !a.InlineKeys && !in.Stored && len(c.options) > 0 && len(in.Options) < len(names) {
		value, ok := a.literal(c.options[0])
		if !ok {
			break
		}
		a.dropArgument(c.options[0])
		in.Options, c.options = append(in.Options, credentials.Setting{Name: names[len(in.Options)], Value: value}), c.options[1:]
	}
	if a.addInjection(in, c.url); a.InlineKeys {
		return nil
	}
	return a.nameArguments(i, c.options, names[len(in.Options):])
}

// engineWrites reports whether a table changes its location without any INSERT:
// a table format with columns is created there, and a queue may remove what it has read.
func (a *analysis) engineWrites(i int, s signature) bool {
	return s.lake && a.find(0, "(") < i || slices.ContainsFunc(a.settings(a.find(i, "SETTINGS")), func(setting span) bool {
		return strings.Contains(a.value(setting.from), "after_processing") && a.value(setting.from+2) != "keep"
	})
}
