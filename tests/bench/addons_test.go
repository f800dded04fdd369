package bench

import (
	"fmt"
	"os"
	"strings"
	"syscall"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"

	"appliance/tests/testhost"
)

// released is when a server has given back the memory of its start.
const released = 35 * time.Second

type addonSample struct{ converge, prune, peakGrowth, pickUp, repair float64 }

// BenchmarkAddons drops a directory of ConfigMaps, ten in a file, into a control plane
// that idles. The baseline for 1,000 objects is 100, so 10 is linear growth.
func BenchmarkAddons(b *testing.B) {
	testhost.Require(b)
	var few, many []addonSample
	for range *rounds {
		few, many = append(few, measureAddons(b, 100)), append(many, measureAddons(b, 1000))
	}
	b.ReportMetric(0, "ns/op")
	for unit, figure := range map[string]func(addonSample) float64{
		"converge-s":     func(s addonSample) float64 { return s.converge },
		"prune-s":        func(s addonSample) float64 { return s.prune },
		"peak-growth-MB": func(s addonSample) float64 { return s.peakGrowth },
		"pick-up-s":      func(s addonSample) float64 { return s.pickUp },
		"repair-s":       func(s addonSample) float64 { return s.repair },
	} {
		b.ReportMetric(median(b, "1000 "+unit, many, figure)/median(b, "100 "+unit, few, figure), unit+"-1000/100")
	}
}

func measureAddons(b *testing.B, count int) (s addonSample) {
	const dir = "/etc/appliance/addons/bench"
	h := testhost.New(b)
	server := h.Boot()
	defer server.Stop(syscall.SIGKILL)
	file := func(n int, value string) (text string) {
		for i := range 10 {
			text += fmt.Sprintf("---\n{apiVersion: v1, kind: ConfigMap, metadata: {name: c-%d-%d, labels: {app: bench}}, data: {key: %s}}\n", n, i, strings.Repeat(value, 1000))
		}
		return text
	}
	for n := range count / 10 {
		h.Write(fmt.Sprintf("/etc/appliance/staged/%d.yaml", n), file(n, "a"))
	}
	configMaps := h.Admin().CoreV1().ConfigMaps("kube-system")
	events, err := configMaps.Watch(b.Context(), metav1.ListOptions{LabelSelector: "app=bench"})
	testhost.Must(b, err)
	defer events.Stop()
	clock := func(err error, awaited watch.EventType, count int) float64 {
		began := time.Now()
		testhost.Must(b, err)
		for count > 0 {
			select {
			case event, open := <-events.ResultChan():
				if !open {
					b.Fatal("the watch has ended")
				} else if event.Type == awaited {
					count--
				}
			case <-time.After(time.Minute):
				b.Fatalf("%d more objects should be %s", count, awaited)
			}
		}
		return time.Since(began).Seconds()
	}
	// A directory that is emptied at once prunes nothing.
	h.Write("/etc/appliance/addons/stays.yaml", "")
	time.Sleep(released)

	// This sets the peak back to what is resident now.
	testhost.Must(b, os.WriteFile(fmt.Sprintf("/proc/%d/clear_refs", server.PID()), []byte("5"), 0))
	before := testhost.Megabytes(b, server.PID(), "status", "VmHWM")
	s.converge = clock(os.Rename(h.Path("/etc/appliance/staged"), h.Path(dir)), watch.Added, count)
	s.peakGrowth = testhost.Megabytes(b, server.PID(), "status", "VmHWM") - before
	s.pickUp = clock(os.WriteFile(h.Path(dir+"/0.yaml"), []byte(file(0, "b")), 0o644), watch.Modified, 10)
	s.repair = clock(configMaps.Delete(b.Context(), "c-0-9", metav1.DeleteOptions{}), watch.Added, 1)
	s.prune = clock(os.RemoveAll(h.Path(dir)), watch.Deleted, count)
	return s
}
