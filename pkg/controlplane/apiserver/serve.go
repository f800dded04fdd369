package apiserver

import (
	"context"

	"k8s.io/apiserver/pkg/authentication/authenticator"
	"k8s.io/apiserver/pkg/authentication/group"
	"k8s.io/apiserver/pkg/authentication/request/bearertoken"
	"k8s.io/apiserver/pkg/authentication/request/union"
	"k8s.io/apiserver/pkg/authentication/request/websocket"
	"k8s.io/apiserver/pkg/server"
	"k8s.io/client-go/tools/cache"
	"k8s.io/kubernetes/cmd/kube-apiserver/app"
	"k8s.io/kubernetes/cmd/kube-apiserver/app/options"
)

// serve takes the steps of upstream's app.Run. Between two of them it adds tokens,
// if there are any: upstream's own token file is read only once.
func serve(ctx context.Context, opts options.CompletedOptions, tokens authenticator.Token) (err error) {
	if opts.InformerName, err = cache.NewInformerName("kube-apiserver"); err != nil {
		return err
	}
	config, err := app.NewConfig(opts)
	if err != nil {
		return err
	}
	if tokens != nil {
		// The aggregator admits requests, and the one behind it answers TokenReviews.
		acceptTokens(&config.Aggregator.GenericConfig.Authentication, tokens)
		acceptTokens(&config.KubeAPIs.ControlPlane.Generic.Authentication, tokens)
	}
	completed, err := config.Complete()
	if err != nil {
		return err
	}
	chain, err := app.CreateServerChain(completed)
	if err != nil {
		return err
	}
	prepared, err := chain.PrepareRun()
	if err != nil {
		return err
	}
	return prepared.Run(ctx)
}

// acceptTokens asks tokens about the requests that all other ways have refused.
func acceptTokens(info *server.AuthenticationInfo, tokens authenticator.Token) {
	tokens = authenticator.WrapAudienceAgnosticToken(info.APIAudiences, tokens)
	ours := union.New(bearertoken.New(tokens), websocket.NewProtocolAuthenticator(tokens))
	info.Authenticator = union.New(info.Authenticator, group.NewAuthenticatedGroupAdder(ours))
}
