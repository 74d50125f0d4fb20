package credentials

import (
	"fmt"
	"strings"

	"sluice/config"
)

// A Setting is a value that ClickHouse needs for a Use, under ClickHouse's name for it.
type Setting struct{ Name, Value string }

// Settings returns where a use leads, then what opens it. The credential is nil if the use has none.
func (u Use) Settings(c *config.Credential, secret Secret) (place, keys []Setting, err error) {
	if u.IsTable() {
		keys, err = u.tableKeys(secret)
		return nil, keys, err
	}
	if u.Form != Topics {
		k, err := secret.Keys()
		// With no filename of its own, a user could give one, to be joined to the URL.
		return []Setting{{"url", u.Location}, {"filename", ""}},
			[]Setting{{"access_key_id", k.ID}, {"secret_access_key", k.Secret}, {"session_token", k.Token}}, err
	}
	if u.OffsetReset != "" {
		place = append(place, Setting{"kafka.auto_offset_reset", u.OffsetReset})
	}
	if c == nil {
		return place, nil, nil
	}
	account, err := secret.Account()
	return append(place, Setting{"kafka_broker_list", strings.Join(c.Brokers, ",")}, Setting{"kafka_topic_list", u.Location}, Setting{"kafka_group_name", u.Group}),
		[]Setting{{"kafka_security_protocol", c.SecurityProtocol}, {"kafka_sasl_mechanism", c.Mechanism},
			{"kafka_sasl_username", account.Username}, {"kafka_sasl_password", account.Password}}, err
}

func (u Use) tableKeys(secret Secret) ([]Setting, error) {
	k, err := secret.Keys()
	keys := []Setting{{"access_key_id", k.ID}, {"access_key_secret", k.Secret}}
	switch {
	case k.Token == "":
		return keys, err
	case u.Form == NamedTables:
		return append(keys, Setting{"sts_token", k.Token}), err
	}
	return nil, fmt.Errorf("the keys of %s have an STS token, for which MaxCompute() has no place; "+
		"write MaxCompute(collection, endpoint = ..., project = ..., table = ...), or use ENGINE='ODPS'", u.Credential)
}
