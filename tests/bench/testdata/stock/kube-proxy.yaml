apiVersion: kubeproxy.config.k8s.io/v1alpha1
kind: KubeProxyConfiguration
clientConnection: {kubeconfig: /etc/stock/service-proxy.kubeconfig}
clusterCIDR: 10.42.0.0/16
mode: nftables
# A lab's node can neither load br_netfilter nor size conntrack.
nftables: {masqueradeAll: true}
conntrack: {maxPerCore: 0, tcpEstablishedTimeout: 0s, tcpCloseWaitTimeout: 0s}
