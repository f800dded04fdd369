package e2e

import (
	"bytes"
	"encoding/base64"
	"fmt"
	"strings"
	"testing"

	authenticationv1 "k8s.io/api/authentication/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"appliance/pkg/addon"
	"appliance/tests/testhost"
)

const tokenFile = "/etc/appliance/tokens.csv"

func publishedConfig(t *testing.T, h *testhost.Host, secret string) *rest.Config {
	t.Helper()
	kubeconfig, err := base64.StdEncoding.DecodeString(field(h, "secret "+secret, ".data.kubeconfig"))
	testhost.Must(t, err)
	config, err := clientcmd.RESTConfigFromKubeConfig(kubeconfig)
	testhost.Must(t, err)
	return config
}

// awaitUser waits for the API to take config for a user and groups, or to give an error.
func awaitUser(t *testing.T, h *testhost.Host, config *rest.Config, want string) {
	t.Helper()
	reviews := h.Client(config).AuthenticationV1().SelfSubjectReviews()
	testhost.Eventually(t, want, func() error {
		who, err := reviews.Create(t.Context(), &authenticationv1.SelfSubjectReview{}, metav1.CreateOptions{})
		if got := fmt.Sprint(who.Status.UserInfo.Username, who.Status.UserInfo.Groups, err); !strings.Contains(got, want) {
			return fmt.Errorf("got %s", got)
		}
		return nil
	})
}

func withToken(h *testhost.Host, token string) *rest.Config {
	config := rest.AnonymousClientConfig(h.AdminConfig())
	config.BearerToken = token
	return config
}

func TestTokenSecrets(t *testing.T) {
	t.Parallel()
	const dnsAndRoot = "hush-dns,system:dns,2\r\nhush-root,root,3,\"ops,system:masters\"\r\n"
	const published = "secrets -l addonmanager.kubernetes.io/mode"
	h := testhost.New(t)
	h.Write(tokenFile, "\ufeffhush-first,Build_Bot,1,\"ci,dev\"\r\n\r\nhush-soon,soon,4\r\n"+dnsAndRoot)
	server := h.Boot("--token-auth-file="+tokenFile, "--debug")

	wantField(t, h, published, ".items[*].metadata.name", "token-build-bot token-soon token-system-dns")
	bot := publishedConfig(t, h, "token-build-bot")
	if bot.Host != "https://kubernetes.default" || !bytes.Equal(bot.CAData, h.Read(pkiDir+"cluster-ca.crt")) {
		t.Errorf("the kubeconfig points at %s with the CA\n%s", bot.Host, bot.CAData)
	}
	// With no node there is no way to that name, but the certificate must have it.
	bot.Host, bot.ServerName = h.AdminConfig().Host, "kubernetes.default"
	awaitUser(t, h, bot, "Build_Bot[ci dev system:authenticated]")
	dns := publishedConfig(t, h, "token-system-dns")
	contains(t, dns.Host, "https://10.44.0.1:6443")
	awaitUser(t, h, dns, "system:dns[")
	awaitUser(t, h, withToken(h, "hush-root"), "root[ops system:masters")
	review, err := h.Admin().AuthenticationV1().TokenReviews().Create(t.Context(), &authenticationv1.TokenReview{Spec: authenticationv1.TokenReviewSpec{Token: "hush-dns"}}, metav1.CreateOptions{})
	if err != nil || review.Status.User.Username != "system:dns" {
		t.Errorf("the review of a token: %v, %v", review.Status, err)
	}

	// One gets a new token, and one becomes an admin.
	h.Write(tokenFile, "hush-second,Build_Bot,1\nhush-soon,soon,4,system:masters\n"+dnsAndRoot)
	awaitField(t, h, published, ".items[*].metadata.name", "token-build-bot token-system-dns")
	contains(t, publishedConfig(t, h, "token-build-bot").BearerToken, "hush-second")
	awaitUser(t, h, withToken(h, "hush-second"), "Build_Bot[")
	awaitUser(t, h, bot, "Unauthorized")

	h.Write(tokenFile, "hush-second,Build_Bot,1\nhush-clash,build:bot,5\n"+dnsAndRoot)
	awaitAddon(t, h, tokenFile, addon.Failed, "tokens.csv:2: this user and that of line 1 would share the Secret token-build-bot")
	contains(t, h.Try("appliance", "config", "check", "--token-auth-file="+tokenFile).Stderr, "would share the Secret")

	h.Write(tokenFile, "hush-alone\n")
	awaitAddon(t, h, tokenFile, addon.Failed, "tokens.csv:1: ", "its file can't be read")
	letPrune(t, h)
	wantField(t, h, published, ".items[*].metadata.name", "token-build-bot token-system-dns")
	awaitUser(t, h, dns, "system:dns[")
	if told := server.Log() + h.Run("appliance", "addon", "list") + h.Run("appliance", "status") + h.Kubectl("get", "events", "-A"); strings.Contains(told, "hush-") {
		t.Error("a token is in the log or a report")
	}

	stopCleanly(t, h, server)
	h.Boot()
	awaitField(t, h, published, ".items[*].metadata.name", "")
	awaitUser(t, h, dns, "Unauthorized")
}
