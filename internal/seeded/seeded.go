// Package seeded makes the property tests that import it repeatable. The flag
// -rapid.seed picks another seed, and 0 a random one.
package seeded

import (
	"flag"

	_ "pgregory.net/rapid" // it defines the flag
)

func init() { _ = flag.Set("rapid.seed", "1") }
