package services

import (
	_ "embed"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/creack/pty"
)

// The passwords of the two accounts that every database server here has:
// "sluice", for the gateway's own work, and "etl", for its users.
const (
	OwnPassword = "own-Zq81xKw4"
	ETLPassword = "etl-Vb73mRt9"
)

var (
	//go:embed clickhouse.xml
	clickHouseConfig string
	//go:embed clickhouse-users.xml
	clickHouseUsers string
)

// ClickHouse is a running server. Its cluster "main" holds the nodes started with it.
type ClickHouse struct {
	*Process
	Native, HTTP string
	// Dir holds its data, and its log as server.log.
	Dir      string
	programs *Programs
	terminal *os.File
}

// StartClickHouse starts a cluster of the given size under dir.
func (p *Programs) StartClickHouse(dir string, size int) ([]*ClickHouse, error) {
	var nodes []*ClickHouse
	var shards strings.Builder
	for i := range size {
		node := &ClickHouse{Native: FreeAddress(), HTTP: FreeAddress(), Dir: filepath.Join(dir, fmt.Sprint("node", i)), programs: p}
		fmt.Fprintf(&shards, "<shard><replica><host>127.0.0.1</host><port>%s</port></replica></shard>", Port(node.Native))
		nodes = append(nodes, node)
	}
	for i, node := range nodes {
		fill := strings.NewReplacer("$DIR", node.Dir, "$SHARDS", shards.String(), "$OWN", OwnPassword, "$ETL", ETLPassword)
		err := WriteFiles(node.Dir, map[string]string{"config.xml": fill.Replace(clickHouseConfig), "users.xml": fill.Replace(clickHouseUsers)})
		if err == nil {
			err = node.Start()
		}
		if err != nil {
			return nodes[:i], err
		}
	}
	return nodes, nil
}

// Start starts a stopped node again, with its data.
func (c *ClickHouse) Start() error {
	// Unless it believes that it is interactive, the engine exits as soon as
	// one connection ends in an error.
	terminal, input, err := pty.Open()
	if err != nil {
		return err
	}
	defer input.Close()
	cmd := exec.Command(c.programs.ChServer, c.programs.LibChDB, "--path", filepath.Join(c.Dir, "data"),
		"--config-file", filepath.Join(c.Dir, "config.xml"), "--listen_host", "127.0.0.1",
		"--tcp_port", Port(c.Native), "--http_port", Port(c.HTTP), "--interactive", "--query",
		"SYSTEM START LISTEN TCP; SYSTEM START LISTEN HTTP; "+
			"SELECT sleepEachRow(1) FROM system.numbers SETTINGS max_block_size=1 FORMAT Null")
	cmd.Stdin, cmd.Env, c.terminal = input, []string{"HOME=" + c.Dir, "TZ=UTC"}, terminal
	c.Process, err = Start(cmd, c.Dir, answers("http://"+c.HTTP+"/ping"))
	return err
}

// Stop ends the node.
func (c *ClickHouse) Stop() {
	c.Process.Stop()
	_ = c.terminal.Close()
}

// Query runs a statement directly, with full rights, and returns its output as TSV.
func (c *ClickHouse) Query(sql string) (string, error) {
	return Fetch(http.MethodPost, "http://"+c.HTTP, strings.NewReader(sql), nil)
}

// WriteFiles creates dir and the named files in it.
func WriteFiles(dir string, files map[string]string) error {
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return err
	}
	for name, text := range files {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600); err != nil {
			return err
		}
	}
	return nil
}
