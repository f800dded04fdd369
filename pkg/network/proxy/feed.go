package proxy

import (
	"context"
	"sync"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes"
	"k8s.io/kubernetes/pkg/proxy"
	"k8s.io/kubernetes/pkg/proxy/apis"
	"k8s.io/kubernetes/pkg/proxy/config"
)

// feed tells the proxier of the objects that kube-proxy would, until ctx ends.
func feed(ctx context.Context, client kubernetes.Interface, nodeName string, proxier proxy.Provider, zone *topology) {
	var factories []informers.SharedInformerFactory
	watch := func(labels, fields string) informers.SharedInformerFactory {
		factory := informers.NewSharedInformerFactoryWithOptions(client, 0, informers.WithTweakListOptions(func(list *metav1.ListOptions) {
			list.LabelSelector, list.FieldSelector = labels, fields
		}))
		factories = append(factories, factory)
		return factory
	}

	services := config.NewServiceConfig(ctx, watch("!"+apis.LabelServiceProxyName, "spec.clusterIP!="+corev1.ClusterIPNone).Core().V1().Services(), 0)
	services.RegisterEventHandler(proxier)
	endpoints := config.NewEndpointSliceConfig(ctx, watch("!"+corev1.IsHeadlessService, "").Discovery().V1().EndpointSlices(), 0)
	endpoints.RegisterEventHandler(proxier)
	ranges := config.NewServiceCIDRConfig(ctx, watch("", "").Networking().V1().ServiceCIDRs(), 0)
	ranges.RegisterEventHandler(proxier)
	config.NewNodeTopologyConfig(ctx, watch("", "metadata.name="+nodeName).Core().V1().Nodes(), 0).RegisterEventHandler(zone)

	for _, factory := range factories {
		factory.Start(ctx.Done())
	}
	go services.Run(ctx.Done())
	go endpoints.Run(ctx.Done())
	go ranges.Run(ctx.Done())
}

// topology passes the Node's zone on to the proxier, and remembers it.
type topology struct {
	proxier config.NodeTopologyHandler

	mu     sync.Mutex
	labels map[string]string
}

func (t *topology) OnTopologyChange(labels map[string]string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.labels = labels
	t.proxier.OnTopologyChange(labels)
}

// rewriteAll is the one way to have the proxier write more than what it knows to
// have changed.
func (t *topology) rewriteAll() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.proxier.OnTopologyChange(t.labels)
}
