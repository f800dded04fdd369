package kubelet

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
)

// healthy fails when the kubelet's main loop has stood still for five minutes, as it
// does with a runtime that hangs. It needs no API.
func healthy(ctx context.Context) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://"+HealthAddress+"/healthz", nil)
	if err != nil {
		return err
	}
	response, err := (&http.Transport{DisableKeepAlives: true}).RoundTrip(request)
	if err != nil {
		return err
	}
	body, err := io.ReadAll(response.Body)
	if err == nil && response.StatusCode != http.StatusOK {
		err = fmt.Errorf("its health check says %q", body)
	}
	return errors.Join(err, response.Body.Close())
}
