package rewrite

import (
	"slices"
	"strings"

	"sluice/credentials"
	"sluice/sqltext"
)

const (
	kafkaBrokers     = "kafka_broker_list"
	kafkaTopics      = "kafka_topic_list"
	kafkaGroup       = "kafka_group_name"
	kafkaOffsetReset = "kafka_auto_offset_reset"
	kafkaPassword    = "kafka_sasl_password"
)

var (
	// kafkaArguments are the engine's arguments by position.
	kafkaArguments = []string{kafkaBrokers, kafkaTopics, kafkaGroup, "kafka_format", "kafka_row_delimiter", "kafka_schema",
		"kafka_num_consumers", "kafka_max_block_size", "kafka_skip_broken_messages", "kafka_commit_every_batch", "kafka_client_id"}
	kafkaLogin   = []string{"kafka_security_protocol", "kafka_sasl_mechanism", "kafka_sasl_username", kafkaPassword}
	offsetResets = []string{"earliest", "latest", "smallest", "largest", "beginning", "end", "error"}
)

// A kafkaTable is the definition that follows ENGINE = Kafka.
type kafkaTable struct {
	engine int
	args   []span
	// clause is the SETTINGS keyword, and settings its list.
	clause   int
	settings []span
	values   map[string]span
	// collection means that the first argument names one of the user's own.
	collection bool
}

func (a *analysis) readKafka(i int) (*kafkaTable, error) {
	k := &kafkaTable{engine: i, args: a.arguments(i), clause: a.find(i, "SETTINGS"), values: map[string]span{}}
	k.settings = a.settings(k.clause)
	k.collection = len(k.args) > 0 && a.at(k.args[0].from).IsName() && (len(k.args) == 1 || a.isNamed(k.args[1]))
	for n, arg := range k.args {
		if !k.collection && n < len(kafkaArguments) {
			k.values[kafkaArguments[n]] = arg
		}
	}
	for _, s := range k.settings {
		name := a.value(s.from)
		if _, twice := k.values[name]; twice && slices.Contains(kafkaArguments[:3], name) {
			return nil, Refusef(Invalid, "%s is given twice", name)
		}
		k.values[name] = s.value()
	}
	// A table's settings outrank its collection, so none of these may go unread.
	for n := range a.list {
		if name := a.value(n); a.at(n+1).Is("=") && !k.collection && slices.Contains(kafkaArguments[:3], name) && k.values[name].from != n+2 {
			return nil, Refusef(Invalid, "%s must be in the one SETTINGS clause that follows the engine", name)
		}
	}
	return k, nil
}

func (a *analysis) injectKafka(i int) error {
	k, err := a.readKafka(i)
	if err != nil {
		return err
	}
	text := func(name string) string {
		if s := k.values[name]; s.size() > 0 {
			value, _ := a.word(s)
			return strings.TrimSpace(value)
		}
		return ""
	}
	list := func(name string) []string {
		return strings.FieldsFunc(text(name), func(r rune) bool { return r == ',' || r == ' ' })
	}
	use := credentials.Use{Form: credentials.Topics, Location: strings.Join(list(kafkaTopics), ","), Group: text(kafkaGroup)}
	if _, set := k.values[kafkaOffsetReset]; set && !a.InlineKeys {
		if use.OffsetReset = strings.ToLower(text(kafkaOffsetReset)); !slices.Contains(offsetResets, use.OffsetReset) {
			return Refusef(Invalid, "%s must be 'earliest' or 'latest'", kafkaOffsetReset)
		}
	}
	brokers := list(kafkaBrokers)
	if password, given := k.values[kafkaPassword]; given && !a.isBlank(password) || k.collection {
		brokers = nil // the user brings the login
	}
	in, err := a.injection(i, asEngine)
	if err != nil {
		return err
	}
	if in.Use, err = a.Grants.ForTopics(a.User, brokers, use, in.Access); err != nil || in.Use == (credentials.Use{Form: credentials.Topics}) {
		return err
	}
	a.dropSettings(k, func(name string) bool {
		return name == kafkaOffsetReset && !a.InlineKeys || in.Use.Credential != "" && slices.Contains(kafkaLogin, name)
	})
	return a.placeKafka(k, in)
}

// placeKafka puts the injection where this form of the definition has room for it.
func (a *analysis) placeKafka(k *kafkaTable, in Injection) error {
	end := a.at(k.engine).End()
	if a.isCall(k.engine) {
		end = a.at(a.closer(k.engine + 1)).End()
	}
	surround := func(pos int, before, after string) {
		in.Pos, in.End, in.before, in.after = pos, pos, before, after
		a.plan.Injections = append(a.plan.Injections, in)
	}
	switch {
	case k.collection:
		a.plan.Edits = append(a.plan.Edits, insertion(end-1, ", `kafka.auto_offset_reset` = "+sqltext.ClickHouse.Quote(in.Use.OffsetReset)))
	case a.InlineKeys && len(k.settings) > 0:
		surround(a.at(k.clause).End(), " ", ",")
	case a.InlineKeys:
		surround(end, " SETTINGS ", "")
	case !a.isCall(k.engine):
		surround(end, "(", ")")
	case len(k.args) == 0:
		surround(end-1, "", "")
	case in.Use.Credential == "":
		surround(a.at(k.engine+1).End(), "", ", ")
		return a.nameArguments(k.engine, k.args, kafkaArguments)
	default: // the collection holds the first three
		held := min(3, len(k.args))
		a.addInjection(in, span{k.args[0].from, k.args[held-1].to})
		return a.nameArguments(k.engine, k.args[held:], kafkaArguments[3:])
	}
	return nil
}

// dropSettings removes settings, and the clause if none is left.
func (a *analysis) dropSettings(k *kafkaTable, drop func(name string) bool) {
	var kept []string
	for _, s := range k.settings {
		if !drop(a.value(s.from)) {
			kept = append(kept, a.source(s))
		}
	}
	switch all := len(k.settings); {
	case len(kept) == all:
	case len(kept) == 0:
		a.plan.Edits, k.settings = append(a.plan.Edits, a.replace(span{k.clause, k.settings[all-1].to}, "")), nil
	default:
		a.plan.Edits = append(a.plan.Edits, a.replace(span{k.settings[0].from, k.settings[all-1].to}, strings.Join(kept, ", ")))
	}
}
