package rewrite

import (
	"regexp"
	"slices"
	"strings"

	"sluice/external/table"
	"sluice/sqltext"
)

const hidden = "[HIDDEN]"

var (
	// secretName matches the settings, named arguments and dictionary keys whose values are secret.
	secretName = regexp.MustCompile(`(?i)password|secret|token|credential|account_key|connection_(string|settings)|external_id|` +
		`role_session_name|auth_header|datasource|^param_|^(aws|storage_aws)_access_key_id$|^rabbitmq_address$`)
	// harmlessParameter matches the session's parameters that are not.
	harmlessParameter = regexp.MustCompile(`(?i)^aws_(id|region|endpoint)$`)
	// These match what is secret in a URL or a connection string.
	urlPassword     = regexp.MustCompile(`(//[^/:@]*:)\S*@`)
	secretParameter = regexp.MustCompile(`(?i)((?:^|[?&;])(?:AWSAccessKeyId|Signature|GoogleAccessId|X-Amz-[\w-]+|X-Goog-[\w-]+|` +
		`sig|\w*token|AccountKey|SharedAccessSignature|password|pwd)=)[^&;]*`)
	// secretComment matches a comment that may hold a statement with keys, as scripts often do.
	secretComment = regexp.MustCompile(`(?i)['"]|password|secret|token|key|auth`)
	// secretProperty matches what is secret in TABLE_PROPERTIES.
	secretProperty = regexp.MustCompile(`(?is)("[^"]*(?:key|secret|token|password)[^"]*"\s*:\s*)(?:"(?:[^"\\]|\\.)*"|[^,}]*)`)
)

// Mask returns a statement with the secrets that its author wrote in it hidden.
// It is for all that Sluice records or prints. When in doubt it hides.
func Mask(text string, dialect sqltext.Dialect) (masked string) {
	defer func() {
		if tooComplex(recover()) {
			masked = hidden
		}
	}()
	return mask(text, sqltext.Mode{Dialect: dialect, Version: 99_99_99, Session: sqltext.NewSession("", "utf8mb4")}, 0)
}

func mask(text string, mode sqltext.Mode, depth int) string {
	t := tokenize(text, mode)
	m := masker{tokens: t, aliases: map[string]bool{}}
	if key := t.strayKey(); key >= 0 && !t.at(key).Is("AWS_SET_CONFIG") { // without quotes, a key is any number of tokens
		if key++; t.at(key).Is("=") {
			key++
		}
		m.hide(span{key, len(t.list)})
	}
	m.hideComments()
	for i := range t.list {
		m.inspect(i)
	}
	for i, token := range t.list {
		switch {
		case token.Kind == sqltext.Unclosed, token.Kind == sqltext.Unsure, t.full() && i == len(t.list)-1:
			m.edits = append(m.edits, sqltext.Edit{Pos: token.Pos, End: len(text), Text: hidden})
		case token.Kind != sqltext.String:
		case t.at(i+1).Is("AS") && m.aliases[t.value(i+2)]:
			m.hide(span{i, i + 1})
		default:
			value := t.value(i)
			masked := secretParameter.ReplaceAllString(urlPassword.ReplaceAllString(value, "${1}"+hidden+"@"), "${1}"+hidden)
			if t.at(i-1).Is("TABLE_PROPERTIES") || t.at(i-2).Is("TABLE_PROPERTIES") {
				masked = maskProperties(masked)
			} else if depth < maxCarriers && strings.ContainsAny(value, `'"`) { // it may be a statement itself
				if inner := tokenize(masked, mode); inner.at(len(inner.list)-1).Kind != sqltext.Unclosed {
					masked = mask(masked, mode, depth+1)
				}
			}
			if masked != value {
				m.edits = append(m.edits, t.replace(span{i, i + 1}, sqltext.ClickHouse.Quote(masked)))
			}
		}
	}
	return sqltext.Splice(text, m.edits)
}

// maskProperties hides them all unless it is sure to have read every name.
func maskProperties(text string) string {
	if _, err := table.ParseProperties(text); err != nil || strings.Contains(text, `\u`) {
		return hidden
	}
	return secretProperty.ReplaceAllString(text, `${1}"`+hidden+`"`)
}

type masker struct {
	*tokens
	edits []sqltext.Edit
	// aliases are the names that stood where a secret does.
	aliases map[string]bool
}

func (m *masker) hide(s span) {
	if s.size() == 1 && m.at(s.from).IsName() {
		m.aliases[m.value(s.from)] = true
	}
	if s.size() > 0 && s.from < len(m.list) {
		m.edits = append(m.edits, m.replace(span{s.from, min(s.to, len(m.list))}, "'"+hidden+"'"))
	}
}

