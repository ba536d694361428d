# Nothing in Redis has to outlast it, so one pod with no volume will do.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: mcp-gateway-redis
spec:
  replicas: 1
  strategy: {type: Recreate} # two at once would split the replicas
  selector:
    matchLabels: {app.kubernetes.io/name: mcp-gateway-redis}
  template:
    metadata:
      labels: {app.kubernetes.io/name: mcp-gateway-redis}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: redis
          image: redis:8-alpine
          command: [redis-server, --save, "", --protected-mode, "no", --maxmemory, 64mb, --maxmemory-policy, volatile-ttl]
          ports:
            - {name: redis, containerPort: 6379}
          readinessProbe:
            tcpSocket: {port: redis}
          resources:
            requests: {cpu: 10m, memory: 32Mi}
            limits: {memory: 128Mi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
---
apiVersion: v1
kind: Service
metadata:
  name: mcp-gateway-redis
spec:
  selector: {app.kubernetes.io/name: mcp-gateway-redis}
  ports:
    - {name: redis, port: 6379, targetPort: redis}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: mcp-gateway-redis
spec:
  podSelector:
    matchLabels: {app.kubernetes.io/name: mcp-gateway-redis}
  ingress:
    - from:
        - podSelector:
            matchLabels: {app.kubernetes.io/name: mcp-gateway}
      ports:
        - {port: redis}
