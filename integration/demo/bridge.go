package main

import (
	"fmt"
	"os/exec"

	"sluice/integration/services"
)

func init() {
	laterParts = append(laterParts, func(t *tour) part {
		return part{"A MySQL client browses ClickHouse, and its dates mean what they do on MySQL", []func() error{
			t.bridged("SHOW COLUMNS FROM orders"),
			t.bridged("SET time_zone = '+08:00'; SELECT DATE_FORMAT(date, '%W %D %M, %H:%i') AS `when`, DAYOFWEEK(date), revenue FROM orders ORDER BY date"),
		}}
	})
}

// bridged runs a statement with the mysql client, on ClickHouse.
func (t *tour) bridged(sql string) func() error {
	return func() error {
		result, err := exec.Command(t.Programs.MySQL, "--no-defaults", "-h127.0.0.1", "-P"+services.Port(t.gateway.Addresses["bridge"]),
			"-uana", "-p"+services.Password, "--table", "-e", sql).Output()
		fmt.Println()
		show("ana>", sql)
		show("result:", string(result))
		return err
	}
}
