// Command sluice is a SQL gateway in front of MySQL and ClickHouse.
package main

import (
	"os"

	"sluice/cli"
)

func main() { os.Exit(cli.Run(os.Args[1:])) }
