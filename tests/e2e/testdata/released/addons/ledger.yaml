apiVersion: helm.cattle.io/v1
kind: HelmChart
metadata: {name: ledger, namespace: kube-system}
spec: {chart: charts/ledger, targetNamespace: default}
