package dashboard

import (
	"context"
	"errors"
	"io"
	"net/http"
	"net/url"
	"regexp"
	"strings"

	"github.com/chromedp/cdproto/cdp"
	"github.com/chromedp/cdproto/network"
	"github.com/chromedp/chromedp"

	"appliance/tests/testhost"
)

// browserIsConfined also shows that the checks for markup and for complaints can fail.
func (o tour) browserIsConfined(s *site) {
	s.open("/")
	cookies := run(s.browser, func(ctx context.Context, tab *chromedp.Target) (network.GetCookiesResult, error) {
		return cdp.Call(ctx, tab, network.GetCookies, network.GetCookiesParams{})
	}).Cookies
	if len(cookies) != 1 || !cookies[0].HTTPOnly || !cookies[0].Secure || cookies[0].SameSite != network.CookieSameSiteStrict || len(cookies[0].Value) != 26 {
		s.t.Errorf("the cookies are %+v", cookies)
	}
	if foreign := evaluate[[]string](s.browser, `performance.getEntriesByType("resource").map(r => r.name).filter(n => !n.startsWith(location.origin))`); len(foreign) > 0 {
		s.t.Errorf("the page loads %q", foreign)
	}
	for _, script := range []string{`document.body.innerHTML = "<b>"`, `document.body.setAttribute("onclick", "1")`, `document.body.setAttribute("style", "color: red")`} {
		evaluate[bool](s.browser, "try { "+script+" } catch {}; true")
		testhost.Eventually(s.t, "the policy to refuse "+script, func() error {
			if len(s.takeComplaints()) == 0 {
				return errors.New("the browser has not complained")
			}
			return nil
		})
	}
}

var csrfPattern = regexp.MustCompile(`name="csrf" value="(\w+)"`)

func (o tour) requestsAreChecked(s *site) {
	t, client := s.t, o.rig.client()
	expect := func(what string, got answer, status int) {
		t.Helper()
		if got.status != status || !strings.Contains(got.header.Get("Content-Security-Policy"), "default-src 'none'") {
			t.Errorf("%s: status %d, %v", what, got.status, got.header)
		}
	}
	for _, path := range []string{"/", "/pods", "/secrets/shop/database/yaml", "/pods/shop/queue-0/log.txt", "/add-node"} {
		expect("with no session, "+path, ask(t, client, path, nil), http.StatusSeeOther)
	}
	expect("a link for no token", ask(t, client, "/links", url.Values{}), http.StatusUnauthorized)
	expect("the pod's own account", ask(t, client, "/sign-in", url.Values{"account": {"own"}}), http.StatusUnauthorized)
	expect("a sign-in from another site", ask(t, client, "/sign-in", url.Values{"token": {o.admin}}, "Sec-Fetch-Site", "cross-site"), http.StatusForbidden)
	expect("a form over the limit", ask(t, client, "/sign-in", url.Values{"token": {o.admin}, "next": {strings.Repeat("a", 70_000)}}), http.StatusUnauthorized)
	if to := ask(t, client, "/sign-in", url.Values{"token": {o.admin}, "next": {"//elsewhere.test"}}).header.Get("Location"); to != "/" {
		t.Errorf("a sign-in leads to %q", to)
	}

	const scale = "/deployments/shop/web/scale"
	csrf, uid := csrfPattern.FindStringSubmatch(ask(t, client, scale, nil).body)[1], s.get("deployment/web", ".metadata.uid")
	form := func(csrf, replicas string) url.Values {
		return url.Values{"csrf": {csrf}, "uid": {uid}, "replicas": {replicas}}
	}
	expect("no CSRF token", ask(t, client, scale, form("", "0")), http.StatusForbidden)
	expect("another session's", ask(t, client, scale, form(s.csrf(), "0")), http.StatusForbidden)
	expect("another port's page", ask(t, client, scale, form(csrf, "0"), "Sec-Fetch-Site", "same-site"), http.StatusForbidden)
	expect("another origin", ask(t, client, scale, form(csrf, "0"), "Origin", "https://elsewhere.test"), http.StatusForbidden)
	expect("a GET", ask(t, client, scale+"?"+form(csrf, "0").Encode(), nil), http.StatusOK)
	for _, replicas := range []string{"", "-1", "1e3", "10001"} {
		expect("the replicas "+replicas, ask(t, client, scale, form(csrf, replicas)), http.StatusBadRequest)
	}
	if replicas := s.get("deployment/web", ".spec.replicas"); replicas != "3" {
		t.Errorf("it has %s replicas", replicas)
	}
	expect("the form as it should be", ask(t, client, scale, form(csrf, "1")), http.StatusSeeOther)

	for path, status := range map[string]int{
		"/pods/shop/..%2Fsecrets%2Fdatabase": http.StatusNotFound, "/pods/-/queue-0": http.StatusNotFound, "/roles": http.StatusNotFound,
		"/pods?namespace=a/b": http.StatusBadRequest, "/pods?page=0": http.StatusBadRequest, "/pods?q=" + strings.Repeat("a", 201): http.StatusBadRequest,
	} {
		expect(path, ask(t, client, path, nil), status)
	}
	log := ask(t, client, "/pods/shop/"+s.podOf("checkout")+"/log.txt?container=checkout", nil)
	contains(t, log.header.Get("Content-Type")+log.header.Get("X-Content-Type-Options")+log.body, "text/plain", "nosniff", markup)

	cookie := client.Jar.Cookies(&url.URL{Scheme: "https", Host: "127.0.0.1"})[0]
	endless, err := client.Get(direct + "/pods/shop/" + s.podOf("sensor") + "/log.txt?container=sensor")
	testhost.Must(t, err)
	expect("signing out", ask(t, client, "/sign-out", form(csrf, "")), http.StatusSeeOther)
	// The log has to end with the session.
	_, err = io.Copy(io.Discard, endless.Body)
	testhost.Must(t, errors.Join(err, endless.Body.Close()))
	expect("its cookie afterwards", ask(t, client, "/", nil, "Cookie", cookie.String()), http.StatusSeeOther)
}
