// Command chserver runs ClickHouse's embedded engine as a server.
//
// Usage: chserver LIBRARY ARGUMENT...
//
// The library is the whole engine, with its real TCP and HTTP handlers. The
// arguments are those of `clickhouse local`.
package main

import (
	"log"
	"os"
	"runtime"

	"github.com/ebitengine/purego"
)

// The engine keeps its state in thread-local storage.
func init() { runtime.LockOSThread() }

func main() {
	if len(os.Args) < 2 {
		log.Fatal("usage: chserver LIBRARY ARGUMENT...")
	}
	library, err := purego.Dlopen(os.Args[1], purego.RTLD_NOW|purego.RTLD_GLOBAL)
	if err != nil {
		log.Fatal(err)
	}
	var (
		run     func(argc int32, argv []*byte) uintptr
		failure func(result uintptr) string
	)
	purego.RegisterLibFunc(&run, library, "chdb_query_cmdline")
	purego.RegisterLibFunc(&failure, library, "chdb_result_error")

	var argv []*byte
	for _, argument := range append([]string{"clickhouse"}, os.Args[2:]...) {
		argv = append(argv, &[]byte(argument + "\x00")[0])
	}
	log.Fatal("the engine stopped: ", failure(run(int32(len(argv)), append(argv, nil))))
}
