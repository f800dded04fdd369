package reconcile

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	coreclient "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"

	"appliance/pkg/kube/reconcile/reconciletest"
	"appliance/pkg/process/lifecycle"
)

func born(name string, second int64) metav1.ObjectMeta {
	return metav1.ObjectMeta{Namespace: "shop", Name: name, CreationTimestamp: metav1.NewTime(time.Unix(second, 0))}
}

func coreOf(api *reconciletest.API) rest.Interface {
	return coreclient.NewForConfigOrDie(api.Config()).RESTClient()
}

func serve(t *testing.T, l *Loop, pass Pass) *reconciletest.Component {
	return reconciletest.Start(t, func(ctx context.Context, h *lifecycle.Handle) error { return l.Serve(ctx, h, pass) })
}

func awaitWatches(t *testing.T, api *reconciletest.API, want int) {
	t.Helper()
	reconciletest.Eventually(t, func() error {
		if got := api.Watches(); got != want {
			return fmt.Errorf("it has %d watches, not %d", got, want)
		}
		return nil
	})
}

func TestASetIsGivenOnlyOnceSynced(t *testing.T) {
	api := reconciletest.NewAPI(t, &corev1.Secret{ObjectMeta: born("c", 1), Type: "bulky"}, &corev1.Secret{ObjectMeta: born("b", 2)}, &corev1.Secret{ObjectMeta: born("a", 2)})
	api.Refuse("secrets")
	l := New()
	empty, secrets := Of(&corev1.Pod{}, coreOf(api), Query{Resource: "pods"}), Of(&corev1.Secret{}, coreOf(api), Query{Resource: "secrets"})
	secrets.Trimmed(func(s *corev1.Secret) { s.Type = "" })
	running := serve(t, l, func(ctx context.Context) (note string, err error) {
		if err := l.Need(ctx, empty, secrets); err != nil {
			return "", err
		}
		for _, s := range secrets.All() {
			note += s.Name + string(s.Type)
		}
		return "<" + note + ">", nil
	})
	running.Await(lifecycle.Ready, "failed, and will try again: reading from the API")
	api.Refuse()
	running.Await(lifecycle.Ready, "<cab>")
	if log := running.Log(); strings.Count(log, "<") != 1 {
		t.Errorf("a pass has seen a part:\n%s", log)
	}
	api.Delete(&corev1.Secret{ObjectMeta: born("a", 2)})
	running.Await(lifecycle.Ready, "<cb>")
}

func TestOnlyWhatIsNeededIsWatched(t *testing.T) {
	api := reconciletest.NewAPI(t, &corev1.Secret{ObjectMeta: born("a", 1), Type: "first"})
	l, wishes := New(), Of(&corev1.Pod{}, coreOf(api), Query{Resource: "pods"})
	secrets := Secrets{Client: coreOf(api)}
	running := serve(t, l, func(ctx context.Context) (note string, err error) {
		if err := l.Need(ctx, wishes); err != nil {
			return "", err
		}
		for _, wish := range wishes.All() {
			secret, err := secrets.Get(ctx, l, wish.Namespace, wish.Name)
			if err != nil {
				return "", err
			} else if secret == nil {
				return "", errors.New("missing")
			}
			note += string(secret.Type)
		}
		return note, nil
	})
	a, b := &corev1.Pod{ObjectMeta: born("a", 1)}, &corev1.Pod{ObjectMeta: born("b", 2)}
	api.Put(a)
	running.Await(lifecycle.Ready, "first")
	api.Put(b)
	running.Await(lifecycle.Ready, "missing")
	awaitWatches(t, api, 3)
	api.Delete(a, b)
	awaitWatches(t, api, 1)
	api.Put(&corev1.Secret{ObjectMeta: born("a", 1), Type: "second"}, a)
	running.Await(lifecycle.Ready, "second")
}
