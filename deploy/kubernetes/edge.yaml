apiVersion: apps/v1
kind: Deployment
metadata:
  name: edge
spec:
  replicas: 1
  selector:
    matchLabels: {app.kubernetes.io/name: spola, app.kubernetes.io/component: edge}
  template:
    metadata:
      labels: {app.kubernetes.io/name: spola, app.kubernetes.io/component: edge}
    spec:
      containers:
        - name: spola
          args: [up, --role, edge]
          ports:
            - {name: http, containerPort: 8420}
          # Not /healthz: that also fails while the Workers are down, when the edge must still take Triggers.
          readinessProbe:
            tcpSocket: {port: http}
            periodSeconds: 5
---
apiVersion: v1
kind: Service
metadata:
  name: edge
spec:
  selector: {app.kubernetes.io/name: spola, app.kubernetes.io/component: edge}
  ports:
    - {name: http, port: 8420, targetPort: http}
