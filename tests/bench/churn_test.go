package bench

import (
	"errors"
	"flag"
	"fmt"
	"os"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"

	"appliance/tests/testhost"
)

var churnFor = flag.Duration("churn", time.Hour, "how long pods come and go")

// BenchmarkRealChurn makes and deletes pods on a server's own node, so the control plane and the node are both measured.
func BenchmarkRealChurn(b *testing.B) {
	c := bootOurs(b)
	churn(b, c.server.Host, c.api, c.server.role(), podOn(c.server.name, "sleep", "1000000"))
	c.checkNoRestart(b)
}

// BenchmarkSimulatedChurn does that to a control plane alone.
func BenchmarkSimulatedChurn(b *testing.B) {
	s := simulate(b, 3)
	churn(b, s.Host, s.api, s.server.PID(), podOn("", "true"))
}

// churn has ten pods come and go every ten seconds, or as often as they can. The baseline of the end is the middle.
// It prints the looks between too: logs and caches fill and empty, so that two alone can't tell a leak.
func churn(b *testing.B, server *testhost.Host, api *kubernetes.Clientset, pid int, pod corev1.PodSpec) {
	const looks = 12
	var before, now [3]float64
	held := heapHolders(b, api)
	began, pace, pods, look := time.Now(), time.Tick(10*time.Second), 0, time.Duration(0)
	for _, moment := range []string{"middle", "end"} {
		for range looks / 2 {
			for look += *churnFor / looks; time.Since(began) < look; <-pace {
				pods += comeAndGo(b, api, pod)
			}
			vitals := server.Vitals()
			files, err := os.ReadDir(fmt.Sprintf("/proc/%d/fd", pid))
			testhost.Must(b, err)
			now = [...]float64{vitals.LiveHeap / 1e6, vitals.Goroutines, float64(len(files))}
			fmt.Printf("after %s and %d pods: %s, %d descriptors\n", look, pods, vitals, len(files))
		}
		for i, unit := range []string{"live-heap-MB", "goroutines", "descriptors"} {
			if b.ReportMetric(now[i], moment+"-"+unit); before[i] > 0 {
				b.ReportMetric(now[i]/before[i], unit+"-end/middle")
			}
		}
		holds := heapHolders(b, api)
		fmt.Printf("until the %s, the heap has grown by %s\n", moment, holds.since(held).in("MB"))
		before, held = now, holds
	}
	b.ReportMetric(float64(pods), "pods")
	b.ReportMetric(0, "ns/op")
}

// comeAndGo returns how many pods did.
func comeAndGo(b *testing.B, api *kubernetes.Clientset, pod corev1.PodSpec) int {
	const pods = 10
	deploy(b, api, "churn", pods, pod)
	testhost.Must(b, api.AppsV1().Deployments("default").Delete(b.Context(), "churn", metav1.DeleteOptions{}))
	testhost.Eventually(b, "the pods to go", func() error {
		left, err := api.CoreV1().Pods("default").List(b.Context(), metav1.ListOptions{})
		if err == nil && len(left.Items) > 0 {
			return errors.New("some are left")
		}
		return err
	})
	return pods
}

func heapHolders(b *testing.B, api *kubernetes.Clientset) costs {
	encoded, err := api.RESTClient().Get().AbsPath("/debug/pprof/heap").Param("gc", "1").DoRaw(b.Context())
	testhost.Must(b, err)
	held, err := holders(encoded)
	testhost.Must(b, err)
	return held
}
