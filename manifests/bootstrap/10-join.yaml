# Makes an agent's Node.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: appliance:join-service
rules:
  - apiGroups: [""]
    resources: [nodes]
    verbs: [get, create]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: appliance:join-service
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: appliance:join-service
subjects:
  - apiGroup: rbac.authorization.k8s.io
    kind: User
    name: system:appliance:join-service
---
# Reads the tokens, and binds Nodes to keys. RBAC can't limit that to names that start alike.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: appliance:join-service
  namespace: kube-system
rules:
  - apiGroups: [""]
    resources: [secrets]
    verbs: [get]
  - apiGroups: [""]
    resources: [configmaps]
    verbs: [get, create]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: appliance:join-service
  namespace: kube-system
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: appliance:join-service
subjects:
  - apiGroup: rbac.authorization.k8s.io
    kind: User
    name: system:appliance:join-service
---
# Lets flannel find the other nodes.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: appliance:overlay
rules:
  - apiGroups: [""]
    resources: [nodes]
    verbs: [list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: appliance:overlay
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: appliance:overlay
subjects:
  - apiGroup: rbac.authorization.k8s.io
    kind: Group
    name: system:appliance:overlay
