apiVersion: v1
kind: Service
metadata:
  name: mcp-gateway
spec:
  selector: {app.kubernetes.io/name: mcp-gateway}
  ports:
    - {name: mcp, port: 80, targetPort: mcp, appProtocol: http}
