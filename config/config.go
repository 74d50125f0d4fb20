// Package config reads and validates the configuration file.
package config

import (
	"slices"
	"time"
)

// Config is the file. Its paths are absolute or relative to the working directory.
type Config struct {
	Catalog     string                 `yaml:"catalog"`
	Admin       string                 `yaml:"admin"`
	Audit       string                 `yaml:"audit"`
	IOURing     bool                   `yaml:"io_uring"`
	Vault       Vault                  `yaml:"vault"`
	Backends    map[string]*Backend    `yaml:"backends"`
	Listeners   []*Listener            `yaml:"listeners"`
	Users       map[string]*User       `yaml:"users"`
	Credentials map[string]*Credential `yaml:"credentials"`
	Limits      Limits                 `yaml:"limits"`

	// CatalogURL holds the URL of a catalog on MySQL. Catalog is then only a label for it.
	CatalogURL *Secret `yaml:"-"`
}

// Vault says where Vault is and how to log in. What is left out comes from
// Vault's usual environment variables.
type Vault struct {
	Address    string        `yaml:"address"`
	Namespace  string        `yaml:"namespace"`
	CA         string        `yaml:"ca"`
	Token      *Secret       `yaml:"token"`
	AppRole    *AppRole      `yaml:"approle"`
	Kubernetes *Kubernetes   `yaml:"kubernetes"`
	Refresh    time.Duration `yaml:"refresh"`
}

// AppRole is a login by Vault's AppRole method.
type AppRole struct {
	RoleID   *Secret `yaml:"role_id"`
	SecretID *Secret `yaml:"secret_id"`
	Mount    string  `yaml:"mount"`
}

// Kubernetes is a login by a pod's service account.
type Kubernetes struct {
	Role  string  `yaml:"role"`
	JWT   *Secret `yaml:"jwt"`
	Mount string  `yaml:"mount"`
}

// The types of backend, the protocols of listeners and the types of credential.
const (
	MySQL          = "mysql"
	ClickHouse     = "clickhouse"
	ClickHouseHTTP = "clickhouse-http"

	S3         = "s3"
	Kafka      = "kafka"
	MaxCompute = "maxcompute"
)

// A Backend is a database that Sluice stands in front of.
type Backend struct {
	Name          string              `yaml:"-"`
	Type          string              `yaml:"type"`
	Addresses     []string            `yaml:"addresses"`
	HTTPAddresses []string            `yaml:"http_addresses"`
	Account       *Secrets            `yaml:"account"`
	Accounts      map[string]*Secrets `yaml:"accounts"`
	Cluster       string              `yaml:"cluster"`
	InlineKeys    bool                `yaml:"inline_keys"`
	TLS           *ClientTLS          `yaml:"tls"`
	Plaintext     bool                `yaml:"plaintext"`
}

// AccountOf returns the user's own account, else that of the first of their roles that has one, else nil.
func (b *Backend) AccountOf(user *User) *Secrets { return b.Accounts[b.HolderFor(user)] }

// HolderFor returns the user or role under whose name AccountOf finds the account.
func (b *Backend) HolderFor(user *User) string {
	if i := slices.IndexFunc(user.Roles, func(role string) bool { return b.Accounts[role] != nil }); i >= 0 && b.Accounts[user.Name] == nil {
		return user.Roles[i]
	}
	return user.Name
}

// A Listener is an address on which clients reach a backend.
type Listener struct {
	Protocol  string     `yaml:"protocol"`
	Address   string     `yaml:"address"`
	Backend   string     `yaml:"backend"`
	TLS       *ServerTLS `yaml:"tls"`
	Plaintext bool       `yaml:"plaintext"`
}

// AdminRole is the one built-in role.
const AdminRole = "admin"

// A User logs in to Sluice.
type User struct {
	Name       string            `yaml:"-"`
	Password   *Secret           `yaml:"password"`
	Roles      []string          `yaml:"roles"`
	Attributes map[string]string `yaml:"attributes"`
	MayActAs   []string          `yaml:"may_act_as"`
	// Certificate is a name. A client whose certificate has it needs no password.
	Certificate string `yaml:"certificate"`
}

// Is reports whether name is the user's own or that of one of their roles.
func (u *User) Is(name string) bool { return u.Name == name || slices.Contains(u.Roles, name) }

// IsAdmin reports whether the user has the built-in role.
func (u *User) IsAdmin() bool { return slices.Contains(u.Roles, AdminRole) }

// A Credential is a secret for an outside service, and who may use it for what.
type Credential struct {
	Name   string   `yaml:"-"`
	Type   string   `yaml:"type"`
	Secret *Secrets `yaml:"secret"`
	Grants []Grant  `yaml:"grants"`

	Endpoint string `yaml:"endpoint"`
	Region   string `yaml:"region"`
	// ServiceEndpoint is where MaxCompute lists partitions and names its Tunnel endpoint.
	ServiceEndpoint string `yaml:"service_endpoint"`
	// Proxy and CA are for Sluice's own requests to the endpoint. See Transport.
	Proxy string `yaml:"proxy"`
	CA    string `yaml:"ca"`

	Brokers          []string `yaml:"brokers"`
	SecurityProtocol string   `yaml:"security_protocol"`
	Mechanism        string   `yaml:"mechanism"`
}

// A Grant lets users and roles use a credential. Writing includes reading.
type Grant struct {
	To    []string `yaml:"to"`
	Read  []string `yaml:"read"`
	Write []string `yaml:"write"`
	// Groups, if there are any, are the Kafka consumer groups that may be used.
	Groups []string `yaml:"groups"`
}

// Limits cap what clients can make Sluice hold.
type Limits struct {
	Connections   int           `yaml:"connections"`
	LoginTime     time.Duration `yaml:"login_time"`
	StatementSize Size          `yaml:"statement_size"`
	UploadSize    Size          `yaml:"upload_size"`
	// StallTime is how long a client may fall silent in the middle of a statement that Sluice is holding.
	StallTime time.Duration `yaml:"stall_time"`
	// DrainTime is how long running statements get to finish at shutdown.
	DrainTime time.Duration `yaml:"drain_time"`
	// Nesting caps the brackets and views that a statement on a protected table may lie within.
	Nesting int `yaml:"nesting"`
	// RowSize caps a row that Sluice reads or writes itself.
	RowSize Size `yaml:"row_size"`
	// OpenPartitions caps the partitions that one statement writes.
	OpenPartitions int `yaml:"open_partitions"`
	// Transfers caps those that run at once.
	Transfers int `yaml:"transfers"`
	// TemporarySize caps the data of an external table that is copied for one query.
	TemporarySize Size `yaml:"temporary_size"`
	// StagingMemory caps what a load may hold in ClickHouse's memory. A larger one is staged on disk.
	StagingMemory Size `yaml:"staging_memory"`
	// ReaderWait is how long an overwrite waits for readers of the old data.
	ReaderWait time.Duration `yaml:"reader_wait"`
}

func defaults() *Config {
	return &Config{
		Catalog: "sluice.db",
		IOURing: true,
		Vault:   Vault{Refresh: 10 * time.Second},
		Limits: Limits{Connections: 10000, LoginTime: 5 * time.Second, StatementSize: 64 << 20, UploadSize: 1 << 30,
			StallTime: 30 * time.Second, DrainTime: 30 * time.Second,
			Nesting: 200, RowSize: 64 << 20, OpenPartitions: 10000, Transfers: 32, TemporarySize: 4 << 30, StagingMemory: 512 << 20,
			ReaderWait: time.Minute},
	}
}
