package services

import (
	"database/sql"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"

	_ "github.com/go-sql-driver/mysql" // the driver that sets the servers up
)

// MySQL is a running MySQL or MariaDB server with a database "shop".
type MySQL struct {
	*Process
	Address string
	// Root is a direct connection with full rights, in "shop", that takes batches.
	Root *sql.DB
}

// StartMySQL starts MySQL with its data under dir.
func (p *Programs) StartMySQL(dir string) (*MySQL, error) {
	setUp := exec.Command(p.MySQLd, append(dataOptions(dir), "--initialize-insecure")...)
	return startMySQL(dir, setUp, p.MySQLd, "--mysqlx=OFF", "--skip-log-bin", "--mysql-native-password=ON")
}

// StartMariaDB starts the MariaDB that is installed on this machine.
func StartMariaDB(dir string) (*MySQL, error) {
	setUp := exec.Command("mariadb-install-db", append(dataOptions(dir), "--auth-root-authentication-method=normal", "--skip-test-db")...)
	return startMySQL(dir, setUp, "/usr/sbin/mariadbd", "--character-set-server=utf8mb4")
}

func dataOptions(dir string) []string {
	options := []string{"--no-defaults", "--datadir=" + filepath.Join(dir, "data"), "--innodb-flush-log-at-trx-commit=0"}
	if os.Geteuid() == 0 {
		options = append(options, "--user=root")
	}
	return options
}

func startMySQL(dir string, setUp *exec.Cmd, server string, options ...string) (*MySQL, error) {
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return nil, err
	}
	if err := run(setUp); err != nil {
		return nil, err
	}
	m := &MySQL{Address: FreeAddress()}
	first, err := sql.Open("mysql", "root@tcp("+m.Address+")/?multiStatements=true")
	if err != nil {
		return nil, err
	}
	defer first.Close()
	// The socket's path is relative because a long one does not fit a socket address.
	options = append(append(dataOptions(dir), options...), "--bind-address=127.0.0.1", "--port="+Port(m.Address),
		"--socket=mysql.sock", "--local-infile=1", "--max-allowed-packet=1G", "--max-connections=2000")
	if m.Process, err = Start(exec.Command(server, options...), dir, first.Ping); err != nil {
		return nil, err
	}
	_, err = first.Exec(fmt.Sprintf(`CREATE DATABASE shop;
		CREATE USER sluice IDENTIFIED BY '%s'; GRANT SELECT ON shop.* TO sluice;
		CREATE USER etl IDENTIFIED BY '%s'; GRANT ALL ON shop.* TO etl`, OwnPassword, ETLPassword))
	if err == nil {
		m.Root, err = sql.Open("mysql", "root@tcp("+m.Address+")/shop?multiStatements=true")
	}
	if err != nil {
		m.Stop()
		return nil, err
	}
	return m, nil
}
