package services

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/sync/errgroup"
)

// Markers that stand for the secrets in Vault. They hold the characters that SQL and URLs escape.
var (
	LakeKey       = Key{"AKIAq7Lm2XcW9vTe", `CANARY/a+b'c\d9xQ7zPk4Jw`}
	KafkaPassword = `KAFKANARY/e+f'g\h3Ru8nYs5`
)

// Password is that of every user in the Stack's configuration.
const Password = "open-sesame"

// A Stack is one of each service, with ClickHouse as a cluster of two.
type Stack struct {
	*Programs
	// Dir holds all of their data, until Stop.
	Dir        string
	ClickHouse []*ClickHouse
	MySQL      *MySQL
	Vault      *Vault
	S3         *S3
	Kafka      *Kafka
}

// StartStack installs what is missing and starts everything, in a new temporary folder.
func StartStack(progress func(step string)) (*Stack, error) {
	dir, err := os.MkdirTemp("", "sluice-")
	if err != nil {
		return nil, err
	}
	s := &Stack{Dir: dir}
	if s.Programs, err = Install(dir, progress); err == nil {
		progress("Starting ClickHouse, MySQL, Vault, S3 and Kafka")
		err = s.start()
	}
	if err != nil {
		s.Stop()
		return nil, err
	}
	return s, nil
}

func (s *Stack) start() error {
	var starting errgroup.Group
	in := func(name string) string { return filepath.Join(s.Dir, name) }
	starting.Go(func() (err error) { s.ClickHouse, err = s.StartClickHouse(in("clickhouse"), 2); return err })
	starting.Go(func() (err error) { s.MySQL, err = s.StartMySQL(in("mysql")); return err })
	starting.Go(func() (err error) { s.Vault, err = s.StartVault(in("vault")); return err })
	starting.Go(func() (err error) { s.S3, err = s.StartS3(in("s3"), LakeKey); return err })
	starting.Go(func() (err error) {
		s.Kafka, err = StartKafka(map[string]string{"consumer": KafkaPassword}, "lineorder", "lineorder2", "payroll")
		return err
	})
	if err := starting.Wait(); err != nil {
		return err
	}
	if err := s.Vault.Put("kafka", map[string]string{"username": "consumer", "password": KafkaPassword}); err != nil {
		return err
	}
	return s.Vault.Put("lake", LakeKey.Fields())
}

// Stop ends the services and removes their data.
func (s *Stack) Stop() {
	for _, node := range s.ClickHouse {
		node.Stop()
	}
	if s.MySQL != nil {
		s.MySQL.Stop()
	}
	if s.Vault != nil {
		s.Vault.Stop()
	}
	if s.S3 != nil {
		s.S3.Stop()
	}
	if s.Kafka != nil {
		s.Kafka.Stop()
	}
	_ = os.RemoveAll(s.Dir)
}

// Config returns a configuration for the stack, with listeners @@mysql, @@native, @@http and @@bridge.
// The users loader and reader have grants; ana and dbadmin have none. All share one backend account.
func (s *Stack) Config() string {
	var native []string
	for _, node := range s.ClickHouse {
		native = append(native, node.Native)
	}
	return fmt.Sprintf(`vault: {address: "%s", token: %s, refresh: 300ms}
backends:
  shop:
    type: mysql
    addresses: [%s]
    account: &own {username: sluice, password: %s}
    accounts: &accounts {staff: {username: etl, password: %s}}
  events:
    type: clickhouse
    addresses: [%s]
    http_addresses: [%s]
    account: *own
    accounts: *accounts
listeners:
  - {protocol: mysql, address: @@mysql, backend: shop}
  - {protocol: clickhouse, address: @@native, backend: events}
  - {protocol: clickhouse-http, address: @@http, backend: events}
  - {protocol: mysql, address: @@bridge, backend: events}
users:
  loader: {password: &password %s, roles: [staff, loaders]}
  reader: {password: *password, roles: [staff]}
  ana: {password: *password, roles: [staff]}
  dbadmin: {password: *password, roles: [staff, admin]}
  guest: {password: *password}
credentials:
  lake:
    type: s3
    endpoint: %s
    secret: vault:secret/lake
    grants:
      - {to: [loaders], read: [test/in/], write: [test/exports/]}
      - {to: [reader], read: [test/exports/]}
  orders:
    type: kafka
    brokers: [%s]
    security_protocol: sasl_plaintext
    secret: vault:secret/kafka
    grants: [{to: [loaders], read: ["lineorder*"], groups: ["etl-*"]}]
`, s.Vault.URL, VaultToken, s.MySQL.Address, OwnPassword, ETLPassword, strings.Join(native, ", "), s.ClickHouse[0].HTTP,
		Password, s.S3.URL, s.Kafka.Address)
}
