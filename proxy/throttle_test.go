package proxy

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

func TestThrottleSlowsOneUserFromOneAddress(t *testing.T) {
	var th throttle
	now := time.Now()
	var delays []time.Duration
	for range 10 {
		delays = append(delays, th.count("10.0.0.1:1", "ana", false, now)/time.Second)
	}
	require.Equal(t, []time.Duration{0, 0, 0, 0, 0, 1, 2, 3, 4, 4}, delays, "guesses made at once queue up, and then are turned away")
	require.Greater(t, th.count("10.0.0.1:2", "ana", true, now), maxDelay, "a right guess fares no better")
	require.Zero(t, th.count("10.0.0.2:1", "ana", true, now))
	require.Zero(t, th.count("10.0.0.1:1", "bob", true, now))
	require.Zero(t, th.count("10.0.0.1:1", "ana", true, now.Add(4*time.Second)))
}

func TestThrottleSlowsAnAddressThatTriesManyUsers(t *testing.T) {
	var th throttle
	now := time.Now()
	th.count("[2001:db8::1]:1", "regular", true, now)
	for i := range 200 {
		th.count(fmt.Sprintf("[2001:db8::%x]:1", i), fmt.Sprint("user", i), false, now)
	}
	require.Greater(t, th.count("[2001:db8::ffff]:1", "another", true, now), maxDelay)
	require.Zero(t, th.count("[2001:db8::1]:1", "regular", true, now))
}

func TestThrottleHasBoundedMemory(t *testing.T) {
	var th throttle
	for i := range maxSuspects {
		th.count(fmt.Sprintf("10.%d.%d.%d:1", i>>16, i>>8&255, i&255), "ana", false, time.Now())
	}
	require.Len(t, th.suspects, maxSuspects)
}

func TestAttemptsThatAreNeverJudgedShareLines(t *testing.T) {
	var th throttle
	now, lines := time.Now(), 0
	for range 1000 {
		lines += th.tally("10.0.0.1:1", now)
	}
	require.Equal(t, linePace.burst, lines)
	require.Equal(t, 1, th.tally("10.0.0.2:1", now))
	require.Equal(t, 1001-lines, th.tally("10.0.0.1:2", now.Add(time.Second)))
}
