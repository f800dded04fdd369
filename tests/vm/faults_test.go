package vm

import (
	"context"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	coreclient "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/tools/clientcmd"

	"appliance/tests/testhost"
)

// writeUntil gives the names of the ConfigMaps that the API has acknowledged, and
// calls cut while more are on their way.
func (c cluster) writeUntil(t *testing.T, enough int64, cut func()) (acknowledged []string) {
	config, err := clientcmd.RESTConfigFromKubeConfig([]byte(c.server.Run(t, "appliance kubeconfig")))
	testhost.Must(t, err)
	config.QPS, config.Proxy = -1, http.ProxyURL(nil)
	client, err := coreclient.NewForConfig(config)
	testhost.Must(t, err)

	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	var (
		writers sync.WaitGroup
		count   atomic.Int64
		each    [4][]string
	)
	for i := range each {
		writers.Go(func() {
			for ctx.Err() == nil {
				made, err := client.ConfigMaps("default").Create(ctx, &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{GenerateName: "write-"}}, metav1.CreateOptions{})
				if err == nil {
					each[i] = append(each[i], made.Name)
					count.Add(1)
				}
			}
		})
	}
	testhost.Eventually(t, "writes", func() error {
		if count.Load() < enough {
			return fmt.Errorf("there are %d", count.Load())
		}
		return nil
	})
	cut()
	stop()
	writers.Wait()
	for _, names := range each {
		acknowledged = append(acknowledged, names...)
	}
	return acknowledged
}

func (c cluster) losesNoWrite(t *testing.T) {
	// That this is lost shows that the cut is a real one.
	const unsynced = "/var/tmp/unsynced"
	// The cut must not undo what earlier steps have cleaned up.
	for _, m := range c.both() {
		m.Run(t, "sync")
	}
	acknowledged := c.writeUntil(t, 200, func() {
		c.server.Run(t, "echo written >"+unsynced)
		c.server.cutPower(t)
		c.agent.cutPower(t)
	})
	for _, m := range c.both() {
		m.plug.powerOn(t, m.name)
	}
	c.serves(t)
	stored := c.server.Run(t, "appliance kubectl get configmaps --output=name")
	contains(t, stored, acknowledged...)
	t.Logf("%d writes were acknowledged, and %d are stored", len(acknowledged), strings.Count(stored, "write-"))
	c.server.Run(t, "! grep written "+unsynced)
	contains(t, c.server.Run(t, "journalctl --boot --unit=appliance --grep='last run ended'"), "lost power")
}

func (c cluster) outlivesWrongClocks(t *testing.T) {
	for _, date := range []func() time.Time{
		func() time.Time { return time.Date(1970, 1, 2, 0, 0, 0, 0, time.UTC) },
		func() time.Time { return time.Now().AddDate(2, 0, 0) },
		time.Now,
	} {
		to := date().UTC()
		// systemd moves a clock that is before this file's date, or far after it, and without the file goes by its own release's.
		epoch := "touch --date=@0 /usr/lib/clock-epoch"
		if to.Year() > 1970 {
			epoch = "rm -f /usr/lib/clock-epoch"
		}
		for _, m := range c.both() {
			m.Run(t, epoch+"; hwclock --directisa --noadjfile --utc --set --date='"+to.Format(time.DateTime)+"'")
		}
		reboot(t, c.both()...)
		for _, m := range c.both() {
			if year := m.Run(t, "date +%Y"); year != fmt.Sprint(to.Year()) && year != fmt.Sprint(date().UTC().Year()) {
				t.Fatalf("%s is in %s", m.name, year)
			}
		}
		c.serves(t)
		// The controllers and the scheduler work too.
		name := fmt.Sprint("in-", to.Year())
		c.server.Run(t, "appliance kubectl create job "+name+" --image="+testhost.Image+" -- true")
		c.server.Until(t, "appliance kubectl wait --for=condition=complete --timeout=20s job/"+name)
		t.Logf("it runs in %d", to.Year())
	}
}
