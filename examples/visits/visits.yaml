# A counter of visits, with one of each battery. On a server:
#   sudo cp -r examples/visits/. /etc/appliance/addons/
#   curl http://NODE:8080/ ; curl -H 'Host: visits.example.com' http://NODE/
apiVersion: helm.cattle.io/v1
kind: HelmChart
metadata:
  name: visits
  namespace: kube-system
spec:
  chart: charts/visits
  targetNamespace: visits
  createNamespace: true
