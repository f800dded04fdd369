package proxy

import (
	"context"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/sirupsen/logrus"
)

// outage is an API that is away, then refuses, and then answers.
type outage struct{ back, ready time.Time }

func (o outage) RoundTrip(*http.Request) (*http.Response, error) {
	switch now := time.Now(); {
	case now.Before(o.back):
		return nil, io.EOF
	case now.Before(o.ready):
		return &http.Response{StatusCode: http.StatusForbidden, Body: http.NoBody}, nil
	}
	return &http.Response{StatusCode: http.StatusOK, Body: http.NoBody}, nil
}

func TestReadsResumeAsSoonAsTheServerIsBack(t *testing.T) {
	for name, c := range map[string]struct {
		method                string
		away, refusing, takes time.Duration
		status, logged        int
	}{
		"all is well":       {http.MethodGet, 0, 0, 0, http.StatusOK, 0},
		"a long outage":     {http.MethodGet, 10 * time.Minute, 3 * time.Second, 10*time.Minute + 3*time.Second, http.StatusOK, 10},
		"a lasting refusal": {http.MethodGet, 0, time.Hour, 10 * time.Second, http.StatusForbidden, 0},
		"the caller leaves": {http.MethodGet, 2 * time.Hour, 0, time.Hour + time.Millisecond, 0, 60},
		"a write":           {http.MethodPost, time.Minute, 0, 0, 0, 0},
	} {
		synctest.Test(t, func(t *testing.T) {
			var logged strings.Builder
			log := logrus.New()
			log.SetOutput(&logged)
			ctx, cancel := context.WithTimeout(t.Context(), time.Hour+time.Millisecond)
			defer cancel()
			began, status := time.Now(), 0
			transport := steady{outage{began.Add(c.away), began.Add(c.away + c.refusing)}, logrus.NewEntry(log)}
			if response, err := transport.RoundTrip(httptest.NewRequestWithContext(ctx, c.method, "/api", nil)); err == nil {
				status, _ = response.StatusCode, response.Body.Close()
			}
			if lines := strings.Count(logged.String(), "\n"); status != c.status || time.Since(began) != c.takes || lines != c.logged {
				t.Errorf("%s: %d after %s, with %d lines in the log", name, status, time.Since(began), lines)
			}
		})
	}
}
