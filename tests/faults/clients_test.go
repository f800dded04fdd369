package faults

import (
	"context"
	"fmt"
	"math/rand/v2"
	"sync"
	"testing"
	"time"

	"github.com/anishathalye/porcupine"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	coreclient "k8s.io/client-go/kubernetes/typed/core/v1"

	"appliance/tests/testhost"
)

const (
	keys           = 4
	requestTimeout = 2 * time.Second
)

// clients has one inside each server, so that one which is cut off is asked too.
type clients struct {
	history
	stop func()

	mu sync.Mutex
	// written is when the latest write that each server has acknowledged began.
	written map[string]time.Time
}

func startClients(t *testing.T, servers []node) *clients {
	c := &clients{history: history{began: time.Now()}, written: map[string]time.Time{}}
	var apis []coreclient.ConfigMapInterface
	for _, server := range servers {
		apis = append(apis, server.Admin().CoreV1().ConfigMaps("default"))
	}
	for key := range keys {
		_, err := apis[0].Create(t.Context(), &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprint("key-", key)}}, metav1.CreateOptions{})
		testhost.Must(t, err)
	}
	ctx, cancel := context.WithCancel(t.Context())
	var running sync.WaitGroup
	for i, server := range servers {
		running.Go(func() {
			random := rand.New(rand.NewPCG(*seed, uint64(i)))
			for count, tick := 0, time.Tick(*pace); ctx.Err() == nil; <-tick {
				count++
				if began := time.Now(); c.update(ctx, apis[i], fmt.Sprint("key-", random.IntN(keys)), fmt.Sprint(i, "/", count)) {
					c.mu.Lock()
					c.written[server.name] = began
					c.mu.Unlock()
				}
			}
		})
	}
	t.Cleanup(running.Wait)
	c.stop = func() {
		cancel()
		running.Wait()
		for _, api := range apis {
			for key := range keys {
				testhost.Eventually(t, "a last read", func() error {
					_, err := c.read(t.Context(), api, fmt.Sprint("key-", key))
					return err
				})
			}
		}
	}
	return c
}

func (c *clients) read(ctx context.Context, api coreclient.ConfigMapInterface, key string) (*corev1.ConfigMap, error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	began := time.Now()
	got, err := api.Get(ctx, key, metav1.GetOptions{})
	if err == nil {
		c.add(began, request{key: key}, answer{stored: stored{got.Data["value"], got.ResourceVersion}})
	}
	return got, err
}

func (c *clients) update(ctx context.Context, api coreclient.ConfigMapInterface, key, value string) (acknowledged bool) {
	object, err := c.read(ctx, api, key)
	if err != nil {
		return false
	}
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	object.Data = map[string]string{"value": value}
	began, in := time.Now(), request{key, object.ResourceVersion, value}
	if object, err = api.Update(ctx, object, metav1.UpdateOptions{}); err == nil {
		c.add(began, in, answer{stored: stored{version: object.ResourceVersion}})
	} else {
		// client-go tries again after some errors, so even a conflict may be with the write's own first try.
		c.add(began, in, answer{unknown: true})
	}
	return err == nil
}

// awaitWrites waits for one through each of the servers that began after since, and gives the time until the first.
func (c *clients) awaitWrites(t *testing.T, since time.Time, servers ...node) (first time.Duration) {
	t.Helper()
	testhost.Eventually(t, "writes", func() (err error) {
		c.mu.Lock()
		defer c.mu.Unlock()
		for _, server := range servers {
			if !c.written[server.name].After(since) {
				err = fmt.Errorf("%s takes none", server.name)
			} else if first == 0 {
				first = time.Since(since)
			}
		}
		return err
	})
	return first
}

func (c *clients) verify(t *testing.T) {
	c.stop()
	acknowledged := 0
	for _, op := range c.ops {
		if isAcknowledged(op) {
			acknowledged++
		}
	}
	t.Logf("%d requests, with %d acknowledged writes", len(c.ops), acknowledged)
	if result := check(c.ops); result != porcupine.Ok {
		t.Errorf("the history is %s", result)
	}
	if result := check(plantLoss(c.ops)); result != porcupine.Illegal {
		t.Errorf("with a lost write planted, the history is %s", result)
	}
}
