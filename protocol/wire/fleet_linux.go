package wire

import (
	"maps"
	"runtime"
	"sync"
	"time"

	"golang.org/x/sys/unix"
)

// The fleet is as few loops as the load allows, since fuller ones make larger batches. Sessions are spread
// over lanes, which grow in number with the process's CPU. There is a loop for each lane, but never one for
// each processor: a loop keeps its processor while it waits, and other goroutines need one too.
var fleet = struct {
	mu    sync.Mutex
	loops map[uint32]*loop
	lanes uint32
	// cpu is what the process had used at the time measured.
	cpu, measured time.Duration
	// refusedUntil keeps a kernel that forbids rings from being asked all the time.
	refusedUntil time.Duration
}{loops: map[uint32]*loop{}, lanes: 1}

// A lane is added when each has more than busyLane of a processor, and removed when each would still have less than idleLane.
const (
	busyLane = 0.8
	idleLane = 0.5
)

var epoch = time.Now()

func uptime() time.Duration { return time.Since(epoch) }

// loopFor returns nil if the session with this seat is to stay on its own goroutine.
func loopFor(seat uint32) *loop {
	fleet.mu.Lock()
	defer fleet.mu.Unlock()
	lane, hasLoop := laneOf(seat)
	if !hasLoop {
		return nil
	}
	if fleet.loops[lane] == nil && uptime() > fleet.refusedUntil {
		if ring, err := newRing(); err == nil {
			fleet.loops[lane] = startLoop(ring)
		} else {
			fleet.refusedUntil = uptime() + time.Minute
		}
	}
	return fleet.loops[lane]
}

func laneOf(seat uint32) (lane uint32, hasLoop bool) {
	if elapsed := uptime() - fleet.measured; elapsed > patience {
		var usage unix.Rusage
		_ = unix.Getrusage(unix.RUSAGE_SELF, &usage) // it fails only for other arguments
		cpu := time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
		fleet.lanes = lanesFor(float64(cpu-fleet.cpu)/float64(elapsed), fleet.lanes)
		fleet.cpu, fleet.measured = cpu, fleet.measured+elapsed
	}
	lane = seat % fleet.lanes
	return lane, int(lane) < runtime.GOMAXPROCS(0)-1
}

// lanesFor returns how many lanes a load of so many processors needs, given how many there are.
func lanesFor(load float64, lanes uint32) uint32 {
	return min(max(lanes, uint32(load/busyLane)+1), uint32(load/idleLane)+1)
}

// belongs reports whether the session with this seat is on the right loop.
func belongs(seat uint32, l *loop) bool {
	fleet.mu.Lock()
	defer fleet.mu.Unlock()
	lane, hasLoop := laneOf(seat)
	return hasLoop && fleet.loops[lane] == l
}

func retire(l *loop) {
	fleet.mu.Lock()
	defer fleet.mu.Unlock()
	maps.DeleteFunc(fleet.loops, func(_ uint32, each *loop) bool { return each == l })
}
