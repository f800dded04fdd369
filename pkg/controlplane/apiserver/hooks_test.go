package apiserver

import (
	"errors"
	"net/http"
	"net/http/httptest"
	"slices"
	"testing"

	"k8s.io/apiserver/pkg/server"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
)

func TestAnEarlyHookReachesTheServerOfItsTurn(t *testing.T) {
	for name, results := range map[string][]error{"in time": {nil}, "timed out": {errors.New("timed out"), nil}} {
		t.Run(name, func(t *testing.T) {
			began, runs := make(chan struct{}, len(results)), 0
			finish := startEarly(t.Context(), func(at server.PostStartHookContext) error {
				began <- struct{}{}
				runs++
				asked := kubernetes.NewForConfigOrDie(at.LoopbackClientConfig).RESTClient().Get().AbsPath("/roles").Do(at)
				return errors.Join(asked.Error(), results[runs-1])
			})
			<-began

			var got []string
			api := httptest.NewTLSServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
				got = append(got, r.URL.Path+" "+r.Header.Get("Authorization"))
			}))
			loopback := &rest.Config{Host: api.URL, BearerToken: "own", Transport: api.Client().Transport}
			err := finish(server.PostStartHookContext{Context: t.Context(), LoopbackClientConfig: loopback})
			api.Close()
			if want := slices.Repeat([]string{"/roles Bearer own"}, len(results)); err != nil || !slices.Equal(got, want) {
				t.Errorf("the server got %q, not %q: %v", got, want, err)
			}
		})
	}
}
