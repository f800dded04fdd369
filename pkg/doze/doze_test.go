package doze

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/sirupsen/logrus"
)

// allHave tells whether each thread has that slack.
func allHave(want time.Duration) bool {
	threads, _ := filepath.Glob("/proc/self/task/*")
	for _, thread := range threads {
		if text, err := os.ReadFile("/proc/" + filepath.Base(thread) + "/timerslack_ns"); err == nil && string(text) != fmt.Sprintln(want.Nanoseconds()) {
			return false
		}
	}
	return len(threads) > 1
}

func await(t *testing.T, want time.Duration, meanwhile func()) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !allHave(want); time.Sleep(time.Millisecond) {
		if meanwhile(); time.Now().After(deadline) {
			t.Fatalf("the threads' slack is not %s", want)
		}
	}
}

// begin returns once the process dozes.
func begin(t *testing.T) (usual time.Duration, end func()) {
	usual, err := slack()
	if err == nil {
		err = setSlack(usual)
	}
	if err != nil {
		t.Skip("it takes CAP_SYS_NICE: ", err)
	}
	end = Begin(logrus.New())
	t.Cleanup(end)
	await(t, lateness, func() { time.Sleep(window / 10) })
	return usual, end
}

func TestAChildNeverInheritsTheSlack(t *testing.T) {
	usual, _ := begin(t)
	// Some threads are made during the nap.
	for range 8 {
		go func() {
			runtime.LockOSThread()
			<-t.Context().Done()
		}()
	}
	for range 3 {
		out, err := exec.Command("cat", "/proc/self/timerslack_ns").Output()
		if err != nil || strings.TrimSpace(string(out)) != fmt.Sprint(usual.Nanoseconds()) || !allHave(usual) {
			t.Errorf("the child has %s, %v, or a thread dozes on", out, err)
		}
		await(t, lateness, func() { time.Sleep(window / 10) })
	}
}

func TestWorkEndsANap(t *testing.T) {
	usual, _ := begin(t)
	await(t, usual, func() { runtime.KeepAlive(make([]byte, 20e6)) })
}

func TestWorkThatAllocatesNothingCounts(t *testing.T) {
	before, deadline := used(), time.Now().Add(time.Minute)
	for !used().isWorkSince(before) && time.Now().Before(deadline) {
		for began := time.Now(); time.Since(began) < lookEvery; {
			runtime.Gosched()
		}
	}
	if now := used(); !now.isWorkSince(before) || now.bytes-before.bytes >= busyBytes {
		t.Errorf("it has gone from %+v to %+v", before, now)
	}
}

func TestANapTakesOneCore(t *testing.T) {
	t.Setenv("GOMAXPROCS", "")
	runtime.SetDefaultGOMAXPROCS()
	usual := runtime.GOMAXPROCS(0)
	if usual == 1 {
		t.Skip("it takes two cores")
	}
	_, end := begin(t)
	during := runtime.GOMAXPROCS(0)
	if end(); during != 1 || runtime.GOMAXPROCS(0) != usual {
		t.Errorf("it has %d in a nap, and %d after it", during, runtime.GOMAXPROCS(0))
	}
}

func TestTheUsersNumberOfCoresStands(t *testing.T) {
	t.Setenv("GOMAXPROCS", "3")
	runtime.GOMAXPROCS(3)
	t.Cleanup(runtime.SetDefaultGOMAXPROCS)
	_, end := begin(t)
	during := runtime.GOMAXPROCS(0)
	if end(); during != 3 || runtime.GOMAXPROCS(0) != 3 {
		t.Errorf("it has %d in a nap, and %d after it", during, runtime.GOMAXPROCS(0))
	}
}

func TestTheEndLeavesNoSlack(t *testing.T) {
	usual, end := begin(t)
	if end(); !allHave(usual) {
		t.Error("a thread dozes on")
	}
}
