package proxy

import (
	"net/http"
	"time"

	"github.com/sirupsen/logrus"
)

const (
	retryEvery = time.Second
	// maxRefusals outlasts an apiserver's start. After that, the log should have the cause.
	maxRefusals = 10
	logEvery    = 60
)

// steady repeats a read that fails. Left to itself, a watch pauses for up to a minute
// after the server was away, and all that time the rules lead to pods that have gone.
type steady struct {
	next http.RoundTripper
	log  *logrus.Entry
}

func (s steady) RoundTrip(request *http.Request) (*http.Response, error) {
	for tries, refusals := 1, 0; ; tries++ {
		response, err := s.next.RoundTrip(request)
		if request.Method != http.MethodGet {
			return response, err
		}
		if err == nil {
			if refusals++; !mayPass(response.StatusCode) || refusals > maxRefusals {
				return response, nil
			}
			_ = response.Body.Close() // it was not even read
		} else if tries%logEvery == 0 {
			s.log.WithError(err).Warn("can't read ", request.URL.Path)
		}
		select {
		case <-request.Context().Done():
			return nil, request.Context().Err()
		case <-time.After(retryEvery):
		}
	}
}

// mayPass is true of what an apiserver says while its roles and caches are loading.
func mayPass(status int) bool {
	return status == http.StatusForbidden || status == http.StatusTooManyRequests || status == http.StatusServiceUnavailable
}