func (m *masker) hideComments() {
	for i, from := 0, 0; i <= len(m.list); i++ {
		if to := m.at(i).Pos; to > from+1 && secretComment.MatchString(m.text[from:to]) {
			m.edits = append(m.edits, sqltext.Edit{Pos: from, End: to, Text: " /* " + hidden + " */ "})
		}
		from = m.at(i).End()
	}
}

// inspect hides what the token at i marks as secret.
func (m *masker) inspect(i int) {
	switch token := m.at(i); {
	case !token.IsName():
	case token.Is("IDENTIFIED"), token.Is("PASSWORD") && m.at(i-1).Is("SET"), m.match(i-1, "NAMED", "COLLECTION"):
		for n := i; n < len(m.list); n++ {
			if m.at(n).Kind == sqltext.String && !m.at(n-1).IsAny("@", "FOR") && !m.at(n+1).Is("@") {
				m.hide(span{n, n + 1})
			}
		}
	case m.match(i, "ALTER", "SESSION"): // it may be too mistyped to tell names from values
		for i += 2; m.at(i).IsAny("SET", "CLEAR", "UDPARAMETER", "PARAMETER", "FOR", "awslib", "ALL"); {
			i++
		}
		if m.at(i+1).Is("=") && strings.HasPrefix(strings.ToLower(m.value(i)), "aws") {
			i += 2
		}
		m.hide(span{i, len(m.list)})
	case token.Is("TBLPROPERTIES") && m.isCall(i):
		for _, property := range m.arguments(i) {
			if secretProperty.MatchString(`"` + m.value(property.from) + `":`) {
				m.hide(span{min(property.from+2, property.to-1), property.to})
			}
		}
	case m.match(i, "TABLE_PROPERTIES", "=") && m.at(i+2).IsName(): // a prepared statement's parameter, in hexadecimal
		m.hide(span{i + 2, len(m.list)})
	case token.Is("AWS_SET_CONFIG") && m.isCall(i):
		if args := m.arguments(i); len(args) > 1 && (args[0].size() > 1 || !harmlessParameter.MatchString(m.value(args[0].from))) {
			m.hide(span{args[1].from, args[len(args)-1].to})
		} else if len(args) == 1 {
			m.hide(args[0])
		}
	case m.isCall(i):
		m.inspectCall(i)
	case !m.precedesValue(i), !secretName.MatchString(m.value(i)):
	case m.at(i+1).Is("=") && m.isCall(i+2):
		m.hide(span{i + 2, m.after(i + 3)})
	case m.at(i + 1).Is("="):
		m.hide(span{i + 2, m.after(i + 2)})
	default:
		m.hide(span{i + 1, i + 2})
	}
}

// precedesValue reports whether the name at i may be given a value by what follows it.
func (t *tokens) precedesValue(i int) bool {
	next := t.at(i + 1)
	return next.Is("=") || next.Kind == sqltext.String || next.Kind == sqltext.Number || t.inSource(i) && t.defines("DICTIONARY")
}

// inSource reports whether token i is in a dictionary's SOURCE(KIND(...)).
func (t *tokens) inSource(i int) bool {
	return t.parent(i) >= 0 && t.at(t.parent(i)-3).Is("SOURCE")
}

func (m *masker) inspectCall(i int) {
	s, known := signatures[strings.ToLower(m.value(i))]
	if !known {
		return
	}
	args := m.arguments(i)
	if s.store {
		args = slices.DeleteFunc(args[min(s.shift, len(args)):], func(arg span) bool { return m.isNamed(arg) || m.at(arg.from).Is("headers") })
		harmless := func(n int) bool {
			word := strings.ToLower(m.value(args[n].from))
			return commonFormats[word] || word == "nosign"
		}
		if s.secret, s.end = 2, 4; len(args) < 3 || harmless(1) {
			return
		}
		if len(args) > 3 && harmless(3) {
			s.end = 3
		}
	}
	if maxComputeEngines[strings.ToLower(m.value(i))] != "" && len(args) > 4 {
		switch {
		case slices.ContainsFunc(args, func(arg span) bool { return m.at(arg.from).Is("<") }): // a plan, with Sluice's keys
			return
		case len(args) == 5 && !threadCount.MatchString(m.value(args[4].from)): // the partition may have been forgotten
			s.secret = 4
		}
	}
	for n := s.secret; n < min(s.end, len(args)); n++ {
		if !m.isNamed(args[n]) || s.secret == 0 && s.end > 1 {
			m.hide(args[n])
		}
	}
}
