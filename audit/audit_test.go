package audit

import (
	"encoding/json"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

func openLog(path string) *Log {
	l := New("here", slog.New(slog.DiscardHandler))
	l.Open(path)
	return l
}

func entries(t *testing.T, path string) (all []Entry) {
	text, err := os.ReadFile(path)
	require.NoError(t, err)
	for line := range strings.Lines(string(text)) {
		var e Entry
		require.NoError(t, json.Unmarshal([]byte(line), &e), line)
		all = append(all, e)
	}
	return all
}

func TestFoldingLosesNoRun(t *testing.T) {
	path := filepath.Join(t.TempDir(), "audit")
	l := openLog(path)
	const sessions, runs = 4, 50_000
	var work sync.WaitGroup
	for range sessions {
		work.Go(func() {
			s := &Series{Entry: Entry{Event: Read, User: "a\n\"na"}}
			for i := range runs {
				if l.Fold(s, 2, time.Millisecond); i%5000 == 0 {
					l.unfold()
				}
			}
		})
	}
	work.Wait()
	require.NoError(t, l.Close())
	count, rows, all := 0, uint64(0), entries(t, path)
	for _, e := range all {
		count, rows = count+e.Count, rows+*e.Rows
		require.Equal(t, "a\n\"na", e.User)
		require.InDelta(t, e.Count, e.Milliseconds, 0.01)
	}
	require.Equal(t, sessions*runs, count)
	require.EqualValues(t, 2*count, rows)
	require.Less(t, len(all), count/100)
}

func TestRepeatsAllocateNothing(t *testing.T) {
	l, s := openLog(""), &Series{}
	defer l.Close()
	require.Zero(t, testing.AllocsPerRun(1000, func() { l.Fold(s, 1, time.Millisecond) }))
}

func TestLinesWaitForTheFile(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "missing")
	path := filepath.Join(dir, "audit")
	require.Error(t, Try(path))
	l := openLog(path)
	l.Write(&Entry{Event: Login})
	require.Eventually(t, func() bool { return l.Err() != nil }, time.Minute, time.Millisecond)
	l.Write(&Entry{Event: Refusal})
	require.NoError(t, os.Mkdir(dir, 0o700))
	require.Eventually(t, func() bool { return l.Err() == nil }, time.Minute, time.Millisecond)
	require.NoError(t, l.Close())
	all := entries(t, path)
	require.Equal(t, []Event{Login, Refusal}, []Event{all[0].Event, all[1].Event})
}

func TestMemoryIsCappedWhileBroken(t *testing.T) {
	l := openLog(filepath.Join(t.TempDir(), "missing", "audit"))
	for range 70 {
		l.Write(&Entry{Statement: strings.Repeat("x", 1<<20)})
	}
	require.EqualValues(t, 6, l.Lost())
	require.ErrorContains(t, l.Close(), "cannot be written")
}

func TestATornLineSpoilsNoOther(t *testing.T) {
	path := filepath.Join(t.TempDir(), "audit")
	require.NoError(t, os.WriteFile(path, []byte(`{"time":"20`), 0o600))
	l := openLog(path)
	l.Write(&Entry{Event: Start})
	require.NoError(t, l.Close())
	text, err := os.ReadFile(path)
	require.NoError(t, err)
	require.True(t, json.Valid([]byte(strings.Split(string(text), "\n")[1])), string(text))
}

func TestADeletedFileIsMadeAgain(t *testing.T) {
	path := filepath.Join(t.TempDir(), "audit")
	l := openLog(path)
	require.Eventually(t, func() bool { return os.Remove(path) == nil }, time.Minute, time.Millisecond)
	l.Write(&Entry{Event: Stop})
	require.NoError(t, l.Close())
	require.Len(t, entries(t, path), 1)
}

func TestTurningItOffLosesNoLine(t *testing.T) {
	path := filepath.Join(t.TempDir(), "audit")
	l, s := openLog(path), &Series{}
	for range 3 {
		l.Fold(s, 1, time.Millisecond)
	}
	l.Open("")
	l.Write(&Entry{Event: Login})
	require.NoError(t, l.Close())
	count := 0
	for _, e := range entries(t, path) {
		require.NotEqual(t, Login, e.Event)
		count += e.Count
	}
	require.Equal(t, 3, count)
}

func TestTurningItOffMendsIt(t *testing.T) {
	l := openLog(filepath.Join(t.TempDir(), "missing", "audit"))
	l.Write(&Entry{Event: Login})
	require.Eventually(t, func() bool { return l.Err() != nil }, time.Minute, time.Millisecond)
	l.Open("")
	require.NoError(t, l.Close())
	require.EqualValues(t, 1, l.Lost())
}
