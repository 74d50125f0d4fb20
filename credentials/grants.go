package credentials

import (
	"errors"
	"fmt"
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"

	"sluice/config"
)

// Access is a direction. Writing includes reading.
type Access string

// The directions.
const (
	Read  Access = "read"
	Write Access = "write"
)

// A Form is the kind of thing that needs a credential.
type Form string

// The forms.
const (
	Objects Form = "objects" // a function or table on a store
	Topics  Form = "topics"  // a Kafka table
	Tables  Form = "tables"  // a MaxCompute table
	// NamedTables is a MaxCompute table whose definition takes its keys as name = value.
	NamedTables Form = "named tables"
)

// A Use is a credential bound to one location. It holds no secret.
type Use struct {
	// Credential is empty for a Kafka table that needs only OffsetReset.
	Credential string
	Form       Form
	// Location is a URL, or a list of topics.
	Location           string
	Group, OffsetReset string
}

// Grants are the credentials of a configuration, in order of name.
type Grants []*config.Credential

// NewGrants returns those of c.
func NewGrants(c *config.Config) Grants {
	return slices.SortedFunc(maps.Values(c.Credentials), func(a, b *config.Credential) int { return strings.Compare(a.Name, b.Name) })
}

// Named returns a credential, or nil.
func (g Grants) Named(name string) *config.Credential {
	if i := slices.IndexFunc(g, func(c *config.Credential) bool { return c.Name == name }); i >= 0 {
		return g[i]
	}
	return nil
}

// Granted returns what a credential lets the user reach in a direction.
func Granted(c *config.Credential, user *config.User, access Access) []string {
	var targets []string
	for _, grant := range c.Grants {
		if slices.ContainsFunc(grant.To, user.Is) {
			targets = append(targets, targetsOf(grant, access)...)
		}
	}
	return targets
}

func targetsOf(grant config.Grant, access Access) []string {
	if access == Write {
		return grant.Write
	}
	return slices.Concat(grant.Read, grant.Write)
}

var (
	errNoGrant = errors.New("no grant covers it")
	// A secret key often has a slash in it.
	userInfo = regexp.MustCompile(`//([^/:@]*:.*|[^/]*)@`)
)

func denial(user *config.User, access Access, location string, reason error) error {
	// A user's own password or signature must not reach the log by way of this message.
	location = userInfo.ReplaceAllString(location, "//[HIDDEN]@")
	if before, query, found := strings.Cut(location, "?"); found && strings.Contains(query, "=") {
		location = before + "?[HIDDEN]"
	}
	return fmt.Errorf("user %s may not %s %.2000s: %w", user.Name, access, location, reason)
}

// ForURL picks the credential whose grant to the user covers a URL by the longest prefix.
func (g Grants) ForURL(user *config.User, text string, access Access) (Use, error) {
	var best Use
	longest, reason, tie := 0, errOtherStore, ""
	for _, c := range g {
		if c.Type != config.S3 {
			continue
		}
		l, length, err := coverage(c, user, text, access)
		switch use := (Use{Credential: c.Name, Form: Objects, Location: l.url(c.Endpoint)}); {
		case err != nil && !errors.Is(err, errOtherStore):
			reason = err
		case length > longest:
			best, longest, tie = use, length, ""
		case length > 0 && length == longest && use.Location != best.Location:
			tie = c.Name
		}
	}
	switch {
	case longest == 0:
		return Use{}, denial(user, access, text, reason)
	case tie != "":
		return Use{}, denial(user, access, text, fmt.Errorf("both %s and %s have that bucket; write the URL with its host", best.Credential, tie))
	}
	return best, nil
}

// coverage returns the length of the granted prefix that covers a URL. If a
// glob needs several, it is that of the shortest.
func coverage(c *config.Credential, user *config.User, text string, access Access) (location, int, error) {
	l, err := parseLocation(text, c.Endpoint)
	if err != nil {
		return l, 0, err
	}
	names, err := expand(l.path)
	if err != nil {
		return l, 0, err
	}
	prefixes, shortest := Granted(c, user, access), len(l.path)
	for _, name := range names {
		longest := 0
		for _, prefix := range prefixes {
			if covers(prefix, name) {
				longest = max(longest, len(strings.TrimSuffix(prefix, "/")))
			}
		}
		if shortest = min(shortest, longest); shortest == 0 {
			return l, 0, errNoGrant
		}
	}
	return l, shortest, nil
}

// ForTopics picks the credential that names all the brokers and grants the user
// all the topics. Brokers that no credential names get none, and no error.
func (g Grants) ForTopics(user *config.User, brokers []string, use Use, access Access) (Use, error) {
	var denied error
	for _, c := range g {
		stranger := func(broker string) bool {
			return !slices.ContainsFunc(c.Brokers, func(known string) bool { return strings.EqualFold(known, broker) })
		}
		if c.Type == config.Kafka && len(brokers) > 0 && !slices.ContainsFunc(brokers, stranger) {
			use.Credential = c.Name
			if denied = g.Allow(user, use, access); denied == nil {
				return use, nil
			}
		}
	}
	return Use{Form: Topics, OffsetReset: use.OffsetReset}, denied
}

// Allow checks a use, which another user may have set up, against this user's grants.
func (g Grants) Allow(user *config.User, use Use, access Access) error {
	c := g.Named(use.Credential)
	switch {
	case use.Credential == "":
		return nil
	case c == nil:
		return denial(user, access, use.Location, fmt.Errorf("the credential %s is no longer configured", use.Credential))
	case use.IsTable():
		return allowTable(c, user, use, access)
	case use.Form != Topics:
		if _, _, err := coverage(c, user, use.Location, access); err != nil {
			return denial(user, access, use.Location, err)
		}
		return nil
	}
	for topic := range strings.SplitSeq(use.Location, ",") {
		if err := allowTopic(c, user, topic, use.Group, access); err != nil {
			return denial(user, access, "topic "+topic, err)
		}
	}
	return nil
}

// plainName keeps out patterns and macros, which the backend would expand.
var plainName = regexp.MustCompile(`^[\w.-]+$`)

func allowTopic(c *config.Credential, user *config.User, topic, group string, access Access) error {
	matches := func(patterns []string, name string) bool {
		return plainName.MatchString(name) && slices.ContainsFunc(patterns, func(pattern string) bool {
			ok, _ := path.Match(pattern, name)
			return ok
		})
	}
	reason := errNoGrant
	for _, grant := range c.Grants {
		if slices.ContainsFunc(grant.To, user.Is) && matches(targetsOf(grant, access), topic) {
			if len(grant.Groups) == 0 || matches(grant.Groups, group) {
				return nil
			}
			reason = fmt.Errorf("the grant does not list the consumer group %q", group)
		}
	}
	return reason
}

// Serves reports whether a use made earlier still points at its credential's service.
func (g Grants) Serves(use Use) bool {
	c := g.Named(use.Credential)
	if c == nil || c.Secret == nil || use.Form == Topics {
		return use.Credential == "" || c != nil && c.Type == config.Kafka && use.Form == Topics
	}
	if use.IsTable() {
		endpoint, _ := use.Table()
		return namesMaxCompute(c, endpoint)
	}
	_, err := parseLocation(use.Location, c.Endpoint)
	return c.Type == config.S3 && err == nil
}
