// Package integration tests the built binary against real services, with
// clients that are not Sluice's own. Tests that need Debian's packages have the
// build tag debian.
package integration
