package pki

import (
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"appliance/pkg/datadir"
)

// Client configures a client of the API at serverURL with the named identity.
// It refers to the files, which client-go reads again when they are renewed.
func (s Store) Client(name Name, serverURL string) *rest.Config {
	return &rest.Config{
		Host:            serverURL,
		UserAgent:       "appliance/" + string(name),
		TLSClientConfig: rest.TLSClientConfig{CAFile: s.Cert(ClusterCA), CertFile: s.Cert(name), KeyFile: s.Key(name)},
	}
}

// Kubeconfig is the path of the file that WriteKubeconfig writes.
func (s Store) Kubeconfig(name Name) string { return s.file(name, ".kubeconfig") }

// WriteKubeconfig is Client for components that want a file.
func (s Store) WriteKubeconfig(name Name, serverURL string) error {
	text, err := clientcmd.Write(*s.kubeconfig(name, serverURL))
	if err != nil {
		return err
	}
	return datadir.WriteFile(s.Kubeconfig(name), text, 0o600)
}

// PortableKubeconfig renders a kubeconfig that holds its certificates and key,
// so that it works wherever it is copied.
func (s Store) PortableKubeconfig(name Name, serverURL string) ([]byte, error) {
	config := s.kubeconfig(name, serverURL)
	if err := clientcmdapi.FlattenConfig(config); err != nil {
		return nil, err
	}
	return clientcmd.Write(*config)
}

func (s Store) kubeconfig(name Name, serverURL string) *clientcmdapi.Config {
	const cluster = "appliance"
	user := cluster + "-" + string(name)
	config := clientcmdapi.NewConfig()
	config.Clusters[cluster] = &clientcmdapi.Cluster{Server: serverURL, CertificateAuthority: s.Cert(ClusterCA)}
	config.AuthInfos[user] = &clientcmdapi.AuthInfo{ClientCertificate: s.Cert(name), ClientKey: s.Key(name)}
	config.Contexts[cluster] = &clientcmdapi.Context{Cluster: cluster, AuthInfo: user}
	config.CurrentContext = cluster
	return config
}
