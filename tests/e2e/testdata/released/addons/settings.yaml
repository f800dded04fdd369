apiVersion: v1
kind: ConfigMap
metadata: {name: settings, namespace: kube-system}
data: {key: released}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: coredns-custom, namespace: kube-system}
data:
  site.server: |
    site.test:10053 {
        hosts {
            192.0.2.9 printer.site.test
        }
    }
